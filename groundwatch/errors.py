"""Every error that groundwatch raises on purpose.

GroundwatchError
├── InputError              a file, row, request or record cannot be read
├── SettingsError           the settings are wrong, or an extra is not installed
├── ServerUnavailable       a topic, the store or a port cannot be used now
├── NotApplicable           a metric has no meaning for this interaction
└── JudgeError
    ├── UnusableVerdict     the judge answered, but with nothing to score
    └── JudgeUnavailable    the judge cannot answer anything now
"""

from typing import Literal

OutageCause = Literal["unreachable", "rejected", "out_of_credit", "budget_spent"]


class GroundwatchError(Exception):
    """The message names the cause and, where it can, the fix. It never holds trace text or a secret."""

    exit_status = 3


class InputError(GroundwatchError):
    exit_status = 2


class SettingsError(GroundwatchError):
    exit_status = 2


class ServerUnavailable(GroundwatchError):
    """Trying again later may work."""


class NotApplicable(GroundwatchError):
    """Becomes a `not_applicable` score, with the message as its reason."""


class JudgeError(GroundwatchError):
    pass


class UnusableVerdict(JudgeError):
    """Becomes a `failed` score. It is about this interaction only, so waiting would not help."""

    def __init__(self, message: str, *, reply: str | None = None) -> None:
        super().__init__(message)
        self.reply = reply


class JudgeUnavailable(JudgeError):
    """No fault of the interaction: live work waits in its topic until the judge is back."""

    def __init__(self, message: str, *, cause: OutageCause = "unreachable", retry_after: float = 1.0) -> None:
        super().__init__(message)
        self.cause = cause
        self.retry_after = retry_after
