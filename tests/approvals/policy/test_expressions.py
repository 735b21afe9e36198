import pytest
from approvals.policy.expressions import RULE_NAMES, ExpressionError, check, evaluate


@pytest.mark.parametrize(
    ("source", "args", "value"),
    [
        ("args.cents / 100", {"cents": 150}, 1.5),
        ("args.price * 2", {"price": 9.5}, 19),
        ("args.price * args.count + 1", {"price": 9.5, "count": 2}, 20),
        ("size(args.to) * 0.5 + args.to.size()", {"to": [1, 2, 3]}, 4.5),
        ("args.items[0].price * 3", {"items": [{"price": 1.5}]}, 4.5),
        ("args.price * 1e-2", {"price": 250}, 2.5),
        ("args.count % 2 + 1", {"count": 3}, 2),
        ("int(args.rows) / 1000 * 20", {"rows": "900"}, 18),
        ("int(args.hours) * 0.5", {"hours": 3.9}, 1.5),
        ('args.code + "-12"', {"code": "A"}, "A-12"),
        ("args.amount > 100.0", {"amount": 150}, True),
        ("args.id == 9007199254740993", {"id": 9007199254740992}, False),
        ('args.to.lowerAscii().endsWith("@example.com")', {"to": "A@Example.com"}, True),
        ("args.prices.all(p, p < 10)", {"prices": [1, 9.5]}, True),
        ("has(args.cc) && size(args.cc) > 3", {}, False),
    ],
)
def test_an_expression_means_what_an_admin_would_expect(source, args, value):
    assert evaluate(check(source, RULE_NAMES), {"args": args}) == value


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ('tool = "refund"', "at character 6. Write == to compare"),
        ("cost > 1 AND score > 0.5", "Write && for and"),
        ("tool == “refund”", "straight quotes"),
        ("cost > $100", "without a $"),
        ("cost >", "missing value"),
        ("tool == refund", "'refund' is not a known name"),
        ("lower(tool) == 'a'", "'lower' is not a known function"),
        ("args.count % 10 / 4", "cannot have both % and /"),
        ("(" * 21 + "true" + ")" * 21, "at most 20 brackets"),
        ("true" + " && true" * 300, "at most 2000 characters"),
    ],
)
def test_a_mistake_is_refused_with_advice(source, advice):
    with pytest.raises(ExpressionError) as raised:
        check(source, RULE_NAMES)

    assert advice in str(raised.value)


@pytest.mark.parametrize(
    "source", ['"PII" in tags', "'Pii' in tags && args.kind == 'A' && 1 + 1 == 2"]
)
def test_a_tag_is_found_in_any_letter_case(source):
    assert evaluate(source, {"tags": ["pii"], "args": {"kind": "A"}}) is True


def test_a_division_is_never_done_in_whole_numbers():
    with pytest.raises(ExpressionError):
        evaluate("args.sizes[args.n - 1] / 1000", {"args": {"sizes": [900], "n": 1}})


def test_text_is_never_compared_as_a_number():
    with pytest.raises(ExpressionError, match="wrong kind"):
        evaluate("args.amount <= 100", {"args": {"amount": "5000"}})
