"""Uvicorn, set up alike in both modes."""

import logging
from typing import Any

from uvicorn_worker import UvicornWorker

OPTIONS: dict[str, Any] = {
    "lifespan": "on",
    "ws": "none",
    "log_config": None,
    "access_log": False,
    "proxy_headers": False,  # the settings decide which to believe
    # Its default is as long as a page's wait between polls, which then met a closing connection.
    "timeout_keep_alive": 75,
    "timeout_graceful_shutdown": 10,
}


class Worker(UvicornWorker):
    """For gunicorn, which keeps production's web processes running."""

    CONFIG_KWARGS = OPTIONS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        errors = logging.getLogger("uvicorn.error")  # it must pass the formatter that hides secrets
        errors.handlers, errors.propagate = [], True
        errors.setLevel(logging.NOTSET)
