import pytest

from groundwatch_consumers.store.database import open_store
from groundwatch_consumers.store.options import StoreOptions


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """An empty database. Every test that takes it is part of the contract of both."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.sqlite"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(url, tmp_path):
    with open_store(StoreOptions(url=url), tmp_path) as opened:
        yield opened
