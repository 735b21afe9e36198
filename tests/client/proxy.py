"""Stands between a client and the site, and loses or replaces replies."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

LOST = object()


class Proxy:
    """`meddle(step, forward)` gives a response, or LOST. `forward()` asks the site."""

    def __init__(self, site_url, meddle):
        self.steps = steps = []
        self.http = http = httpx.Client(base_url=site_url, trust_env=False, timeout=60)

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                last = self.path.split("?")[0].rsplit("/", 1)[1]
                step = "poll" if self.command == "GET" else last.replace("actions", "submit")
                steps.append(step)
                sent = {"content": body, "headers": dict(self.headers)}
                reply = meddle(step, lambda: http.request(self.command, self.path, **sent))
                if reply is not LOST:
                    with suppress(OSError):
                        self.send_response(reply.status_code)
                        for name in {"location", "retry-after"} & reply.headers.keys():
                            self.send_header(name, reply.headers[name])
                        self.end_headers()
                        self.wfile.write(reply.content)

            do_GET = do_POST = handle_any  # noqa: N815

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        self.http.close()
