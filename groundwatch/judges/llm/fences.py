"""Keeps trace text in its place in a prompt."""

import hashlib
import re
from collections.abc import Sequence

# Self-hosted servers read these as the end of a turn, wherever they stand.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|(?:start|end)_of_turn>|[be]os>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])")


def well_formed(text: str) -> str:
    """Half a surrogate pair, left by a cut, is refused by providers and stores alike."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def fence(fields: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """A mark that no text holds, and the texts in tags that carry it. The same texts give the same mark."""
    everything = well_formed("\0".join(text for _, text in fields))
    mark = hashlib.sha256(everything.encode()).hexdigest()[:8]
    while mark in everything:
        mark = hashlib.sha256(mark.encode()).hexdigest()[:8]
    blocks = (f"<{name} {mark}>\n{_defused(text)}\n</{name} {mark}>" for name, text in fields)
    return mark, "\n".join(blocks)


def _defused(text: str) -> str:
    return _CONTROL_TOKEN.sub(r"\g<0> ", well_formed(text))
