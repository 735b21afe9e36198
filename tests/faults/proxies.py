"""What may stand between the site and PostgreSQL."""

import os
import selectors
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.servers import free_port, require_program
from tests.support.waiting import wait_for


class PgBouncer:
    """In transaction mode. Each transaction gets the connection that has rested longest."""

    def __init__(self, postgres):
        program = require_program("pgbouncer", "pgbouncer", ["/usr/sbin"])
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="hitl-pgbouncer-")), free_port()
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 5\n"
            "server_round_robin = 1\n"
        )
        self.folder.chmod(0o755)
        self.process = subprocess.Popen(
            [program, "--quiet", "pgbouncer.ini"],
            cwd=self.folder,
            user="nobody" if os.geteuid() == 0 else None,
        )
        wait_for(self._answers, "PgBouncer to start")

    def _answers(self):
        with suppress(psycopg.OperationalError):
            psycopg.connect(f"postgres://postgres@127.0.0.1:{self.port}/postgres").close()
            return True

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)


class ImpatientProxy:
    """Drops a connection that has been idle. A silent one does not tell the client."""

    def __init__(self, postgres, seconds, *, is_silent):
        self.target, self.seconds, self.is_silent = postgres.port, seconds, is_silent
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.dropped = self.listener.getsockname()[1], []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with (
            socket.create_connection(("127.0.0.1", self.target)) as server,
            suppress(OSError),
            selectors.DefaultSelector() as ends,
        ):
            for one, other in ((client, server), (server, client)):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ends.register(one, selectors.EVENT_READ, other)
            while ready := ends.select(self.seconds):
                for end, _ in ready:
                    if not (data := end.fileobj.recv(65_536)):
                        raise ConnectionResetError
                    end.data.sendall(data)
            self.dropped.append(client)
            if self.is_silent:
                return
        client.close()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        for each in (self.listener, *self.dropped):
            each.close()
