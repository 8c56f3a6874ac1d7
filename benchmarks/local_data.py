"""Labelled rows, and false edits of them, for fitting and measuring the local judge."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Row = dict[str, Any]

_NUMBER = re.compile(r"(?<![\w.,:/-])\d+(?:[.,]\d+)*(?![\w:/-])")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{3,}\b")
_NEGATABLE = re.compile(r"\b(?:is|are|was|were|can|will|should|does|did|must)\b(?!['’])")
_OTHER_NAMES = ("Halvorsen", "Portugal", "Denver", "Okafor", "Brighton", "Lindqvist")


def read_rows(folder: Path, source: str, language: str = "en") -> list[Row]:
    with (folder / f"{source}.jsonl").open(encoding="utf-8") as lines:
        return [row for row in map(json.loads, lines) if row["lang"] == language]


def _is_specific(word: str, context: str) -> bool:
    """A number of the chunks, or a word that they write only with a capital."""
    return word in context and (word[0].isdigit() or word.lower() not in context)


def false_edits(claim: str, chunks: list[str], draw: random.Random) -> Iterator[tuple[str, str]]:
    """(kind, the claim with one word changed). Half of the new numbers and names come from elsewhere in the chunks."""
    context = " ".join(chunks)
    for kind, pattern in (("number", _NUMBER), ("name", _NAME)):
        if not (found := [match for match in pattern.finditer(claim) if _is_specific(match[0], context)]):
            continue
        old = draw.choice(found)
        others = sorted(
            {word for word in pattern.findall(context) if word not in claim and _is_specific(word, context)}
        )
        if kind == "number":
            others = [other for other in others if len(other) == len(old[0])]
            invented = old[0][:-1] + str((int(old[0][-1]) + draw.randint(2, 7)) % 10)
        else:
            invented = draw.choice(_OTHER_NAMES)
        new = draw.choice(others) if others and draw.random() < 0.5 else invented
        yield kind, claim[: old.start()] + new + claim[old.end() :]
    if " not " in claim:
        yield "negation", claim.replace(" not ", " ", 1)
    elif (verb := _NEGATABLE.search(claim)) and not re.search(r"n['’]t|\b(?:no|never|cannot)\b", claim):
        yield "negation", f"{claim[: verb.end()]} not{claim[verb.end() :]}"
