import json
from datetime import UTC, datetime

import pytest

from approvals.insights.backtest import history
from approvals.insights.backtest.history import BadHistory
from tests.approvals.insights.backtest.logs import as_file, line, parsed

CLEAN = [line(verdict="rejected", args={"note": "é\u2028"}), line(run="7")]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + as_file(CLEAN),
        as_file(CLEAN).replace(b"\n", b"\r\n"),
        b"\n  \n" + as_file(CLEAN).replace(b"\n", b" \n\n"),
        as_file(CLEAN).rstrip(),
        as_file([CLEAN[0], line(run=7.0)]),
        "\n".join(json.dumps(fields, ensure_ascii=False) for fields in CLEAN).encode(),
        as_file(CLEAN).replace(b'"verdict": "rejected"', b'" Verdict": "REJECTED "'),
        as_file([CLEAN[0] | {"latency": 3}, line(run=7, verdict="", at=None, messages=None)]),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert parsed(saved) == parsed(CLEAN)
    assert parsed(saved)[0].verdict == "rejected"


@pytest.mark.parametrize(
    "at", ["2027-01-31T14:00:00Z", "2027-01-31 14:00", "2027-01-31T15:00+01:00", 1801404000]
)
def test_a_time_without_a_zone_is_utc(at):
    assert parsed([line(at=at)])[0].at == datetime(2027, 1, 31, 14, tzinfo=UTC)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"run": "r", "agent": "a", "args": {}}', "tool is required"),
        (b'{"run": "r", ', "Not valid JSON"),
        (b"[1]", "one whole JSON object"),
        (b'{"run": "\xe9"}', "not UTF-8"),
        (b'{"args": {"amount": NaN}}', "not a finite number"),
        (b'{"args": ' + b"[" * 5_000 + b"]" * 5_000 + b"}", "nested at most 64"),
        (as_file([line(args='{"a": 1}')]), "args: Expected a JSON object"),
        (as_file([line(verdict="maybe")]), "'approved' or 'rejected', not 'maybe'"),
        (as_file([line(at="01/02/2027")]), "at: Write a time such as"),
        (as_file([line(at="9999-12-31T23:59:59Z")]), "at: The year must be"),
        (as_file([line(facts={"cost": -1})]), "facts.cost: A cost cannot be negative"),
        (as_file([line(facts={"price": 1})]), "facts.price: Not a known fact"),
        (as_file([line(Tool="other")]), "the same name"),
    ],
)
def test_a_bad_line_is_named_by_number_and_cause(bad, cause):
    with pytest.raises(BadHistory, match=r"^Line 3: ") as refused:
        parsed(as_file([line()]) + b"\n" + bad)
    assert cause in str(refused.value)


def test_several_bad_lines_are_named_at_once_and_a_wrong_file_is_left_early():
    with pytest.raises(BadHistory) as refused:
        parsed(b"name,amount\n" * 1_000)
    assert str(refused.value).splitlines()[9:] == [
        "Line 10: Expected one whole JSON object on each line.",
        "The rest was not read.",
    ]


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(history, "MAX_LINE_BYTES", 2**20)
    with pytest.raises(BadHistory, match="Line 1: a line may have at most 1 MB"):
        parsed([line(result="x" * 2**20)])
