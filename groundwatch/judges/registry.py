"""Builds the judge that the settings name. Imports are late, since either judge is heavy."""

from groundwatch.judges.cache.judge import CachedJudge
from groundwatch.judges.cache.memory import MemoryShelf
from groundwatch.judges.llm.endpoint import Endpoint
from groundwatch.judges.options import JudgeOptions
from groundwatch.judges.protocol import Judge


def build_judge(options: JudgeOptions, redis_url: str | None = None) -> Judge:
    """Cheap: nothing is loaded or called before the judge's `start`."""
    judge = _uncached_judge(options, redis_url)
    if not options.cache.enabled:
        return judge
    if not (redis_url and options.cache.shared):
        return CachedJudge(judge, MemoryShelf(options.cache))

    from groundwatch.judges.cache.shared import SharedShelf

    return CachedJudge(judge, SharedShelf(options.cache, redis_url), _scope(options))


def text_hosts(options: JudgeOptions) -> list[str]:
    """The hosts to which this judge sends trace text."""
    return [] if options.kind == "local" else [Endpoint.of(options.openai).host]


def _uncached_judge(options: JudgeOptions, redis_url: str | None) -> Judge:
    if options.kind == "local":
        from groundwatch.judges.local.judge import LocalJudge

        return LocalJudge(options.local, options.model)

    from groundwatch.judges.llm.judge import LlmJudge

    return LlmJudge(options, redis_url)


def _scope(options: JudgeOptions) -> str:
    """What changes a verdict, besides the judge's identity."""
    if options.kind == "local":
        return options.local.model_dump_json(exclude={"threads", "cache"})
    llm = options.openai
    return repr((Endpoint.of(llm).url, llm.temperature, llm.extra_body, llm.prompt_budget))
