import time

PATIENCE_SECONDS = 90  # only ever spent when a test is about to fail


def wait_for(check, what="the condition"):
    """Returns the first true value that `check` gives."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.03
    while not (found := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)  # asking takes processor time from what is waited for
    return found
