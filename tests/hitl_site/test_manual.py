import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "deployment.md").read_text()


def named_in_source(pattern):
    source = "".join(file.read_text() for file in (ROOT / "hitl_site").glob("*.py"))
    names = set(re.findall(pattern, source))
    assert names
    return names


def test_the_manual_has_every_variable_that_the_settings_read():
    variables = named_in_source(r'\b(?:text|flag|path)\("([A-Z_]+)"\)')

    assert {name for name in variables if f"`{name}`" not in MANUAL} == set()


def test_the_manual_has_every_gauge():
    gauges = named_in_source(r'Gauge\(\s*"(\w+)"')

    assert set(re.findall(r"^\| `(hitl_\w+)", MANUAL, re.MULTILINE)) == gauges
