"""A stand-in for Slack, from its documented Web API, Block Kit limits and interaction payloads."""

import hashlib
import hmac
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from queue import Queue
from urllib.parse import urlencode
from uuid import uuid4

from websockets.sync.server import serve

from tests.support.waiting import PATIENCE_SECONDS

BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-1-stand-in", "xapp-1-stand-in", "0123456789abcdef"
TEAM, CHANNEL = "T0000000001", "C0000000001"
_LONGEST = {"action_id": 255, "value": 2_000, "private_metadata": 3_000}


def _parts(block):
    if isinstance(block, dict):
        yield block
    if isinstance(block, dict | list):
        for inner in block.values() if isinstance(block, dict) else block:
            yield from _parts(inner)


def text_in(blocks):
    return " ".join(p["text"] for p in _parts(blocks) if isinstance(p.get("text"), str))


def _is_valid(content):
    parts = list(_parts([content.get("blocks", [])]))
    buttons = [part for part in parts if part.get("type") == "button"]
    return (
        len(content.get("blocks", ())) <= 50
        and all(part["text"] for part in parts if "text" in part)
        and all(len(p[key]) <= n for p in parts for key, n in _LONGEST.items() if key in p)
        and all(len(button["text"]["text"]) <= 75 for button in buttons)
        and len({button["action_id"] for button in buttons}) == len(buttons) <= 25
        and all(len(content[key]["text"]) <= 24 for key in ("title", "submit") if key in content)
    )


@dataclass
class Message:
    channel: str
    ts: str
    content: dict

    @property
    def text(self):
        return text_in(self.content.get("blocks")) or self.content["text"]

    @property
    def buttons(self):
        found = (p for p in _parts(self.content.get("blocks")) if p.get("type") == "button")
        return {button["text"]["text"]: button for button in found}


class Slack(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.numbers = f"http://127.0.0.1:{self.server_port}/api/", count(1)
        self.messages, self.whispers, self.forms = [], Queue(), Queue()
        self.channels, self.is_limiting = {CHANNEL}, False
        self.sockets, self.acknowledgements = [], Queue()
        self.socket_server = serve(self._keep, "127.0.0.1", 0)
        threading.Thread(target=self.socket_server.serve_forever, daemon=True).start()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.socket_server.shutdown()
        self.shutdown()
        super().server_close()

    def answer(self, method, token, body):
        if token != (APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN):
            return {"error": "invalid_auth"}
        if "channel" in body and body["channel"] not in self.channels:
            return {"error": "not_in_channel"}
        if not _is_valid(body.get("view", body)):
            return {"error": "invalid_blocks"}
        return self._carry_out(method, body)

    def _carry_out(self, method, body):
        match method:
            case "auth.test":
                return {"team": "Stand-in", "team_id": TEAM, "user_id": "U0BOT", "bot_id": "B0"}
            case "apps.connections.open":
                return {"url": f"ws://127.0.0.1:{self.socket_server.socket.getsockname()[1]}/link"}
            case "chat.postMessage":
                self.messages.append(Message(body["channel"], f"1.{next(self.numbers):06}", body))
                return {"channel": body["channel"], "ts": self.messages[-1].ts}
            case "chat.update":
                found = [message for message in self.messages if message.ts == body["ts"]]
                for message in found:
                    message.content = body
                return {} if found else {"error": "message_not_found"}
            case "chat.postEphemeral":
                self.whispers.put(text_in(body["blocks"]))
            case "views.open":
                self.forms.put(body["view"])
        return {}

    def next_whisper(self):
        return self.whispers.get(timeout=PATIENCE_SECONDS)

    def next_form(self):
        return self.forms.get(timeout=PATIENCE_SECONDS)

    def _keep(self, socket):
        socket.send(json.dumps({"type": "hello", "num_connections": 1}))
        self.sockets.append(socket)
        for text in socket:
            self.acknowledgements.put(json.loads(text))

    def send_by_socket(self, payload):
        kind = "slash_commands" if "command" in payload else "interactive"
        envelope = {"type": kind, "envelope_id": str(uuid4()), "payload": payload}
        self.sockets[-1].send(json.dumps(envelope | {"accepts_response_payload": True}))
        reply = self.acknowledgements.get(timeout=PATIENCE_SECONDS)
        assert reply["envelope_id"] == envelope["envelope_id"]
        return reply.get("payload")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.server.is_limiting:
            status, reply = 429, {"error": "ratelimited"}
        else:
            method = self.path.removeprefix("/api/")
            status, reply = 200, self.server.answer(method, token, json.loads(raw or "{}"))
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        if status == 429:
            self.send_header("Retry-After", "30")
        self.end_headers()
        self.wfile.write(json.dumps({"ok": "error" not in reply} | reply).encode())

    def log_message(self, *_):
        pass


def _from(member, team=TEAM):
    user = {"id": member, "username": member.lower(), "team_id": team}
    return {"user": user, "team": {"id": team}, "api_app_id": "A0", "trigger_id": str(uuid4())}


def press(member, message, label, seconds_ago=0, **more):
    action = message.buttons[label] | {"block_id": "b", "action_ts": f"{time.time() - seconds_ago}"}
    container = {"type": "message", "message_ts": message.ts, "channel_id": message.channel}
    about = {"container": container, "channel": {"id": message.channel}, "actions": [action]}
    return {"type": "block_actions"} | _from(member, **more) | about


def submission(member, form, typed=None):
    boxes = [block for block in form["blocks"] if block["type"] == "input"]
    value = {"type": "plain_text_input", "value": typed}
    values = {box["block_id"]: {box["element"]["action_id"]: value} for box in boxes}
    view = form | {"id": "V1", "team_id": TEAM, "state": {"values": values}}
    return {"type": "view_submission", "view": view} | _from(member)


def command(member, text):
    who = {"team_id": TEAM, "user_id": member, "user_name": member.lower(), "channel_id": CHANNEL}
    return {"command": "/hitl", "text": text, "trigger_id": str(uuid4())} | who


def signed(payload, secret=SIGNING_SECRET, seconds_ago=0):
    """The body and the headers of Slack's request."""
    body = urlencode(payload if "command" in payload else {"payload": json.dumps(payload)})
    at = str(int(time.time()) - seconds_ago)
    signature = hmac.new(secret.encode(), f"v0:{at}:{body}".encode(), hashlib.sha256).hexdigest()
    return body, {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": f"v0={signature}"}
