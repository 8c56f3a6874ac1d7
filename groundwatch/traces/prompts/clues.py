"""What both edges of a prompt's context are found by."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from groundwatch.traces.prompts.wording import MENTIONS_CONTEXT, is_instruction

LINE = re.compile(r"[^\n]+")
_PARAGRAPH_BREAK = re.compile(r"\n[ \t]*\n\s*|\n[ \t]*(?:[-=*_#~+<>]{3,}+|```|\"\"\")[ \t]*\n\s*")


@dataclass(slots=True)
class Clues:
    """What the rest of the trace says about a message."""

    questions: list[str]
    """Texts that may be the question."""
    holds_question: bool
    """No other message asks the question, so this one must."""
    retrieved: bool = False
    """The message holds a search's result, even if nothing announces it."""
    announced: bool = False
    """Another message tells the model to answer from a context."""
    expected: int | None = None


def paragraphs(text: str, start: int, end: int) -> Iterator[slice]:
    for gap in _PARAGRAPH_BREAK.finditer(text, start, end):
        yield slice(start, gap.start())
        start = gap.end()
    yield slice(start, end)


def opens_with_keywords(opening: str) -> bool:
    """Users leave out the full stop and the question mark; templates do not."""
    line, gap, _ = opening.lstrip().partition("\n\n")
    is_bare = line[:1].isalnum() and line[-1:].isalnum() and "\n" not in line and not MENTIONS_CONTEXT.search(line)
    return bool(gap) and is_bare and not is_instruction(line)
