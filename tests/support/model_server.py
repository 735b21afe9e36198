"""Stands in for a language model behind OpenAI's API, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG, TRICKLE = "hang", "trickle"


def saying(p_wrong, why="The order was never delivered."):
    return {"content": json.dumps({"p_wrong": p_wrong, "why": why})}


class ModelServer(ThreadingHTTPServer):
    """`reply` is a message, an HTTP status, HANG or TRICKLE, or a function of the request."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.reply, self.released = [], saying(0.9), threading.Event()
        self.input_tokens = 1_200
        address = f"http://127.0.0.1:{self.server_port}/v1"
        self.env = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), address)
        self.env |= {"OPENAI_API_KEY": "sk-only-for-tests", "no_proxy": "127.0.0.1"}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.released.set()
        self.shutdown()
        super().server_close()

    def handle_error(self, request, client_address):
        """The client may have given up on a request that hung."""

    @property
    def sent(self):
        """All the text of the latest request."""
        return "\n".join(message["content"] for message in self.requests[-1]["messages"])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        reply = server.reply(server.requests[-1]) if callable(server.reply) else server.reply
        if reply == HANG:
            server.released.wait()
            reply = saying(0)
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        while reply == TRICKLE and not server.released.wait(0.05):
            self.wfile.write(b" ")
        body = {"error": {"message": f"Bad key {self.headers['Authorization']}"}}
        if isinstance(reply, dict):
            message = {"role": "assistant", **reply}
            choice = {
                "index": 0,
                "finish_reason": message.pop("finish", "stop"),
                "message": message,
            }
            usage = {"prompt_tokens": server.input_tokens, "completion_tokens": 30}
            usage["total_tokens"] = sum(usage.values())
            body = {"id": "1", "object": "chat.completion", "choices": [choice], "usage": usage}
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
