import subprocess
import sys

WORKER = """
import os, sys
from hitl_site.worker.jobs import start_child
os.environ["DATABASE_URL"] = "postgres:///the_agents_own"  # as loading its .env does
sys.exit(start_child("backtest").wait())
"""


def test_an_agents_variables_do_not_become_the_settings_of_a_backtest(tmp_path):
    env = {"DJANGO_SETTINGS_MODULE": "hitl_site.settings"}

    subprocess.run([sys.executable, "-c", WORKER], cwd=tmp_path, env=env, capture_output=True)

    assert (tmp_path / ".hitl" / "hitl.sqlite3").exists()  # the child chose the embedded database
