"""The `hitl` command as a process of its own, on a controlling terminal."""

import os
import select
import signal
import subprocess
from contextlib import suppress

from tests.support.waiting import wait_for


def _take_over(terminal):
    os.login_tty(terminal)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it as ignored


class Terminal:
    def __init__(self, site, *args):
        self.keyboard, terminal = os.openpty()
        os.set_blocking(self.keyboard, False)
        self.shown, self.seen = b"", 0
        self.process = subprocess.Popen(
            [site.program, *map(str, args)],
            env=site.env | {"TERM": "xterm"},
            cwd=site.folder,
            pass_fds=[terminal],
            preexec_fn=lambda: _take_over(terminal),
        )
        os.close(terminal)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        print(self.shown.decode())  # pytest shows it beside a failure

    def answer(self, prompt, keys):
        def arrived():
            has_ended = self.process.poll() is not None
            found = self._read().find(prompt.encode(), self.seen) + 1
            assert found or not has_ended, f"The command ended before {prompt!r}"
            return found

        self.seen = wait_for(arrived, repr(prompt))
        unsent = keys.encode()
        while unsent:
            self._read()  # or its echo would fill the terminal's buffer
            if select.select([], [self.keyboard], [], 0.05)[1]:
                unsent = unsent[os.write(self.keyboard, unsent[:512]) :]

    def exit_code(self):
        def ended():
            self._read()
            return self.process.poll() is not None

        wait_for(ended, "the command to end")
        self._read()
        return self.process.returncode

    def _read(self):
        with suppress(OSError):  # nothing more for now, or the terminal has closed
            while more := os.read(self.keyboard, 65_536):
                self.shown += more
        return self.shown
