"""Alembic migrations for both databases. Files in versions/ are named `<revision>_<subject>.py`, from 0001 on."""

from functools import cache
from pathlib import Path
from threading import Lock

from sqlalchemy import Connection, column, inspect, select, table

from groundwatch.errors import SettingsError

VERSION_TABLE = "groundwatch_version"
"""Not Alembic's default, which another program in the same database may use."""

_FOLDER = Path(__file__).parent
_ALEMBIC_GLOBALS = Lock()


def is_current(connection: Connection) -> bool:
    """Raises `SettingsError` for a store from a newer release. Alembic is slow to import, so it is not asked."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.scalar(select(table(VERSION_TABLE, column("version_num"))))
    known = _revisions()
    if found is not None and found not in known:
        raise SettingsError(
            f"The store was written by a newer groundwatch: its schema is {found}, and this release knows up to "
            f"{known[-1]}. Upgrade groundwatch, or give it another store."
        )
    return found == known[-1]


def upgrade(connection: Connection) -> None:
    """Within the caller's exclusive transaction, so that it happens once, and wholly or not at all."""
    from alembic import command
    from alembic.config import Config

    if is_current(connection):
        return
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    with _ALEMBIC_GLOBALS:
        command.upgrade(config, "head")


@cache
def _revisions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))
