import threading

from approvals.core.repeating import repeat


def test_a_loop_outlives_an_error(caplog):
    stopping, rounds = threading.Event(), iter([lambda: 1 / 0, lambda: stopping.set() or 0])

    repeat(lambda: next(rounds)(), stopping, retry_seconds=0)

    assert (list(rounds), "ZeroDivisionError" in caplog.text) == ([], True)
