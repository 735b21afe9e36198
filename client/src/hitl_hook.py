"""The `hitl-hook` command.

Claude Code runs the tool when a hook crashes or times out, so every failure here must become exit
status 2. This module is outside the package so that a failure to import the package does too.
"""

import argparse
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

BLOCK = 2
DEFAULT_TIMEOUT = 500  # Claude Code stops waiting at 600 seconds
GRACE_SECONDS = 20
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGBREAK")


def main() -> NoReturn:
    try:
        _on_signals(_stop)
        _respond(_options())
    except SystemExit as stop:  # from argparse, which has said why
        sys.exit(BLOCK if stop.code else 0)
    except BaseException as error:
        _block(str(error) or type(error).__name__)
    os._exit(0)  # without waiting for a withdrawal that is still being retried


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hitl-hook",
        description="A PreToolUse hook for Claude Code, which puts each tool call to HITL Review. "
        "It reads the site's address from HITL_URL, and an API token from HITL_TOKEN.",
    )
    agent = os.environ.get("HITL_AGENT", "").strip() or "claude-code"
    parser.add_argument("--agent", default=agent, help="its name in the policy (%(default)s)")
    parser.add_argument("--on-behalf-of", metavar="PERSON", help="whom the agent works for")
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="keep it 30 or more under the hook's timeout in Claude Code (%(default)s)",
    )
    options = parser.parse_args()
    if not 0 < options.timeout <= 1_000_000:
        parser.error("--timeout takes a number of seconds, above 0 and up to 1,000,000")
    return options


def _respond(options: argparse.Namespace) -> None:
    # For whatever else may hang, such as a standard input that is never closed.
    limit = threading.Timer(options.timeout + GRACE_SECONDS, _block, ["It ran out of time."])
    limit.daemon = True
    limit.start()

    from hitl_client import Client
    from hitl_client.claude_code import respond

    client = Client(agent=options.agent, timeout=options.timeout)
    with client.context(on_behalf_of=options.on_behalf_of):
        output = respond(client, sys.stdin.buffer.read())
    sys.stdout.write(json.dumps(output) + "\n")
    sys.stdout.flush()


def _on_signals(handler: "signal._HANDLER") -> None:
    for name in SIGNALS:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)


def _stop(number: int, frame: object) -> NoReturn:
    _on_signals(signal.SIG_IGN)  # a second one must not interrupt the blocking
    raise KeyboardInterrupt(f"It was stopped by {signal.Signals(number).name}.")


def _block(cause: str) -> NoReturn:
    with suppress(BaseException):
        print(f"hitl-hook blocked this call, with no verdict. {cause}", file=sys.stderr, flush=True)
    os._exit(BLOCK)
