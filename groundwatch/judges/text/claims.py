"""Finds what an answer asserts, less its markup, citations, pleasantries and refusals."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from groundwatch.judges.text.clauses import name_the_subject, split_clauses, verb_index
from groundwatch.judges.text.refusals import SOURCES, any_of, is_pleasantry, is_refusal
from groundwatch.judges.text.sentences import Place, Sentence, read_sentences

_BULLET = re.compile(r"(?:[-*+>]\s+|[•·]\s*|\**(?:\d{1,2}|[a-z])[.)]\**\s+|\**step \d+\**[:.]\**\s*)+", re.IGNORECASE)
_MARKUP = any_of(
    r"\s?\[\^?(?:(?:source|doc|document|passage|chunk|ref)s?[ :_-]{0,2})?\d+(?:\s?[,–-]\s?\d+)*\](?:\([^)\s]*\))?",
    r"\s?[(\[](?:sources?|ref|citation|quelle|fuente):[^)\]]*[)\]]|\s?【[^】]*】|\s?\[[\w-]+\.(?:pdf|md|txt|html)[^\]]*\]",
    r"\s?\((?:[a-z]+ ){0,3}(?:passage|document|source|context|chunk|doc)s? ?\d[^)]*\)",
    rf",? (?:as (?:\w+ )?(?:stated|mentioned|described|noted) in|according to|based on) {SOURCES}(?=[.,])",
    r"\[(?=[^\]]+\]\()|\]\([^)\s]*\)|\*+(?=\S)|(?<=\S)\*+|`+|\b__|__\b|^#+\s*|</?(?:b|i|p|br|li|ul|ol|em|strong)\s?/?>",
)
_OPENER = any_of(
    rf"(?:based (?:solely )?on|according to|as (?:\w+ )?(?:stated|mentioned|described) in|from|in|per) {SOURCES}"
    rf"(?: in {SOURCES})?[,:]\s*",
    rf"{SOURCES} (?:also )?(?:states?|says?|mentions?|notes?|indicates?|suggests?|explains?)(?: that|,|:)\s*",
    r"(?:however|additionally|also|furthermore|moreover|therefore|overall|finally|in (?:summary|addition|conclusion"
    r"|short)|sure|certainly|of course|(?:I['’]m |I am )?sorry|unfortunately|(?:great|good) question|so|well|answer"
    r"|for (?:example|instance)|on the other hand|that said|thanks for asking)\s?[,:!—–]\s*(?:but )?(?=\S)",
    r"(?:please note|note|keep in mind|it(?: is|['’]s) (?:also )?(?:important to note|worth noting)) that\s+",
)
_NO_CLAIM = any_of(
    r"^(?:sources?|references?|citations?)\s?:",
    r"^(?:here(?: is| are| they are|['’]s)|below (?:is|are))\b[^:\d]*:?$|^here (?:is|are) (?:the )?\d+ [^:\d]*:$",
    rf"^{SOURCES} (?:is|are) (?:not (?:\w+ly )?(?:relevant|related)|irrelevant|unrelated)(?: to \w+ question)?\W*$",
    # Advice to ask elsewhere, unless it gives a condition, a number or an address.
    r"^(?:please |always |you (?:should|can|may want to) |it(?: is|['’]s) (?:always )?\w+ to )?consult (?:with )?"
    r"(?:an?|your) (?:\w+ ){0,3}(?:professional|provider|doctor|lawyer|attorney|advis[eo]r|expert|specialist)"
    r"(?: for (?:\w+ ){0,3}(?:advice|guidance|information))?\W*$",
    r"^for (?:more|further) (?:\w+ )?(?:information|details),? (?:please |you can )?(?:refer|see|consult)[a-z ]*\W*$",
    r"[?？؟]\W*$",
    r"^[\W_]*$",
)
_REFERRAL = re.compile(
    r"\b(?:contact|consult|check|ask|refer|reach out|rephras|try|provide more|clarify|visit|kontakt|wenden|consult)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Claim:
    text: str
    """Worded to stand alone."""
    place: Place


def statements(text: str) -> list[Claim]:
    """The whole sentences that assert something."""
    return [
        Claim(_plain(sentence.text), sentence.place)
        for sentence, _ in _sentences(text)
        if any(_asserts(clause.text) for clause in split_clauses(_plain(sentence.text)))
    ]


def split_claims(text: str) -> list[Claim]:
    """The clauses that assert something."""
    claims: list[Claim] = []
    for sentence, lead_in in _sentences(text):
        start, end = sentence.place
        clauses = split_clauses(_plain(sentence.text))
        places = _places(text, sentence.place, _plain(sentence.text), clauses) if clauses[1:] else [(start, end)]
        for clause, place in zip(clauses, places, strict=True):
            if _asserts(clause.text):
                wording = _plain(clause.text)
                wording = name_the_subject(wording, claims[-1].text) if claims else wording
                claims.append(Claim(f"{lead_in} {wording}".lstrip(), place))
    return claims


def declines(answer: str) -> bool:
    """Whether the answer refuses, and adds nothing but where else to ask."""
    clauses = (clause for sentence in read_sentences(answer) for clause in split_clauses(_plain(sentence.text)))
    if not any(is_refusal(clause.text) for clause in clauses):
        return False
    return all(_REFERRAL.search(claim.text) or _is_about_sources(claim.text) for claim in split_claims(answer))


def _is_about_sources(claim: str) -> bool:
    return bool(re.match(rf"(?:they|it|{SOURCES}) only\b|{SOURCES} (?:discuss|cover|focus|are about)", claim, re.I))


def _asserts(clause: str) -> bool:
    clause = _plain(clause)
    return not (_NO_CLAIM.search(clause) or is_pleasantry(clause) or is_refusal(clause))


def _plain(text: str) -> str:
    text = _MARKUP.sub("", text).strip()
    while opener := _OPENER.match(text):
        text = text[opener.end() :]
    return text


def _sentences(text: str) -> Iterator[tuple[Sentence, str]]:
    """Each sentence but headings and lead-ins, without its bullet, and with the lead-in that a bare item completes."""
    sentences = read_sentences(text)
    lead_in = ""
    for sentence in sentences:
        line, (start, end) = sentence.text, sentence.place
        if bullet := _BULLET.match(text, start, end):
            line, start = " ".join(text[bullet.end() : end].split()), bullet.end()
        plain = _plain(line)
        if line.startswith("```"):
            continue
        is_heading = line.startswith("#") or re.fullmatch(r"\*\*[^*.]+\*\*", line)
        if (is_heading or plain.endswith((":", "："))) and sentence is not sentences[-1] and not _holds_facts(plain):
            lead_in = plain if len(plain.split()) <= 8 and not is_heading and _asserts(plain) else ""
            continue
        is_bare = bullet and len(plain.split()) <= 5 and verb_index(plain.split()) is None
        yield Sentence(line, (start, end)), lead_in if is_bare and "follow" not in lead_in else ""


def _holds_facts(heading: str) -> bool:
    return bool(re.search(r"[$€£]\d|\d%|\d\d", heading)) and len(heading.split()) > 3


def _places(text: str, sentence: Place, plain: str, clauses: list[Sentence]) -> list[Place]:
    """Where the clauses of `plain` lie in the text. It is the sentence with parts left out, so its words are found."""
    start, end = sentence
    places = []
    for clause in clauses:
        found = []
        for word in re.findall(r"\w+", plain[slice(*clause.place)]):
            if (at := text.find(word, start, end)) >= 0:
                start = at + len(word)
                found.append((at, start))
        places.append((found[0][0], found[-1][1]) if found else sentence)
    return places
