"""Settings of the store."""

from pydantic import PositiveFloat, SecretStr

from groundwatch.options import Options


class StoreOptions(Options):
    url: SecretStr | None = None
    """A PostgreSQL or SQLite URL. Without one, the store is a SQLite file in the data folder."""
    keep_text: bool = True
    """False stores no query, chunk, answer, evidence or embedding: only scores, ids and chosen attributes."""
    text_days: PositiveFloat = 30
    """How long queries, chunks, answers and evidence are kept."""
    score_days: PositiveFloat = 397
    """How long scores, counts and ended incidents are kept; 13 months by default."""
