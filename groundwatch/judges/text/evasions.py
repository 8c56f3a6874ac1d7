"""Sentences that talk around a question."""

import re

from groundwatch.judges.text.refusals import any_of
from groundwatch.judges.text.words import Word, content_keys, read_words

_EVASION = any_of(
    r"\b(?:hard|difficult|impossible|tough|tricky|not easy) to (?:say|tell|know|answer|determine|pin down|be sure)",
    r"\bdepends?(?: on (?:\w+ ){0,4}(?:things|factors|situation|circumstances|context|lot|ask))?\W*$",
    r"\b(?:good|great|interesting|complex|complicated|difficult|tough|broad|important|open|tricky) "
    r"(?:question|topic)",
    r"\b(?:no|not an?|n['’]t an?) (?:simple|single|easy|clear|definitive|straightforward|one) answer",
    r"\b(?:who knows|nobody knows|no one knows|anyone['’]s guess|remains to be seen)",
    r"schwer zu sagen|kommt darauf an|difficile à dire|(?:ça|cela) dépend|difícil de(?:cir| decir)"
    r"|很难说|不好说|看情况",
)
_EMPTY_TALK = frozenset(
    content_keys(
        "question answer ask asked asking wonder wondering regarding concerning respect topic subject matter issue "
        "thing something anything everything lot people person someone everyone expert opinion view perspective "
        "viewpoint angle side aspect factor circumstance situation case context detail depend vary varies differ "
        "different variety range possible possibility possibly perhaps maybe probably hard difficult easy simple "
        "complex complicated nuanced tricky tough broad interesting fascinating great good excellent common popular "
        "clear unclear certain uncertain exactly definitive precise really truly quite say said tell know think "
        "thought believe understand consideration debate discuss discussion research look looking explore find "
        "search check consult recommend suggest try online source information learn worth deserve careful attention "
        "appreciate curious glad thank interest come go going take time later back right wrong best honestly "
        "ultimately number multiple numerous involved play mean individual personal idea help give point let see "
        "influence affect interpret straightforward definite concrete general generic relevant related yourself "
        "professional specialist advice prefer rather speculate guess comment tell write written read study"
    )
)


def is_evasive(sentence: str, query: str) -> bool:
    """Whether it adds next to nothing to the question's own words but hedging."""
    added, informative = _added(sentence, query)
    if any(word.is_specific for word in informative):
        return False
    if _EVASION.search(sentence) or _repeats(sentence, query):
        return len(informative) <= 3
    return len(added) >= 2 and len(informative) <= len(added) / 4


def vagueness(answer: str, query: str) -> float:
    """The share of what it adds to the question that is empty talk; 0 if it adds a name or a number."""
    added, informative = _added(answer, query)
    return 1 - len(informative) / len(added) if added and not any(word.is_specific for word in informative) else 0.0


def _added(text: str, query: str) -> tuple[list[Word], list[Word]]:
    """The words that the query lacks, and those of them that may inform."""
    asked = set(content_keys(query))
    added = [word for word in read_words(text) if word.carries_meaning and word.key not in asked]
    return added, [word for word in added if word.is_specific or word.key not in _EMPTY_TALK]


def _repeats(sentence: str, query: str) -> bool:
    """Whether it holds the question as a question: its "who" or "what", and then its words."""
    asks = re.search(r"\b(?:what|which|who|where|how|when)\b", query, re.IGNORECASE)
    again = re.search(rf"\b(?:{asks[0] if asks else 'whether'})\b(.*)", sentence, re.IGNORECASE)
    asked = set(content_keys(query))
    return bool(again and asked and asked <= set(content_keys(again[1])[: len(asked) + 1]))
