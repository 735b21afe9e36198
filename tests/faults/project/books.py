"""The outside world: a file for each case, which the product knows nothing about."""

import json
from pathlib import Path

FOLDER = Path("books")  # under the site's working folder


def write(case, event, label, **details):
    with (FOLDER / case).open("a") as file:
        file.write(json.dumps({"event": event, "label": label, **details}) + "\n")
