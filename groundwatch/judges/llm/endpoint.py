"""Where the judge's calls go, and with which key."""

import os
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from groundwatch.errors import SettingsError
from groundwatch.judges.llm.options import LlmOptions

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    host: str
    query: dict[str, str] = field(repr=False)
    key: str | None = field(repr=False)
    owns_environment: bool
    """This is the provider that the OPENAI_* variables were set for."""

    @classmethod
    def of(cls, options: LlmOptions) -> "Endpoint":
        ambient = os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL
        given = (options.base_url or ambient).strip()
        try:
            parts = urlsplit(given)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            source = "openai.base_url" if options.base_url else "OPENAI_BASE_URL"
            raise SettingsError(f"{source} is not an address like https://host/v1.") from None
        owns_environment = given.rstrip("/") == ambient.rstrip("/")
        return cls(
            url=parts._replace(query="", fragment="").geturl().rstrip("/"),
            host=parts.netloc.rpartition("@")[2],
            query=dict(parse_qsl(parts.query)),
            key=_key(options, owns_environment),
            owns_environment=owns_environment,
        )


def _key(options: LlmOptions, owns_environment: bool) -> str | None:
    if options.api_key:
        key = options.api_key.get_secret_value()
    elif options.api_key_env:
        key = os.environ.get(options.api_key_env, "")
    else:
        key = os.environ.get("OPENAI_API_KEY", "") if owns_environment else ""
    return key.strip() or None


def check_key(endpoint: Endpoint, options: LlmOptions) -> None:
    """Report what is sure to fail, before any call."""
    if endpoint.key is None and options.api_key_env:
        raise SettingsError("The variable that openai.api_key_env names is not set.")
    if endpoint.key is None and endpoint.url == OPENAI_URL:
        raise SettingsError("The openai judge has no key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for another provider.")
    if endpoint.key and not (endpoint.key.isascii() and endpoint.key.isprintable()):
        raise SettingsError("The judge's key holds characters that no key has. Copy it again.")
