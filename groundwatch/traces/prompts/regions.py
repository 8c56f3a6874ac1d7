"""The part of a message that is its context, by its markup or else by its wording."""

from groundwatch.traces.prompts import wording
from groundwatch.traces.prompts.clues import Clues
from groundwatch.traces.prompts.ends import context_end
from groundwatch.traces.prompts.starts import (
    MIN_CONTEXT,
    SHOWS_A_FORMAT,
    context_starts,
    is_context_label,
    is_short_label,
)
from groundwatch.traces.prompts.structured import Region, in_block, in_data, in_tags
from groundwatch.traces.prompts.wording import MENTIONS_CONTEXT


def find_context(text: str, clues: Clues) -> Region | None:
    labelled = _by_wording(text, clues)
    marked_up = in_tags(text, clues.expected) or in_data(text)
    # Markup that covers only a part of the announced context belongs to a chunk, such as a sample of code.
    if marked_up is None or (labelled and _is_part_of(marked_up, labelled, text)):
        return labelled
    introduction = text[: marked_up.start].rstrip().rpartition("\n")[2]
    if text.startswith(("{", "["), marked_up.start) and SHOWS_A_FORMAT.search(introduction) and not labelled:
        return None
    announced = labelled or clues.retrieved or MENTIONS_CONTEXT.search(text[: marked_up.start + 60].replace("_", " "))
    return marked_up if announced or len(marked_up.pieces.documents) > 1 else None


def _is_part_of(inner: Region, outer: Region, text: str) -> bool:
    around = text[outer.start : inner.start].strip(), text[inner.end : outer.end].strip()
    own_tag = text.startswith("<", inner.start) and MENTIONS_CONTEXT.search(
        text[inner.start : inner.start + 30].partition(">")[0].replace("_", " ")
    )
    return not own_tag and outer.start <= inner.start and inner.end <= outer.end and sum(map(len, around)) > 80


def _by_wording(text: str, clues: Clues) -> Region | None:
    for label_start, start in context_starts(text, clues):
        label = text[label_start:start].strip()
        if label and f"\n{label}\n" in text[start:]:  # It stands before each chunk.
            start = label_start
        end = context_end(text, start, clues)
        block = text[start:end].strip()
        # A label with nothing under it is a search that found nothing.
        is_empty = wording.NOTHING_FOUND.fullmatch(block) and (block or end < len(text) or is_context_label(label))
        is_surely_context = label and is_short_label(label) and (clues.retrieved or is_empty)
        if len(block) >= MIN_CONTEXT or is_surely_context:
            return Region(label_start if is_short_label(label) else start, end, in_block(block, clues.expected))
    return None
