"""Sentences that talk around a question."""

from groundwatch.judges.text.refusals import any_of
from groundwatch.judges.text.words import content_keys

_EVASION = any_of(
    r"\b(?:hard|difficult|impossible|tough|tricky|not easy) to (?:say|tell|know|answer|determine|pin down|be sure)",
    r"\bdepends?(?: on (?:\w+ ){0,4}(?:things|factors|situation|circumstances|context|lot|ask))?\W*$",
    r"\b(?:good|great|interesting|complex|complicated|difficult|tough|broad|important|open|tricky) (?:question|topic)",
    r"\b(?:no|not an?|n['’]t an?) (?:simple|single|easy|clear|definitive|straightforward|one) answer",
    r"\b(?:who knows|nobody knows|no one knows|anyone['’]s guess|remains to be seen)",
    r"schwer zu sagen|kommt darauf an|difficile à dire|(?:ça|cela) dépend|difícil de(?:cir| decir)|很难说|不好说|看情况",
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
        "ultimately number multiple numerous involved play mean individual personal idea help give point let see"
    )
)


def is_evasive(sentence: str, query: str) -> bool:
    """Whether it adds next to nothing to the question's own words but hedging."""
    added = set(content_keys(sentence)) - set(content_keys(query))
    informative = added - _EMPTY_TALK
    if any(key[0].isdecimal() for key in informative):
        return False
    if _EVASION.search(sentence):
        return len(informative) <= 2
    return len(added) >= 2 and len(informative) <= len(added) / 4
