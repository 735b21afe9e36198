import resource
from contextlib import suppress

OPEN_FILES = 65_536


def allow_many_sockets() -> None:
    """Each caller and each run has some, and a process usually starts with a limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a lower limit than it states
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
