"""The ways in which a call goes wrong."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from groundwatch.errors import UnusableVerdict

Kind = Literal["timeout", "server", "rate_limit", "no_credit", "too_long", "refused"]

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|(usage|spend)_limit_exceeded|credit balance is too"
)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum model length|(prompt|input) is too (long|large)|request too large"
    r"|string_above_max_length|reduce the length",
    re.IGNORECASE,
)


class TooLong(UnusableVerdict):
    """The work must be split. If it cannot be, the score fails."""


class PromptTooLong(TooLong):
    pass


class ReplyCutOff(TooLong):
    pass


@dataclass(eq=False)
class Fault(Exception):
    """One failed attempt. `body` may echo trace text or the key, so only `summary` is fit for a message."""

    problem: str
    status: int | None = None
    body: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timed_out: bool = False

    def __str__(self) -> str:
        return self.summary

    @cached_property
    def error(self) -> dict[str, Any]:
        """The body's error object, which providers nest in several ways."""
        try:
            found = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        found = found[0] if isinstance(found, list) and found else found
        found = found.get("error") or found if isinstance(found, dict) else found
        return found if isinstance(found, dict) else {"message": found}

    @cached_property
    def message(self) -> str:
        return str(self.error.get("message") or self.error.get("detail") or self.body)[:2000]

    @property
    def summary(self) -> str:
        code = self.error.get("code") or self.error.get("type")
        return f"{self.problem} ({code})" if isinstance(code, str) and re.fullmatch(r"\w{1,40}", code) else self.problem

    @cached_property
    def kind(self) -> Kind:
        said = f"{self.error.get('type')} {self.error.get('code')} {self.message}"
        if self.timed_out or self.status in (408, 504):
            return "timeout"
        if self.status == 402 or (self.status in (400, 403, 429) and _NO_CREDIT.search(said)):
            return "no_credit"
        if self.status == 413 or (self.status in (400, 422, 429, 500) and _TOO_LONG.search(said)):
            return "too_long"
        if self.status == 429:
            return "rate_limit"
        if self.status in (None, 200, 409, 425, 498) or (self.status and self.status >= 500 and self.status != 501):
            return "server"
        return "refused"
