"""An HTTP server and an SMTP server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import MISSING

from tests.support.servers import free_port

HANG = "hang"


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Answers with `status`. On HANG it answers nothing until it is released."""

    def __init__(self, status=200, **headers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.headers, self.requests = status, headers, []
        self.released = threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/hook/s3cret-path"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.released.set()
        self.shutdown()
        super().server_close()

    def handle_error(self, request, client_address):
        """The sender may have given up on a request that hung."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = self.server.status
        self.server.requests.append(Received(self.path, dict(self.headers), body))
        if status == HANG:
            self.server.released.wait()
        self.send_response(200 if status == HANG else status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"ok")

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class MailServer:
    def __init__(self, **options):
        self.port, self.messages, self.reply = free_port(), [], "250 OK"
        self.reply_to_sender = self.reply_to_recipient = None
        self.controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="localhost", **options
        )

    def __enter__(self):
        self.controller.start()
        return self

    def __exit__(self, *_):
        self.controller.stop()

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        return self.reply_to_sender or MISSING

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        return self.reply_to_recipient or MISSING

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.reply.startswith("250"):
            content = envelope.content.replace(b"\r\n", b"\n")
            message = email.message_from_bytes(content, policy=email.policy.default)
            message.recipients = envelope.rcpt_tos
            self.messages.append(message)
        return self.reply

    def take(self):
        """What has arrived since the last call, by the name before the @."""
        taken, self.messages = self.messages, []
        by_name = {message.recipients[0].partition("@")[0]: message for message in taken}
        assert len(by_name) == len(taken), "Someone got two mails"
        return by_name
