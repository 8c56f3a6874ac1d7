"""What comparing words shows about a claim, before any model reads it."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from groundwatch.judges.local.context import Context, Passage
from groundwatch.judges.text.languages import GERMAN, language_of
from groundwatch.judges.text.words import Word, meaningful, read_words, vocabulary

_LABEL = re.compile(r"^[^:]{1,50}: ")
_HARMLESS = vocabulary("a an the is are was were be been has have also that which it its and of")


@dataclass(frozen=True)
class Signs:
    evidence: list[Passage]
    premise: str
    size: int
    """How many of the claim's words carry meaning."""
    in_context: float
    """The share of those that the chunks or the query hold."""
    in_passage: float
    pairs_found: float
    restates_query: bool
    """It has nearly all the query's words, as has any chunk retrieved for it, so sharing them proves little."""
    quoted: bool
    """The claim is the best passage, or one unbroken run of it that nothing else in it qualifies."""
    absent_numbers: list[str]
    """Numbers that no chunk has, or has only with another unit."""
    absent_names: list[str]
    misplaced: float
    """How much better the words around a name or a number fit a passage that has another, in 0..1."""
    replaced: list[str]
    """Names and numbers in whose very place the evidence has another."""
    unpaired: bool
    """A name or a number stands beside neither of the words that it has beside it anywhere in the chunks."""
    negation_added: bool
    """The claim negates a word that has no negation near it in the evidence."""
    negation_flipped: bool
    """Two words have a negation between them in the claim and none in the evidence, or the reverse."""

    @property
    def absent_words(self) -> int:
        return round(self.size * (1 - self.in_context))

    @property
    def overlap(self) -> float:
        return (self.in_context + self.in_passage + self.pairs_found) / 3


def read_signs(claim: str, query: list[Word], context: Context, evidence: list[Passage]) -> Signs:
    premise = context.premise(evidence)
    words = everything = read_words(claim)
    # The label of a list's item is the writer's own summary of what follows.
    if len(meaningful(unlabelled := read_words(_LABEL.sub("", claim)))) >= 3:
        words = unlabelled
    if language_of(f"{claim} {premise}") == GERMAN:  # Every noun has a capital, so that marks no name.
        words = [replace(word, kind="content") if word.kind == "name" else word for word in words]
    query_keys, keys = meaningful(query), meaningful(words)
    distinct, pairs = set(keys), set(pairwise(keys))
    size = max(1, len(distinct))
    found = context.found_nearby(distinct) | distinct.intersection(query_keys)
    in_context = len(found) / size if distinct else 1.0
    unasked = [word for word in words if word.key not in query_keys]
    specifics = [word for word in unasked if word.is_specific and word.key in context]
    numbers = [word for word in everything if word.kind == "number" and word.key not in query_keys]
    return Signs(
        evidence=evidence,
        premise=premise,
        size=len(distinct),
        in_context=in_context,
        in_passage=max(len(distinct & passage.keys) for passage in evidence) / size,
        pairs_found=len(pairs & context.pairs) / len(pairs) if pairs else in_context,
        restates_query=len(distinct.intersection(query_keys)) >= max(2, 0.8 * len(set(query_keys))),
        quoted=_is_quoted(everything, evidence[0]),
        absent_numbers=[word.text for word in numbers if not context.has_quantity(word)],
        absent_names=[word.text for word in unasked if word.kind == "name" and not context.has_name(word)],
        misplaced=max((_misplacement(word, keys, context) for word in specifics), default=0.0),
        replaced=_replaced(words, evidence),
        unpaired=any(_is_unpaired(word.key, pairs, context) for word in unasked if word.is_specific),
        negation_added=_negation_added(words, evidence),
        negation_flipped=_negation_flipped(words, evidence),
    )


def _is_quoted(words: list[Word], passage: Passage) -> bool:
    claim, source = (
        " ".join(word.text.lower() for word in side if word.key not in _HARMLESS) for side in (words, passage.words)
    )
    if not claim or passage.text.endswith("?"):
        return False
    qualified = re.search(r"\b(?:if|unless|whether|when|except|only|myth|false|claims?|believed?)\b", source)
    is_part = len(words) >= 6 and f" {claim} " in f" {source} " and not (qualified or _has_negation(passage.words))
    return claim == source or is_part


def _misplacement(word: Word, keys: list[str], context: Context) -> float:
    at = keys.index(word.key)
    around = set(keys[max(0, at - 3) : at + 4]) - {word.key}
    with_it = max(len(around & context.keys_in_scope(passage)) for passage, _ in context.sharing({word.key}))
    with_another = 0
    for passage, shared in context.sharing(around):
        if word.key not in passage.keys and any(w.kind == word.kind and w.key not in keys for w in passage.words):
            with_another = max(with_another, shared)
    return min(1.0, max(0, with_another - with_it) / 3)


def _is_unpaired(key: str, pairs: set[tuple[str, str]], context: Context) -> bool:
    return bool(pairs) and not any(key in pair for pair in pairs & context.pairs)


def _slots(words: list[Word]) -> list[tuple[str, Word, str]]:
    """Each name and number, between the keys of its neighbours."""
    keys = ["", *(word.key for word in words), ""]
    return [(keys[index], word, keys[index + 2]) for index, word in enumerate(words) if word.is_specific]


def _replaced(words: list[Word], evidence: list[Passage]) -> list[str]:
    ours = _slots(words)
    theirs = [slot for passage in evidence for slot in _slots(passage.words)]
    keys = {word.key for word in words}
    others = {(before, word.kind, after) for before, word, after in theirs if word.key not in keys}
    lefts = {(before, word.key) for before, word, _ in theirs if before}
    rights = {(word.key, after) for _, word, after in theirs if after}
    return [
        word.text
        for before, word, after in ours
        if (before, word.kind, after) in others and (before, word.key) not in lefts and (word.key, after) not in rights
    ]


def _has_negation(words: list[Word]) -> bool:
    return any(word.kind == "negation" for word in words)


def _negation_added(words: list[Word], evidence: list[Passage]) -> bool:
    negated = {key for _, is_negated, key in _links(words) if is_negated}
    near_a_negation = {
        word.key
        for passage in evidence
        for at, word in enumerate(passage.words)
        if _has_negation(passage.words[max(0, at - 8) : at + 3])
    }
    return bool(negated - near_a_negation)


def _links(words: list[Word]) -> set[tuple[str, bool, str]]:
    """Each key that carries meaning, after the one before it and whether a negation stands between the two."""
    links, before, is_negated = set(), "", False
    for word in words:
        if word.carries_meaning:
            links.add((before, is_negated, word.key))
            before, is_negated = word.key, False
        elif word.kind == "negation":
            is_negated = True
    return links


def _negation_flipped(words: list[Word], evidence: list[Passage]) -> bool:
    theirs = set().union(*(_links(passage.words) for passage in evidence))
    return any((before, not is_negated, key) in theirs for before, is_negated, key in _links(words) - theirs)
