import pytest

from agents.storage.databases import store_database
from tests.agents.kit import Bank


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def store_tables(desk):
    """Django does not empty these between tests."""

    def empty():
        with database.session() as session:
            session.execute("DROP TABLE IF EXISTS store")
            for table in ("items", "places", "pooled_agents"):
                session.execute(f"DELETE FROM hitl_store_{table}")

    database = store_database()
    empty()
    yield database
    empty()
