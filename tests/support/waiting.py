import time

PATIENCE_SECONDS = 90  # only ever spent when a test is about to fail


def wait_for(check, what="the condition"):
    """Returns the first true value that `check` gives."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up waiting for {what}")
        time.sleep(0.05)
    return found
