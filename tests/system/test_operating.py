import os
import signal
import time
from contextlib import closing
from http.client import HTTPConnection

from tests.support.processes import children_of, runners_of
from tests.support.receivers import Receiver
from tests.support.site import Site
from tests.support.waiting import wait_for
from tests.system.conftest import PROJECT

PUBLIC = "review.example.com"

READER = """
import os
from langgraph.graph import StateGraph
from hitl_site.sdk import ask

def read(state):
    return ask("Go on?") and {name: os.environ[name] for name in state["names"]}

graph = StateGraph(dict).add_node(read).set_entry_point("read").compile()
"""


def has_gauge(site, line):
    return line in site.get(f"{site.url}/metrics").text.splitlines()


def test_behind_a_tls_proxy_only_what_came_unencrypted_is_redirected(site):
    site.env["HITL_BASE_URL"] = f"https://{PUBLIC}"
    site.start(workers=0)

    def get(path, host=PUBLIC, proto=None):
        headers = {"Host": host} | ({"X-Forwarded-Proto": proto} if proto else {})
        return site.http.get(f"{site.url}{path}", headers=headers)

    for reply in (get("/login/", proto="https"), get("/login/"), get("/login/", "127.0.0.1")):
        assert reply.status_code == 200
        assert "Secure" in reply.headers["Set-Cookie"]
        assert "max-age" in reply.headers["Strict-Transport-Security"]
    assert get("/login/", proto="http").headers["Location"] == f"https://{PUBLIC}/login/"
    for probe in ("/healthz", "/readyz"):
        assert get(probe, "10.0.0.7", proto="http").status_code == 200


def test_the_web_stays_ready_without_redis_and_sees_its_worker_come_and_go(postgres, tmp_path):
    with Site(tmp_path, postgres).start(workers=0) as site:
        assert has_gauge(site, "hitl_workers 0.0")
        worker = site.start_worker()
        wait_for(lambda: not has_gauge(site, "hitl_sweep_age_seconds +Inf"), "a sweep")
        assert has_gauge(site, "hitl_workers 1.0")

        worker.terminate()
        assert worker.wait() == 0
        assert has_gauge(site, "hitl_workers 0.0")

        site.redis.stop()
        assert site.http.get(f"{site.url}/readyz").status_code == 200
        assert "Warning" not in site.log.read_text()


def test_on_ctrl_c_the_embedded_server_lets_a_tool_finish_and_exits_quietly(tmp_path, ledger):
    with Site(tmp_path, HITL_AGENTS=PROJECT).start() as site:
        ledger.hold.touch()
        site.decide(site.wait_for_review(site.start_run("payer", ledger.input(100))))
        wait_for(ledger.lines, "the tool to start")

        site.server.send_signal(signal.SIGINT)
        wait_for(lambda: "Finishing the runs" in site.log.read_text(), "the notice")
        ledger.hold.unlink()

        assert site.server.wait() == 0
        assert site.log.read_text().splitlines()[-1].endswith("Ctrl-C to stop at once.")
        assert '"run.completed"' in site.hitl("audit", "export").stdout


def test_an_agents_variables_and_gunicorn_file_do_not_reach_the_product(tmp_path, postgres):
    variables = {
        "PGSSLMODE": "verify-full",
        "PGOPTIONS": "-c nonsense",
        "CELERY_BROKER_URL": "x://",
    }
    (tmp_path / ".env").write_text(
        "".join(f'{name}="{value}"\n' for name, value in variables.items())
    )
    (tmp_path / "gunicorn.conf.py").write_text("raise SystemExit('Their own')")
    (tmp_path / "langgraph.json").write_text(
        '{"graphs": {"reader": "./reader.py:graph"}, "env": ".env"}'
    )
    (tmp_path / "reader.py").write_text(READER)

    with Site(tmp_path, postgres) as site:
        review = site.start().wait_for_review(site.start_run("reader", {"names": [*variables]}))
        site.decide(review, "answer", answer="Yes")

        assert site.wait_for_run(review["run"], "completed")["state"] == variables


def test_an_agents_proxy_does_not_carry_the_embedded_servers_webhooks(tmp_path):
    with Receiver() as hook, Receiver() as proxy, Site(tmp_path) as site:
        (tmp_path / ".env").write_text(f"http_proxy={proxy.url}")
        (tmp_path / "langgraph.json").write_text(
            '{"graphs": {"reader": "./reader.py:graph"}, "env": ".env"}'
        )
        (tmp_path / "reader.py").write_text(READER)
        site.env = {name: value for name, value in site.env.items() if "proxy" not in name.lower()}
        site.start().shell(
            "from approvals.integrations.destinations import add\n"
            f"add('webhook', 'test', name='hook', url={hook.url!r}, topics=['review.opened'])"
        )

        site.start_run("reader", {"names": ["http_proxy"]})

        wait_for(lambda: hook.requests or proxy.requests, "the webhook")
        assert proxy.requests == []


def test_an_agents_exit_handlers_run_when_its_worker_stops(site):
    (site.folder / "langgraph.json").write_text('{"graphs": {"reader": "./reader.py:graph"}}')
    (site.folder / "reader.py").write_text(
        f"{READER}\nimport atexit\natexit.register(print, 'Flushed')"
    )
    site.start().wait_for_review(site.start_run("reader", {"names": []}))

    site.processes[-1].terminate()

    assert (site.processes[-1].wait(), "Flushed" in site.log.read_text()) == (0, True)


def test_a_worker_that_cannot_go_on_exits_with_an_error(site):
    worker = site.start().processes[-1]
    runners = wait_for(lambda: runners_of(worker), "its runners")

    for pid in (*children_of(worker.pid), *runners):
        os.kill(pid, signal.SIGKILL)

    assert worker.wait(timeout=60) == 1


def test_a_fatal_error_of_celerys_is_an_error_status(postgres, tmp_path):
    with Site(tmp_path, postgres) as site:
        site.env["REDIS_URL"] += "?no_such_option=1"

        assert site.hitl("worker", check=False).returncode == 1


def test_a_connection_stays_open_for_longer_than_pages_wait_between_polls(postgres, tmp_path):
    with (
        Site(tmp_path, postgres).start(workers=0) as site,
        closing(HTTPConnection("127.0.0.1", site.port)) as tab,
    ):
        for pause in (6, 0):  # the slowest poll is every 5 seconds
            tab.request("GET", "/healthz")
            assert tab.getresponse().read() == b'{"status": "ok"}'
            time.sleep(pause)
