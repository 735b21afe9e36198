"""Stands between the site and another server, as a network does."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.servers import free_port


class Relay:
    """`on_run(forward)` handles each request that starts a run. It returns a reply or a status."""

    def __init__(self, target):
        self.port, self.server, self.keys = free_port(), None, set()
        self.url, self.http = f"http://127.0.0.1:{self.port}", target.http
        self.on_run = lambda forward: forward()

    def open(self):
        self.server = _Server(("127.0.0.1", self.port), _Handler)
        self.server.relay = self
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size, block_on_close = 128, False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        relay = self.server.relay
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        relay.keys.add(self.headers["x-api-key"])

        def forward():
            headers = {"Content-Type": "application/json"}
            return relay.http.request(self.command, self.path, content=body, headers=headers)

        starts_run = self.command == "POST" and self.path.endswith("/runs")
        reply = relay.on_run(forward) if starts_run else forward()
        reply = httpx.Response(reply) if isinstance(reply, int) else reply
        with suppress(OSError):  # its caller may have been killed
            self.send_response(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
