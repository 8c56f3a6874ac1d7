"""What comparing words shows about a claim, before any model reads it."""

import re
from dataclasses import dataclass
from itertools import pairwise

from groundwatch.judges.local.context import Context, Passage, meaningful
from groundwatch.judges.text.words import Word, read_words

_LABEL = re.compile(r"^[^:\d]{1,40}: ")


@dataclass(frozen=True)
class Signs:
    evidence: list[Passage]
    size: int
    """How many of the claim's words carry meaning."""
    in_context: float
    """The share of those that the chunks or the query hold."""
    in_passage: float
    pairs_found: float
    quoted: bool
    """The claim is a whole sentence of a chunk, but for case and punctuation."""
    absent_numbers: list[str]
    """Numbers that no chunk has, or has only with another unit."""
    absent_names: list[str]
    strays: list[str]
    """Names and numbers that the chunks have, but not in the best passage."""
    replaced: list[str]
    """Names and numbers in whose very place the best passage has another."""
    negation_differs: bool


def read_signs(claim: str, query: list[Word], context: Context) -> Signs:
    words = read_words(claim)
    query_keys = meaningful(query)
    evidence = context.evidence(meaningful(words), query_keys)
    best = evidence[0]
    quoted = [word.text.lower() for word in words] == [word.text.lower() for word in best.words]
    # The label of a list's item is the writer's own summary of what follows.
    if len(meaningful(unlabelled := read_words(_LABEL.sub("", claim)))) >= 3:
        words = unlabelled
    keys = meaningful(words)
    distinct, pairs = set(keys), set(pairwise(keys))
    size = max(1, len(distinct))
    in_context = len(context.found_nearby(distinct) | distinct.intersection(query_keys)) / size
    specifics = [word for word in words if word.kind in ("name", "number")]
    unasked = [word for word in specifics if word.key not in query_keys]
    return Signs(
        evidence=evidence,
        size=len(distinct),
        in_context=in_context,
        in_passage=len(distinct & best.keys) / size,
        pairs_found=len(pairs & context.pairs) / len(pairs) if pairs else in_context,
        quoted=quoted and not best.text.endswith("?"),
        absent_numbers=[word.text for word in unasked if word.kind == "number" and not _has_quantity(context, word)],
        absent_names=[word.text for word in unasked if word.kind == "name" and word.key not in context],
        strays=[word.text for word in unasked if word.key in context and word.key not in best.keys],
        replaced=_replaced(words, best),
        negation_differs=_negation_differs(words, evidence),
    )


def _has_quantity(context: Context, number: Word) -> bool:
    units = context.units.get(number.key, set())
    return bool(units) and (number.unit is None or bool(units & {number.unit, None}))


def _slots(words: list[Word]) -> list[tuple[str, Word, str]]:
    """Each word between the keys of its neighbours."""
    keys = ["", *(word.key for word in words), ""]
    return [(keys[index], word, keys[index + 2]) for index, word in enumerate(words)]


def _replaced(words: list[Word], passage: Passage) -> list[str]:
    keys = {word.key for word in words}
    others = [slot for slot in _slots(passage.words) if slot[1].key not in keys]
    return [
        word.text
        for before, word, after in _slots(words)
        if word.kind in ("name", "number") and word.key not in passage.keys
        if any(other.kind == word.kind and (left, right) == (before, after) for left, other, right in others)
    ]


def _negated(words: list[Word]) -> set[str]:
    """The keys of the words that come just after a negation."""
    return {
        key for at, word in enumerate(words) if word.kind == "negation" for key in meaningful(words[at : at + 6])[:2]
    }


def _negation_differs(words: list[Word], evidence: list[Passage]) -> bool:
    if any(word.kind == "negation" for word in words):
        return not any(word.kind == "negation" for passage in evidence for word in passage.words)
    denied = _negated(evidence[0].words)
    return bool(denied) and denied <= set(meaningful(words))
