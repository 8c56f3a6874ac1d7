"""Where the server may listen, and TLS."""

import ssl
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from groundwatch.errors import SettingsError
from groundwatch_service.settings.model import Settings


def address_of(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else host.lower().rstrip(".") == "localhost"


def check_exposure(settings: Settings) -> None:
    if settings.access.is_open and not settings.access.allow_open and not is_loopback(settings.host):
        raise SettingsError(
            f"On {settings.host}, anyone who reaches the port could read your users' questions. Set access.send_token, "
            "access.read_token and access.change_token or, on a network that you trust, access.allow_open."
        )


def uvicorn_tls(settings: Settings) -> dict[str, Any]:
    access = settings.access
    return {"ssl_certfile": str(access.tls_cert), "ssl_keyfile": str(access.tls_key)} if grpc_tls(settings) else {}


def grpc_tls(settings: Settings) -> tuple[bytes, bytes] | None:
    """The key and the certificate chain, checked to belong together."""
    cert, key = settings.access.tls_cert, settings.access.tls_key
    if cert is None or key is None:
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
        return key.read_bytes(), cert.read_bytes()
    except ssl.SSLError as error:
        raise SettingsError(f"{cert} and {key} are not a PEM certificate and its key with no password.") from error
    except OSError as error:
        raise SettingsError(f"Cannot read {cert} or {key}: {error.strerror}.") from error
