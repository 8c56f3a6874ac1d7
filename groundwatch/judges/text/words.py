"""Words in a form that can be compared: stemmed, with numbers as values and units by one name."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from groundwatch.judges.text.languages import FUNCTION_WORDS, LETTER, UNSPACED

Kind = Literal["function", "negation", "content", "name", "number"]


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TOKEN = re.compile(
    rf"\d+(?:[.,]\d+|[\u202f\xa0 ]000\b)*(?:(?:st|nd|rd|th|s)\b)?|[$€£¥₹%]|[{UNSPACED}]+"
    rf"|(?:(?![{UNSPACED}]){LETTER})+(?:['’](?:t|s|re|ve|ll|d|m)\b)?"
)
_NEGATES_NOTHING = re.compile(r"^No,|\bnot (?=only\b|just\b)|(?<=whether )or not\b|\b[Nn]o\. ?(?=\d)")
_CITATION = re.compile(r"\b[Pp]assages? \d(?:,? (?:and |& )?\d)*\b")
_YEARS = re.compile(r"\b(1[5-9]|20)(\d\d)[–-](\d\d)\b(?![-–/.]\d)")
_MONTHS = "January February March April June July August September October November December"
_MONTH = re.compile(r"\b(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)(?=\.? \d)")
_COUNTRY = re.compile(r"\bU\.?(?:S(?:\.?A)?|(?P<kingdom>K))\b(?!\$)")
_HAN_NUMBER = re.compile("[一二三四五六七八九十][一二三四五六七八九十百千]{1,6}")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_NEGATIONS = vocabulary(
    "not no never cannot none neither nor without nothing nobody nicht kein keine keinen nie pas jamais aucun "
    "aucune nunca non não niet geen не нет नहीं"
)
_LIGHT_WORDS = vocabulary(
    "about above across additionally after again against all along already also although always among another any "
    "around as available based because before being below besides between both but called come comes consider "
    "currently depending down during each either else especially etc even every example finally following further "
    "furthermore generally get gets here however if important include included includes including indeed instance "
    "instead into just keep known like located made mainly make makes many may means might more moreover most much "
    "must need needed needs note now off often once one ones only onto other others otherwise out over overall own "
    "per please provide provided provides rather really same several shall simply since so some specific "
    "specifically still such sure than then therefore though through thus too typically under until up upon us use "
    "used uses using usually various very via want way ways well whereas whether while within yes yet approximately"
)
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = (
    "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth "
    "seventeenth eighteenth nineteenth twentieth"
)
# German, French and Spanish. A dash stands for a word that English also has, such as "elf" and "Sept".
_FOREIGN = (
    "zwei drei vier fünf sechs sieben acht neun zehn - zwölf",
    "deux trois quatre cinq - - huit - dix onze douze",
    "- tres cuatro cinco seis siete ocho nueve diez - doce",
)
_VALUES = {
    word: first + step * index
    for words, first, step in ((_SMALL, 0, 1), (_TENS, 20, 10), (_ORDINALS, 3, 1), *((each, 2, 1) for each in _FOREIGN))
    for index, word in enumerate(words.split())
}
_SCALES = {"hundred": 1e2, "thousand": 1e3, "k": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}
_UNIT_NAMES = (
    "second sec,minute min,hour hr h,day,week,month,year yr,percent %,dollar $ usd,euro € eur,pound £ gbp lb,yen ¥,"
    "rupee ₹,cent,gram g,kilogram kg kilo,milligram mg,microgram mcg,ounce oz,ton tonne,litre liter l,"
    "millilitre milliliter ml,gallon,cup,teaspoon tsp,tablespoon tbsp,metre meter,kilometre kilometer km,"
    "centimetre centimeter cm,millimetre millimeter mm,mile mi,foot feet ft,inch inche,kilobyte kb,megabyte mb,"
    "gigabyte gb,terabyte tb,millisecond ms,watt w,kilowatt kw,volt v,celsius,fahrenheit,mbps,gbps,mhz,ghz,pm"
)
_UNITS = {
    spelling: names.split()[0]
    for names in _UNIT_NAMES.split(",")
    for name in names.split()
    for spelling in (f"{name}s", name)
}
_SUFFIX = re.compile(r"(?<=\w{3})(?:ie[sd]|ing|e[sd]|(?<!s)s|e|y)$")


@dataclass(frozen=True, slots=True)
class Word:
    key: str
    kind: Kind
    text: str
    unit: str | None = None

    @property
    def carries_meaning(self) -> bool:
        return self.kind not in ("function", "negation")

    @property
    def is_specific(self) -> bool:
        return self.kind in ("name", "number")


def read_words(text: str) -> list[Word]:
    tokens = _TOKEN.findall(_in_one_spelling(text))
    words: list[Word] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        if token[0].isdecimal() or token.lower() in _VALUES:
            number, index = _number(tokens, index)
            words += number
            continue
        if _IS_UNSPACED.match(token):  # With no spaces to go by, pairs of characters stand in for words.
            words += [Word(token[i : i + 2], "content", token[i : i + 2]) for i in range(max(1, len(token) - 1))]
        else:
            words.append(_word(token, index == 0))
        index += 1
    return words


def meaningful(words: Iterable[Word]) -> list[str]:
    """The keys of the words that carry meaning, in order."""
    return [word.key for word in words if word.carries_meaning]


def content_keys(text: str) -> list[str]:
    return meaningful(read_words(text))


def bare(token: str) -> str:
    """In lower case, without accents or a possessive."""
    return re.sub("[\u0300-\u036f]|['’].*", "", unicodedata.normalize("NFD", token.lower()))


@lru_cache(maxsize=50_000)
def _word(token: str, opens_sentence: bool) -> Word:
    lower = token.lower().replace("’", "'")
    if lower in _NEGATIONS or lower.endswith("n't"):
        return Word("not", "negation", token)
    lower = lower.partition("'")[0]
    if lower in _UNITS:
        return Word(_UNITS[lower], "content", token)
    if lower in FUNCTION_WORDS or lower in _LIGHT_WORDS or len(lower) == 1:
        return Word(lower, "function", token)
    stem = re.sub(r"(.)\1$", r"\1", _SUFFIX.sub("", bare(token)))
    return Word(stem[:5], "name" if token[0].isupper() and not opens_sentence else "content", token)


def _number(tokens: list[str], start: int) -> tuple[list[Word], int]:
    """The number that starts here, which may take several tokens, and the index after it."""
    first = tokens[start].lower()
    value = _VALUES[first] if first in _VALUES else _digits(first)
    end = start + 1
    while end < len(tokens) and not isinstance(value, str):
        token = tokens[end].lower()
        if token in _SCALES:
            value *= _SCALES[token]
        elif tokens[end - 1].lower() in _TENS.split() and 0 < _VALUES.get(token, 0) < 10:
            value += _VALUES[token]
        else:
            break
        end += 1
    before = tokens[start - 1] if start and tokens[start - 1] in "$€£¥₹" else ""
    after = [token.lower() for token in tokens[end : end + 2]]
    if after and after[0] in ("working", "business", "calendar", "more", "full"):
        del after[0]
    unit = _UNITS.get(before or "".join(after[:1]))
    if first == "00" or (first == "one" and value == 1 and not unit):  # Of "4:00", and of "one of them".
        return [], end
    key = value if isinstance(value, str) else f"{value:.12g}"
    return [Word(key, "number", " ".join(tokens[start:end]), unit)], end


def _in_one_spelling(text: str) -> str:
    """With short forms written out, and without what only looks like a negation or a quantity."""
    text = _CITATION.sub("", _NEGATES_NOTHING.sub("", unicodedata.normalize("NFKC", text)))
    text = _MONTH.sub(lambda short: next(month for month in _MONTHS.split() if month.startswith(short[0])), text)
    text = _COUNTRY.sub(lambda short: "United Kingdom" if short["kingdom"] else "United States", text)
    return _HAN_NUMBER.sub(_han_value, _YEARS.sub(_years_in_full, text))


def _years_in_full(match: re.Match[str]) -> str:
    """1939–45 ends in 1945, but 2024-03 is a month."""
    century, first, last = match.groups()
    return f"{century}{first} {century}{last}" if last > max(first, "12") else match[0]


def _han_value(match: re.Match[str]) -> str:
    total = digit = 0
    for value in map(int, map(unicodedata.numeric, match[0])):
        total, digit = (total + (digit or 1) * value, 0) if value >= 10 else (total, digit * 10 + value)
    return f" {total + digit} "


def _digits(token: str) -> float | str:
    """The value or, for a version or a date, the digits as they stand."""
    digits = re.sub(r"[\sa-z]|,(?=(?:\d\d,)*\d{3}(?!\d))", "", token).replace(",", ".")
    return float(digits) if digits.count(".") < 2 and len(digits) < 13 else digits
