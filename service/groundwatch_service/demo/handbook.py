"""The demo's documents, and a retriever over them."""

import re
from importlib.resources import files

from groundwatch.errors import SettingsError
from groundwatch.records import Chunk

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def read_handbook() -> list[Chunk]:
    """One chunk for each section, with an id made from its heading."""
    text = files(__package__).joinpath("handbook.md").read_text(encoding="utf-8")
    sections = re.findall(r"^## (.+)\n\n(.+)$", text, re.MULTILINE)
    return [Chunk(id=heading.lower().replace(" ", "-"), text=body) for heading, body in sections]


class Retriever:
    def __init__(self) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise SettingsError('The demo needs the local extra. In a clone, run: pip install ".[local]"') from None
        self._chunks = read_handbook()
        self._model = SentenceTransformer(MODEL, device="cpu")
        self._vectors = self._model.encode([chunk.text for chunk in self._chunks], normalize_embeddings=True)

    def rank(self, question: str) -> list[Chunk]:
        """Every chunk, the closest to the question first."""
        scores = self._vectors @ self._model.encode(question, normalize_embeddings=True)
        return [self._chunks[i].model_copy(update={"score": round(float(scores[i]), 4)}) for i in (-scores).argsort()]
