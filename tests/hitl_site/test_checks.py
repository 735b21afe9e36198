import psycopg
import pytest
from django.core.checks import run_checks

from tests.support.servers import Redis, free_port
from tests.support.site import Site


def ours(**options):
    found = run_checks(include_deployment_checks=True, **options)
    return {message.id: message.hint for message in found if message.id.startswith("hitl.")}


@pytest.fixture
def sound(settings, tmp_path):
    settings.HITL_BASE_URL, settings.HITL_DATA_DIR = "https://review.example.com", tmp_path
    assert ours() == {}
    return settings


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("HITL_BASE_URL", "", "set HITL_BASE_URL, as in https://review.example.com"),
        ("HITL_BASE_URL", "http://review.example.com", "Put a TLS proxy in front"),
        ("SECRET_KEY", "short", "Set HITL_SECRET_KEY to 50 or more random characters"),
        ("HITL_EXAMPLES", True, "Unset HITL_EXAMPLES"),
    ],
)
def test_a_weak_setting_comes_with_what_to_change(sound, name, value, advice):
    setattr(sound, name, value)

    (hint,) = ours().values()
    assert advice in hint


def test_a_data_folder_that_others_can_open_is_named(sound, tmp_path):
    tmp_path.chmod(0o755)

    assert ours() == {"hitl.W004": f"Run `chmod 700 {tmp_path}`."}


def test_a_site_with_no_reviewer_and_no_worker_is_told_so(db, sound):
    assert ours(databases=["default"]) == {
        "hitl.W006": "Run `hitl adduser NAME --role admin`.",
        "hitl.W007": "Start `hitl serve`.",
    }


def test_production_passes_with_nothing_silenced_and_its_services_are_checked(postgres, tmp_path):
    proper = {"HITL_BASE_URL": "https://review.example.com", "HITL_SECRET_KEY": "0123456789" * 6}
    with Site(tmp_path, postgres, **proper) as site:
        assert "no issues (0 silenced)" in site.hitl("check", "--deploy").stdout

        with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
            connection.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
        site.env["DATABASE_URL"] = postgres.url("latin")
        site.redis.stop()
        said = site.hitl("check", "--deploy", "--database", "default", check=False).stderr
        assert "made with `createdb -E UTF8 -T template0`" in said
        assert "Run `hitl migrate`" in said
        assert "Start Redis, or correct REDIS_URL" in said

        site.env["DATABASE_URL"] = postgres.url("missing")
        said = site.hitl("check", "--deploy", "--database", "default", check=False).stderr
        assert "Start PostgreSQL, or correct DATABASE_URL" in said


def test_a_redis_cluster_is_refused_with_what_to_change(postgres, tmp_path):
    options = ("--cluster-enabled", "yes", "--cluster-port", free_port(), "--dir", tmp_path)
    with Site(tmp_path, postgres) as site:
        site.redis.stop()
        site.redis = cluster = Redis(*options)
        cluster.client.execute_command("ACL SETUSER limited on >password ~* +@all -info")
        limited = cluster.url.replace("//", "//limited:password@")

        for url in (cluster.url, cluster.url.removesuffix("0") + "1", limited):
            site.env["REDIS_URL"] = url
            done = site.hitl("check", "--deploy", "--database", "default", check=False)

            assert done.returncode == 1
            assert "Point REDIS_URL at a Redis with `cluster-enabled no`" in done.stderr
            assert "does not answer" not in done.stderr
