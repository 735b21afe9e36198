"""Measure the product in production mode. docs/benchmarks.md explains each measure."""

import argparse
import os
import platform
from contextlib import closing

import pytest

from tests.benchmarks import callers, costs, crowds, cycles, size, streams
from tests.support.servers import Postgres, require_program

MEASURES = {
    "latency": cycles.latency,
    "tokens": cycles.tokens,
    "throughput": cycles.throughput,
    "call": costs.call,
    "writes": costs.writes,
    "parked": costs.parked,
    "storage": costs.storage,
    "crowd": crowds.crowd,
    "backlog": crowds.backlog,
    "waiting": callers.waiting,
    "gateway": callers.gateway,
    "streams": streams.streams,
    "replays": costs.replays,
    "sealing": costs.sealing,
    "arguments": size.arguments,
    "backtest": size.backtest,
    "pages": size.pages,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"Default: all of {', '.join(MEASURES)}.")
    names = parser.parse_args().measures or list(MEASURES)
    if unknown := [name for name in names if name not in MEASURES]:
        parser.error(f"There is no measure {unknown[0]!r}. Choose from {', '.join(MEASURES)}.")
    try:
        require_program("redis-server", "redis-server")
        server = Postgres("fsync=on", "shared_preload_libraries=pg_stat_statements")
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        parser.exit(1, f"{missing}\n")
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    with closing(server) as postgres:
        for name in names:
            print(f"\n{name}: {MEASURES[name].__doc__}", flush=True)
            MEASURES[name](postgres)


if __name__ == "__main__":
    main()
