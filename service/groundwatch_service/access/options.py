"""Settings for tokens and TLS."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, IPvAnyNetwork, PositiveFloat, SecretStr, model_validator

from groundwatch.options import CommaList, Options

_SHORTEST_TOKEN = 16


def _usable(token: SecretStr) -> SecretStr:
    text = token.get_secret_value()
    if len(text) < _SHORTEST_TOKEN or not all("!" <= sign <= "~" for sign in text):
        raise ValueError(f"a token needs {_SHORTEST_TOKEN} or more ASCII characters and no spaces")
    return token


Token = Annotated[SecretStr, AfterValidator(_usable)]


class AccessOptions(Options):
    send_token: CommaList[Token] = []
    """Lets an app send traces, interactions and feedback. Give several, with commas, while you rotate one."""
    read_token: CommaList[Token] = []
    """Lets a person or Prometheus read the pages, the API and the gauges."""
    change_token: CommaList[Token] = []
    """Lets a person read, and also label, accept incidents and edit golden cases."""
    identity_header: str | None = None
    """The header in which a trusted proxy names the signed-in person, such as `X-Forwarded-Email`."""
    trusted_proxies: CommaList[IPvAnyNetwork] = []
    """The addresses or networks from which `identity_header` is believed."""
    changers: CommaList[str] = ["*"]
    """Which of the people that the proxy names may change things; `*` and `?` are wildcards. The others read."""
    session_hours: PositiveFloat = 12
    """How long signing in to the pages with a token lasts."""
    allow_open: bool = False
    """Bind beyond loopback with no token, so that whoever reaches the port may send, read and change."""
    allowed_hosts: CommaList[str] = []
    """Names that a request without a token may have as its Host, besides loopback and that of `public_url`."""
    tls_cert: Path | None = None
    """A PEM certificate chain, which switches HTTP and gRPC to TLS."""
    tls_key: Path | None = None
    """Its private key, as PEM with no password."""

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if bool(self.identity_header) != bool(self.trusted_proxies):
            raise ValueError("identity_header and trusted_proxies must be set together")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("tls_cert and tls_key must be set together")
        return self

    @property
    def is_open(self) -> bool:
        """Nobody is asked who they are. Otherwise everybody is, and a right that no token gives is nobody's."""
        return not (self.send_token or self.read_token or self.change_token or self.identity_header)
