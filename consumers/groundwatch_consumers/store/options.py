"""Settings of the store."""

from pydantic import SecretStr

from groundwatch.options import Options


class StoreOptions(Options):
    url: SecretStr | None = None
    """A PostgreSQL or SQLite URL. Without one, the store is a SQLite file in the data folder."""
