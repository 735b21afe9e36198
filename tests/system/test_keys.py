import pytest
from django.core.exceptions import ImproperlyConfigured

from hitl_site import environment, keys
from tests.support.site import KEY
from tests.support.work import PROJECT, call
from tests.system.backups import data_of, everything_on_disk, shut_down

NEW = "f" * 64


def stored(site):
    site.log.write_text("")
    return [line for line in everything_on_disk(site).split("\n") if "restrict" not in line]


def test_a_wrong_or_missing_key_starts_nothing_and_a_new_one_takes_over(site):
    site.env["HITL_AGENTS"] = str(PROJECT)
    site.start()
    review = site.wait_for_review(
        site.start_run("caller", call("log_in", account="a", password="hunter2"))
    )
    site.wait_for_run(review["run"], "waiting")
    shut_down(site)
    old, file = site.env.pop("HITL_ENCRYPTION_KEY", ""), data_of(site) / "encryption_key"
    if not site.postgres:
        old = file.read_text()
        assert file.stat().st_mode & 0o777 == 0o600
        file.unlink()
    before = stored(site)

    for key, command in (("", "serve"), (NEW, "worker"), (NEW, "migrate"), (NEW, "rekey")):
        site.env["HITL_ENCRYPTION_KEY"] = key
        refused = site.hitl(command, check=False)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
        assert "HITL_ENCRYPTION_KEY" in refused.stderr
    assert stored(site) == before

    site.env["HITL_ENCRYPTION_KEY"] = f" {NEW.upper()} , {old} "
    site.hitl("rekey")
    assert "Encrypted 0 values" in site.hitl("rekey").stdout
    site.env["HITL_ENCRYPTION_KEY"] = old
    assert site.hitl("migrate", check=False).returncode == 1
    site.env["HITL_ENCRYPTION_KEY"] = NEW
    site.start().decide(review).raise_for_status()
    assert "of 7 characters" in site.wait_for_run(review["run"], "completed")["state"]["result"]


@pytest.mark.parametrize("key", ["secret", KEY[1:], f"{KEY},short", ","])
def test_a_key_that_is_no_key_is_refused_without_being_printed(key, monkeypatch):
    monkeypatch.setenv("HITL_ENCRYPTION_KEY", key)

    with pytest.raises(ImproperlyConfigured, match="64 hexadecimal digits") as refusal:
        environment.encryption_keys(None)

    assert KEY[1:] not in str(refusal.value)


def test_a_process_takes_the_key_that_another_generated_after_its_start(db, settings):
    generated, settings.HITL_ENCRYPTION_KEYS = settings.HITL_ENCRYPTION_KEYS, []

    keys.check_keys()

    assert generated == settings.HITL_ENCRYPTION_KEYS != []
