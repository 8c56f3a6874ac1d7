"""The cookie of a person who signed in with a token.

It is signed with that token, so every replica accepts it, and it ends when the token is withdrawn.
"""

import base64
import hmac
import time
from typing import NamedTuple

from groundwatch_service.access.tokens import NONE, Rights, Tokens, digest

COOKIE = "groundwatch_session"


class Visitor(NamedTuple):
    rights: Rights = NONE
    name: str | None = None


def issue(token: str, name: str, seconds: float) -> str:
    claim = f"{int(time.time() + seconds)}.{base64.urlsafe_b64encode(name.encode()).decode().rstrip('=')}"
    return f"{claim}.{_signature(digest(token), claim)}"


def redeem(cookie: str, tokens: Tokens) -> Visitor:
    if not cookie.isascii():
        return Visitor()
    claim, _, signature = cookie.rpartition(".")
    signers = [rights for key, rights in tokens.known if hmac.compare_digest(_signature(key, claim), signature)]
    expiry, _, name = claim.partition(".")
    if not signers or not expiry.isdecimal() or int(expiry) < time.time():
        return Visitor()
    return Visitor(NONE.union(*signers) - {"send"}, base64.urlsafe_b64decode(name + "==").decode() or None)


def _signature(key: bytes, claim: str) -> str:
    return hmac.new(key, f"session:{claim}".encode(), "sha256").hexdigest()
