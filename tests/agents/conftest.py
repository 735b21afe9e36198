import pytest

from agents.storage.threads import open_store_database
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

    with open_store_database() as database:
        empty()
        yield database
        empty()
