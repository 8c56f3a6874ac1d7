"""The chunks as sentences, and the search among them for a claim's evidence."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise

from groundwatch.judges.text.sentences import Place, read_sentences
from groundwatch.judges.text.words import Word, bare, content_keys, meaningful, read_words

MOST_PASSAGES = 3
MOST_CHUNKS = 5
MOST_CANDIDATES = 12
QUERY_WEIGHT = 0.15
LENGTH_COST = 0.004
WORTH_ADDING = 0.12
"""The share of a claim's words, weighted by rarity, for which a further passage is taken."""
_TITLE = re.compile(r"\s*[^.:\n]{1,80}[:\n]")
_LEANS_BACK = re.compile(r"(?:it|its|they|their|he|she|his|her|this|these|that|those|yes|no)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Passage:
    """One sentence of one chunk."""

    index: int
    chunk: int
    place: Place
    text: str
    words: list[Word]
    keys: frozenset[str]


class Context:
    def __init__(self, chunks: Sequence[str]) -> None:
        self.passages: list[Passage] = []
        self.pairs: set[tuple[str, str]] = set()
        self._units: dict[str, set[str | None]] = defaultdict(set)
        self._spellings: dict[str, set[str]] = defaultdict(set)
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._chunk_keys: list[set[str]] = [set() for _ in chunks]
        self._titles = [set(content_keys(title[0])) if (title := _TITLE.match(text)) else set() for text in chunks]
        for chunk, text in enumerate(chunks):
            for sentence in read_sentences(text):
                self._add(chunk, sentence.place, sentence.text)

    def _add(self, chunk: int, place: Place, text: str) -> None:
        words = read_words(text)
        if not words:
            return
        keys = meaningful(words)
        passage = Passage(len(self.passages), chunk, place, text, words, frozenset(keys))
        self.passages.append(passage)
        self.pairs.update(pairwise(keys))
        self._chunk_keys[chunk].update(keys)
        for key in passage.keys:
            self._holders[key].append(passage.index)
        for word in words:
            if word.kind == "number":
                self._units[word.key].add(word.unit)
            else:
                self._spellings[word.key[:3]].add(word.text)

    def __contains__(self, key: str) -> bool:
        return key in self._holders

    def has_quantity(self, number: Word) -> bool:
        units = self._units.get(number.key, set())
        return bool(units) and (number.unit is None or bool(units & {number.unit, None}))

    def has_name(self, name: Word) -> bool:
        """Endings may differ, as in Canada and Canadian, but Austria is not Australia."""
        ours = bare(name.text)
        for theirs in map(bare, self._spellings.get(name.key[:3], ())):
            shared = max(4, min(len(ours), len(theirs)) - 1, len(ours) - 4)
            if ours[:shared] == theirs[:shared]:
                return True
        return False

    def sharing(self, keys: set[str]) -> list[tuple[Passage, int]]:
        """The passages that hold any of the keys, and how many."""
        counts = Counter(index for key in keys for index in self._holders.get(key, ()))
        return [(self.passages[index], count) for index, count in counts.items()]

    def keys_in_scope(self, passage: Passage) -> set[str]:
        """Its own keys, and those that it may take as read: its chunk's title, and whatever its pronouns stand for."""
        keys = set(passage.keys) | self._titles[passage.chunk]
        previous = self.passages[passage.index - 1]
        if passage.index and previous.chunk == passage.chunk and _LEANS_BACK.match(passage.text):
            keys.update(meaningful(previous.words[:6]))
        return keys

    def found_nearby(self, keys: set[str]) -> set[str]:
        """The keys that the best few chunks hold. Among enough chunks, any word is found somewhere."""
        found = sorted((keys & chunk for chunk in self._chunk_keys), key=len, reverse=True)
        return set().union(*found[:MOST_CHUNKS])

    def evidence(self, keys: Iterable[str], query_keys: Iterable[str]) -> list[Passage]:
        """The few passages that cover most of the claim's words, best first. The query's words break ties."""
        wanted = {key: self._rarity(key) for key in keys}
        hints = {key: QUERY_WEIGHT * self._rarity(key) for key in query_keys if key not in wanted}
        worth_adding = WORTH_ADDING * sum(wanted.values())
        chosen: list[Passage] = []
        while len(chosen) < MOST_PASSAGES:
            gains = self._gains(wanted)
            if chosen and max(gains.values(), default=0.0) <= worth_adding:
                break
            ranks = Counter(gains)
            ranks.update(self._gains(hints))
            candidates = sorted(gains or ranks) or [0]
            best = self.passages[max(candidates, key=lambda i: ranks[i] - LENGTH_COST * len(self.passages[i].words))]
            chosen.append(best)
            hints |= {key: QUERY_WEIGHT * wanted.pop(key) for key in sorted(best.keys & wanted.keys())}
        return chosen

    def candidates(self, keys: Iterable[str]) -> list[Passage]:
        """A bounded number of passages that may say the same in other words: those of the likeliest chunks."""
        gains = self._gains({key: self._rarity(key) for key in keys})
        peaks: dict[int, int] = {}
        for index in sorted(gains, key=lambda index: (gains[index], -index)):
            peaks[self.passages[index].chunk] = index

        def promise(passage: Passage) -> float:
            peak = peaks.get(passage.chunk)
            return 0.0 if peak is None else gains[peak] / (3 + abs(peak - passage.index))

        return nlargest(MOST_CANDIDATES, self.passages, key=promise)

    def premise(self, evidence: Sequence[Passage]) -> str:
        """The evidence in its own order, after the sentence that the best of it leans on."""
        indexes = {passage.index for passage in evidence}
        best = evidence[0]
        previous = self.passages[best.index - 1]
        if best.index and previous.chunk == best.chunk and (_LEANS_BACK.match(best.text) or len(best.words) < 5):
            indexes.add(previous.index)
        return " ".join(self.passages[index].text for index in sorted(indexes))

    def _rarity(self, key: str) -> float:
        return math.log(2 + len(self.passages) / max(1, len(self._holders.get(key, ()))))

    def _gains(self, weights: dict[str, float]) -> dict[int, float]:
        gains: dict[int, float] = defaultdict(float)
        for key, weight in weights.items():
            for index in self._holders.get(key, ()):
                gains[index] += weight
        return gains
