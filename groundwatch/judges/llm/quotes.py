"""Finds where the judge's words stand in the text that it judged."""

import re
from collections.abc import Sequence

from groundwatch.judges.text.sentences import split_sentences
from groundwatch.records import Chunk

Place = tuple[int, int]

_WORD = re.compile(r"\w+")


def find_quote(quote: str, chunks: Sequence[Chunk], named: int | None) -> tuple[int, Place] | None:
    """Its chunk and place, trying the named chunk first. Case, spacing and punctuation may differ; words may not."""
    words = _WORD.findall(quote)
    if not words:
        return None
    order = sorted(range(len(chunks)), key=lambda index: index != named)
    for index in order:
        if (start := chunks[index].text.find(quote)) >= 0:
            return index, (start, start + len(quote))
    folded = [word.casefold() for word in words]
    for index in order:
        if place := _find_words(folded, chunks[index].text):
            return index, place
    return None


def _find_words(words: list[str], text: str) -> Place | None:
    folded = text.casefold()
    if not all(word in folded for word in words):
        return None
    matches = list(_WORD.finditer(text))
    haystack = f" {' '.join(match[0].casefold() for match in matches)} "
    if (offset := haystack.find(f" {' '.join(words)} ")) < 0:
        return None
    first = haystack.count(" ", 0, offset)
    return matches[first].start(), matches[first + len(words) - 1].end()


def place_claims(claims: Sequence[str], text: str) -> list[Place | None]:
    """For each claim, its own words in the text, else the sentence most like it, if any is."""
    sentences = [(place, _fragments(text[slice(*place)])) for place in split_sentences(text)]
    places: list[Place | None] = []
    for claim in claims:
        if (start := text.find(claim)) >= 0:
            places.append((start, start + len(claim)))
            continue
        fragments = _fragments(claim)
        shared, place = max(((len(fragments & other), place) for place, other in sentences), default=(0, None))
        places.append(place if len(sentences) == 1 or shared >= max(1, len(fragments) / 4) else None)
    return places


def _fragments(text: str) -> set[str]:
    """Runs of three characters, which need no word boundaries."""
    folded = text.casefold()
    return {folded[start : start + 3] for start in range(len(folded) - 2)}
