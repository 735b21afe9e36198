import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from agents.workflows import llm

HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}


@pytest.fixture
def provider(monkeypatch):
    """Stands in for OpenAI on a loopback port, and collects the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            choice = {"index": 0, "message": {"role": "assistant", "content": "Hi."}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice], "usage": USAGE}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("OPENAI_API_BASE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OPENAI_API_KEY", "only-for-tests")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield requests
        server.shutdown()


def test_a_run_that_nobody_watches_needs_a_model():
    with pytest.raises(llm.ModelUnavailable, match="set HITL_MODEL"):
        llm.call(HELLO)


def test_the_examples_offline_model_says_what_it_is(settings):
    settings.HITL_EXAMPLES = True
    assert llm.call(HELLO) == {"content": "[offline model] Hello", "usage": dict.fromkeys(USAGE, 0)}


def test_hitl_model_is_the_default_and_a_named_model_wins(provider, monkeypatch):
    monkeypatch.setenv("HITL_MODEL", " openai:usual ")

    assert llm.call(HELLO) == {"content": "Hi.", "usage": USAGE}
    llm.call(HELLO, model="openai:named", temperature=0)

    assert [(sent["model"], sent.get("temperature")) for sent in provider] == [
        ("usual", None),
        ("named", 0),
    ]
    assert provider[0]["messages"] == HELLO


@pytest.mark.parametrize(
    ("model", "named"),
    [
        ("openai:gpt-4.1", "OPENAI_API_KEY"),
        ("together:any", "langchain-together"),
        ("mystery", "provider"),
    ],
)
def test_a_missing_key_or_provider_is_named(provider, monkeypatch, model, named):
    monkeypatch.delenv("OPENAI_API_KEY")

    with pytest.raises(llm.ModelUnavailable, match=f"(?s)The model {model} cannot .*{named}"):
        llm.call(HELLO, model=model)


@pytest.mark.parametrize("messages", [[], "Hello", [{"content": "Hello"}]])
def test_messages_of_another_shape_are_explained(messages):
    with pytest.raises(ValueError, match="takes messages such as"):
        llm.call(messages)
