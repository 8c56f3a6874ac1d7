"""Two small RAG pipelines over the demo's handbook. They differ only in a reranker."""

import re

from sentence_transformers import CrossEncoder, SentenceTransformer

from groundwatch import Chunk
from groundwatch_service.demo.handbook import read_handbook

TOP_K = 2
CANDIDATES = 20
CLOSE_ENOUGH = 0.4

handbook = read_handbook()
embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


def stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())}


def keyword_search(question: str) -> list[Chunk]:
    return sorted(handbook, key=lambda chunk: len(stems(question) & stems(chunk.text)), reverse=True)


class Baseline:
    """groundwatch calls `retrieve`, then `answer`. An `answer` that takes only the question works too."""

    def retrieve(self, question: str) -> list[Chunk]:
        return keyword_search(question)[:TOP_K]

    def answer(self, question: str, chunks: list[Chunk]) -> str:
        """Stands in for an LLM: it quotes the sentence closest to the question, or declines if none is close."""
        sentences = [sentence for chunk in chunks for sentence in re.split(r"(?<=\.) ", chunk.text)]
        asked, *quotable = embedder.encode([question, *sentences], normalize_embeddings=True)
        closeness, sentence = max(zip((asked @ each for each in quotable), sentences, strict=True))
        return sentence if closeness >= CLOSE_ENOUGH else "I could not find that in the handbook."


class Reranked(Baseline):
    def __init__(self) -> None:
        self.reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")

    def retrieve(self, question: str) -> list[Chunk]:
        candidates = keyword_search(question)[:CANDIDATES]
        ranked = self.reranker.rank(question, [chunk.text for chunk in candidates], top_k=TOP_K)
        return [candidates[hit["corpus_id"]] for hit in ranked]
