"""Keeps other web sites from using a person's browser against the server."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from groundwatch_service.access.exposure import is_loopback
from groundwatch_service.settings.model import Settings


class Origins:
    def __init__(self, settings: Settings) -> None:
        public = urlsplit((settings.public_url or "").lower())
        self._public_authority = public.netloc
        self._hosts = {_name_in(host) for host in (*settings.access.allowed_hosts, public.netloc)} - {""}
        self._checks_host = is_loopback(settings.host) or bool(settings.access.allowed_hosts)

    def is_foreign_host(self, headers: Mapping[str, str]) -> bool:
        """A site can point its own name at 127.0.0.1, and a browser then lets it read the replies."""
        if not self._checks_host or "host" not in headers:
            return False
        name = _name_in(headers["host"])
        return not is_loopback(name) and name not in self._hosts

    def is_cross_site(self, headers: Mapping[str, str], *, changes: bool) -> bool:
        """Following a link from another site, such as an alert's, is no cross-site request in this sense."""
        site = headers.get("sec-fetch-site")
        if site == "same-origin":  # Browsers alone set this, and it holds behind a proxy that rewrites Host.
            return False
        if (origin := headers.get("origin")) is not None:
            own = {headers.get("host", "").lower(), self._public_authority} - {""}
            return origin.lower().partition("://")[2] not in own
        return changes and site not in (None, "none")


def _name_in(authority: str) -> str:
    name = authority if authority.endswith("]") else authority.rpartition(":")[0] or authority
    return name.lower()
