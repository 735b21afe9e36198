import pytest
from django.db import connection
from psycopg.pq import Conninfo

from hitl_site.backends.postgres.base import DatabaseWrapper

VARIABLES = {option.envvar.decode() for option in Conninfo.get_defaults() if option.envvar}


@pytest.fixture
def user_connected_as(postgres):
    address = {"NAME": "postgres", "USER": "postgres", "HOST": "127.0.0.1", "PORT": postgres.port}
    ours = DatabaseWrapper(
        connection.settings_dict | address | {"OPTIONS": {"connect_timeout": 10}}
    )

    def connect():
        with ours.get_new_connection(ours.get_connection_params()) as opened:
            return opened.info.user

    return connect


def test_no_variable_of_libpq_that_is_set_later_counts(user_connected_as, monkeypatch):
    for name in VARIABLES - {"PGSERVICE"}:
        monkeypatch.setenv(name, "nonsense")

    assert user_connected_as() == "postgres"


def test_nor_does_a_service_that_is_named_later(user_connected_as, monkeypatch, tmp_path):
    (tmp_path / "services").write_text("[theirs]\nsslmode=verify-full\noptions=-c nonsense\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    monkeypatch.setenv("PGSERVICE", "theirs")

    assert user_connected_as() == "postgres"
