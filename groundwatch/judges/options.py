"""Settings that choose a judge."""

from typing import Literal

from groundwatch.judges.cache.options import CacheOptions
from groundwatch.judges.llm.options import LlmOptions
from groundwatch.judges.local.options import LocalOptions
from groundwatch.limiter.options import LimitOptions
from groundwatch.options import Options


class JudgeOptions(Options):
    kind: Literal["local", "openai"] = "local"
    """Which judge gives the verdicts."""
    model: str | None = None
    """The chat model of the `openai` judge, or the entailment model of the `local` one."""
    local: LocalOptions = LocalOptions()
    openai: LlmOptions = LlmOptions()
    limits: LimitOptions = LimitOptions()
    cache: CacheOptions = CacheOptions()
