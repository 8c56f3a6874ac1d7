"""Builds the judge that the settings name. Imports are late, since either judge is heavy."""

from groundwatch.judges.options import JudgeOptions
from groundwatch.judges.protocol import Judge


def build_judge(options: JudgeOptions, redis_url: str | None = None) -> Judge:
    """Cheap: nothing is loaded or called before the judge's `start`."""
    if options.kind == "local":
        from groundwatch.judges.local.judge import LocalJudge

        return LocalJudge(options.local, options.model)

    from groundwatch.judges.llm.judge import LlmJudge

    return LlmJudge(options, redis_url)
