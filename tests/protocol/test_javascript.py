"""LangGraph's JavaScript SDK in Node and in Chromium, and the run's own page."""

import json
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.gateway.rig import NODE_MODULES, node
from tests.protocol.rig import HERE, Chat, calling, client_of, saying
from tests.support.browser import faults_when_unfolded
from tests.support.waiting import wait_for


def beside_its_packages(name, folder):
    node()
    (folder / "node_modules").symlink_to(NODE_MODULES)
    return shutil.copy(HERE / name, folder)


def test_the_javascript_sdk(served, ledger, tmp_path):
    given = json.dumps({"site": served.url, "tokens": served.tokens, "folder": str(tmp_path)})
    script = beside_its_packages("with_js_sdk.mjs", tmp_path)

    done = subprocess.run([node(), script, given], capture_output=True, text=True, timeout=90)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "reconnected": ["One two", " three"],
        "question": ["Which city?", "Booked Oslo"],
        "refused": 403,
        "approval": ["Waiting for a supervisor to review refund.", "Result: Refunded 240"],
        "found": True,
        "wrongAddress": 404,
    }
    assert ledger.lines() == [{"amount": 240}]


@pytest.fixture(scope="module")
def front_end(embedded, tmp_path_factory):
    """On an origin of its own."""
    folder, origin = tmp_path_factory.mktemp("front-end"), embedded.env["HITL_CORS_ORIGINS"]
    source = beside_its_packages("chat_page.jsx", folder)
    esbuild = [node(), NODE_MODULES / "esbuild" / "bin" / "esbuild"]
    subprocess.run(
        [*esbuild, source, "--bundle", "--jsx=automatic", f"--outdir={folder}"], check=True
    )
    (folder / "index.html").write_text('<div id="root"></div><script src="chat_page.js"></script>')
    files = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", urlsplit(origin).port), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield origin
        server.shutdown()


@pytest.fixture
def chat_with(embedded, front_end, chromium):
    with chromium.new_context() as context:
        page = context.new_page()

        def open_chat(agent):
            given = {"apiUrl": f"{embedded.url}/langgraph", "apiKey": embedded.tokens["app"]}
            page.goto(f"{front_end}/?{urlencode(given | {'assistantId': agent})}")
            return page

        yield open_chat


def send(page, text):
    page.get_by_role("textbox").fill(text)
    page.get_by_role("button", name="Send").click()


def test_use_stream_shows_tokens_survives_a_reload_and_makes_a_reply_again(chat_with, tmp_path):
    page = chat_with("chat")
    send(page, f"say One two @{tmp_path}/go three")
    expect(page.locator(".ai")).to_have_text(["One two"])

    page.reload()
    expect(page.locator(".ai")).to_have_text(["One two"])
    (tmp_path / "go").touch()
    expect(page.locator(".ai")).to_have_text(["One two three"])

    for word in ("Four", "Five", "Six"):
        send(page, f"say {word}")
        expect(page.locator(".ai").last).to_have_text(word)
    first = page.locator(".ai").last.get_attribute("id")
    page.get_by_role("button", name="Again").click()
    expect(page.locator(f"[id='{first}']")).to_have_count(0)
    expect(page.get_by_role("textbox")).to_be_enabled()
    expect(page.locator(".ai")).to_have_text(["One two three", "Four", "Five", "Six"])
    expect(page.locator("#error")).to_be_empty()


def test_use_stream_answers_a_question_and_waits_for_a_supervisor(embedded, chat_with, ledger):
    page = chat_with("support")
    send(page, "call ask_size {}")
    expect(page.locator("#asked")).to_have_text("Which size?")
    send(page, "L")
    expect(page.locator(".ai").last).to_have_text("Result: L")

    send(page, calling("refund", ledger.args(amount=240))["messages"][0]["content"])
    (review,) = wait_for(lambda: embedded.get("/reviews", status="open").json()["items"])
    expect(page.locator("#asked")).to_have_text("Waiting for a supervisor to review refund.")
    embedded.decide(review)

    expect(page.locator(".ai").last).to_have_text("Result: Refunded 240")
    expect(page.locator("#asked")).to_be_empty()
    expect(page.locator("#error")).to_be_empty()

    send(page, calling("refund", ledger.args(amount=250))["messages"][0]["content"])
    expect(page.locator("#asked")).to_contain_text("Waiting for a supervisor")
    (review,) = embedded.get("/reviews", status="open").json()["items"]
    embedded.post(f"/runs/{review['run']}/cancel")
    expect(page.locator("#error")).to_have_text("reviewer cancelled the run.")
    send(page, "say Hello")
    expect(page.locator(".ai").last).to_have_text("Hello")


@pytest.mark.parametrize("started", ["by a client", "by the API", "on a page"])
def test_a_runs_own_page_shows_the_reply_as_it_is_written(embedded, visit, tmp_path, started):
    text = f"say <b>One</b> 4111 1111 @{tmp_path}/a 1111 1111 two @{tmp_path}/b three"
    page = visit(embedded)
    if started == "by a client":
        chat = Chat(client_of(embedded), "chat")
        page.goto(
            f"/runs/{chat.client.runs.create(chat.id, 'chat', input=saying(text))['run_id']}/"
        )
    elif started == "by the API":
        page.goto(f"/runs/{embedded.start_run('self_streaming', saying(text))}/")
    else:
        run = embedded.start_run("chat", saying("say Hello"))
        page.goto(f"/runs/{run}/")
        page.get_by_label("Follow-up message").fill(text)
        page.get_by_role("button", name="Send").click()
    writing = page.locator("#writing .text")

    expect(writing).to_have_text("<b>One</b>")
    (tmp_path / "a").touch()
    expect(writing).to_have_text(re.compile("^<b>One</b> •+.?1111 two$"))
    assert faults_when_unfolded(page) == []
    (tmp_path / "b").touch()
    expect(page.locator("#run-status")).to_have_text("Completed")
    expect(writing).to_have_count(0)


@pytest.mark.parametrize("order", [1, -1])
def test_use_stream_waits_for_two_reviews_in_either_order(embedded, chat_with, ledger, order):
    page, calls = chat_with("support"), (ledger.args(amount=amount) for amount in (240, 250))
    send(page, calling("refund", *calls)["messages"][0]["content"])
    expect(page.locator("#asked")).to_contain_text("Waiting for a supervisor")

    for review in embedded.get("/reviews", status="open").json()["items"][::order]:
        embedded.decide(review)

    expect(page.locator(".ai").last).to_contain_text("Refunded 250")
    expect(page.locator("#asked")).to_be_empty()
