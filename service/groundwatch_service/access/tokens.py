"""What a token allows, over HTTP and gRPC alike."""

import base64
import hashlib
import hmac
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal, get_args

from groundwatch_service.access.options import AccessOptions

Right = Literal["send", "read", "change"]
Rights = frozenset[Right]

NONE: Rights = frozenset()
READER: Rights = frozenset({"read"})
CHANGER: Rights = frozenset({"read", "change"})
ALL: Rights = frozenset(get_args(Right))


def denial(needed: Right) -> str:
    return f"This needs the {needed} token (access.{needed}_token), as `Authorization: Bearer TOKEN`."


def digest(token: str) -> bytes:
    """Tokens are compared as digests, so that the time taken does not tell even their length."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Tokens:
    def __init__(self, options: AccessOptions) -> None:
        sender: Rights = frozenset({"send"})
        kinds = ((options.send_token, sender), (options.read_token, READER), (options.change_token, CHANGER))
        self._without_token = ALL if options.is_open else NONE
        self.known = [(digest(token.get_secret_value()), rights) for tokens, rights in kinds for token in tokens]

    def rights(self, headers: Mapping[str, str]) -> Rights:
        return self._without_token.union(*map(self.rights_of, _presented(headers)))

    def rights_of(self, token: str) -> Rights:
        presented = digest(token)
        return NONE.union(*[rights for known, rights in self.known if hmac.compare_digest(known, presented)])


def _presented(headers: Mapping[str, str]) -> Iterator[str]:
    """Besides a bearer token: the secret key of the Langfuse SDKs, and the API key of LangSmith's."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield value.strip()
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            yield base64.b64decode(value).decode().partition(":")[2]
    if key := headers.get("x-api-key"):
        yield key
