"""A stream outlives the processes that carry it."""

import signal

import pytest

from tests.protocol.rig import PROJECT, Chat, calling, client_of, said, saying, text_in
from tests.protocol.test_chat import until_said
from tests.support.processes import signal_all
from tests.support.site import Site


@pytest.fixture
def site(postgres, tmp_path):
    with Site(tmp_path, postgres, HITL_AGENTS=PROJECT / "langgraph.json") as site:
        yield site.start()


def test_the_sdk_reconnects_by_itself_when_the_web_server_restarts(site, ledger, tmp_path):
    app = client_of(site)
    paused, chat = Chat(app, "support"), Chat(app, "chat")
    paused.wait(calling("refund", ledger.args(amount=240)))
    joined = app.runs.join_stream(paused.id, paused.run)
    stream = chat.stream(saying(f"say One two @{tmp_path}/go three"))
    next(joined)
    until_said(stream, "One two")

    site.server.send_signal(signal.SIGTERM)
    site.server.wait()
    (tmp_path / "go").touch()
    site.start(workers=0).decide(site.wait_for_review(paused.run))

    assert text_in(stream) == " three"
    assert said([p for p in joined if p.event == "values"][-1].data)[-1] == "Result: Refunded 240"
    assert "ERROR" not in site.log.read_text()


def test_a_stream_goes_on_with_the_worker_that_takes_over(site, tmp_path):
    stream = Chat(client_of(site), "chat").stream(saying(f"say One @{tmp_path}/go two"))
    until_said(stream, "One")

    signal_all(site.processes[-1].pid, signal.SIGKILL)
    (tmp_path / "go").touch()
    site.start_worker()

    assert said([part for part in stream if part.event == "values"][-1].data)[1:] == ["One two"]
