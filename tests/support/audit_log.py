"""Read the audit log as an auditor does: from its page and its downloads."""

import csv
import io
import json
from urllib.parse import urlencode

from tests.support.pages import open_page


def page(**query):
    return open_page(f"/audit/?{urlencode(query)}")


def sentences(**query):
    said = reversed(page(**query).html.select(".sentence"))
    return [" ".join(each.get_text().split()) for each in said]


def download(format="csv", **query):
    text = page().client.get(f"/audit.{format}", query).getvalue().decode()
    lines = io.StringIO(text, newline="")
    return list(csv.DictReader(lines) if format == "csv" else map(json.loads, lines))
