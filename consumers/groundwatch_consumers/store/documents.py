"""The JSON inside the tables."""

from pydantic import TypeAdapter

from groundwatch.monitoring.records import Reading
from groundwatch.records import Chunk, Interaction, Score

SCORES = TypeAdapter(list[tuple[str, Score]])
READINGS = TypeAdapter(list[Reading])
VECTOR = TypeAdapter(list[float])


def outline_of(interaction: Interaction) -> Interaction:
    """The interaction with every text empty."""
    chunks = [Chunk(text="", id=chunk.id, score=chunk.score) for chunk in interaction.chunks]
    return interaction.model_copy(update={"query": "", "answer": "", "reference": None, "chunks": chunks})
