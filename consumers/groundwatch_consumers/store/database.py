"""Opening the store, and its transactions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, exc

from groundwatch.errors import ServerUnavailable
from groundwatch_consumers.store import engines, migrations
from groundwatch_consumers.store.options import StoreOptions


class Store:
    """Safe to share among threads. Whatever goes wrong in the database is raised as `ServerUnavailable`."""

    def __init__(self, options: StoreOptions, data_folder: Path) -> None:
        url = engines.locate(options, data_folder)
        self.options = options
        self.place = engines.describe(url)
        self.engine = engines.connect(url)

    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment throughout, and holds up no writer."""
        return self._transaction("read")

    def write(self, *, exclusive: bool = False) -> AbstractContextManager[Connection]:
        """A transaction that commits unless it is left by an exception. If exclusive, no other writer runs."""
        return self._transaction("exclusive" if exclusive else "write")

    def check(self) -> None:
        """Raise, with the cause, unless the store answers and this release can use it."""
        with self.read() as connection:
            migrations.is_current(connection)

    def close(self) -> None:
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self, access: engines.Access) -> Iterator[Connection]:
        try:
            with self.engine.begin() as connection:
                engines.begin(connection, access)
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = engines.cause_of(getattr(error, "orig", None) or error)
            # Not chained: a traceback would show the driver's details, which may quote a row.
            raise ServerUnavailable(f"The store at {self.place} cannot be used: {cause}.") from None


def open_store(options: StoreOptions, data_folder: Path) -> Store:
    """Creates or upgrades the tables. Any number of processes may do so at once."""
    store = Store(options, data_folder)
    try:
        with store.read() as connection:
            current = migrations.is_current(connection)
        if not current:
            with store.write(exclusive=True) as connection:
                migrations.upgrade(connection)
    except BaseException:
        store.close()
        raise
    return store
