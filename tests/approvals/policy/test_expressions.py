import pytest

from approvals.policy.cel.checking import RULE_NAMES, check
from approvals.policy.cel.evaluation import evaluate
from approvals.policy.cel.syntax import ExpressionError

BIG = 1234567890123456789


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
        ("has(args.cc) && size(args.cc) > 3", {"cc": None}, False),
        ("args.count % 10 / 4", {"count": 13}, 0.75),
        ("args.sizes[args.n - 1] / 1000", {"sizes": [500], "n": 1}, 0.5),
        ("args.a + args.b == 0.3", {"a": 0.1, "b": 0.2}, True),
        ("args.price * 3 <= 59.97", {"price": 19.99}, True),
        ("args.id == 1234567890123456789 && args.n * 2 < 50", {"id": BIG + 1, "n": 1}, False),
        ("args.id == 1234567890123456789 && args.n * 2 < 50", {"id": BIG, "n": 1}, True),
        ("-7 % 3", {}, -1),
        ('args.plan in {"gold": 1, "silver": 2}', {"plan": "gold"}, True),
        ('{"gold": 50, "silver": 20}[args.plan] * 2', {"plan": "silver"}, 40),
        ("args.options == {}", {"options": {}}, True),
        ("args.prices.map(p, p * 2)", {"prices": [1, 2]}, [2, 4]),
        ("args.name.lowerAscii()", {"name": "ÉCOLE"}, "École"),
        (r'args.name.matches("^\\w+$")', {"name": "é"}, False),
        (r'args.name.matches("^\\d$")', {"name": "٣"}, False),
        ("size(args.name)", {"name": "é🙂"}, 2),
        ("args.note == null", {"note": "x"}, False),
        ('args.force in [true, "true", 1]', {"force": "true"}, True),
        ("false && args.missing > 1 || true", {}, True),
        ("args.missing > 1 || true", {}, True),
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
        ("cost > $100", "without a currency sign"),
        ("cost >", "missing value"),
        ("tool == refund", "'refund' is not a known name"),
        ("lower(tool) == 'a'", "'lower' is not a known function"),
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


@pytest.mark.parametrize(
    ("source", "value", "cause"),
    [
        ("args.x <= 100", "5000", "text cannot be compared with a number"),
        ("args.x == true", "true", "text cannot be compared with true or false"),
        ("args.x == true", 1, "a number cannot be compared with true or false"),
        ("args.x != 123", "123", "text cannot be compared with a number"),
        ("args.x in [1, 2]", "1", "cannot be compared"),
        ('args.x == "a"', ["a"], "a list cannot be compared with text"),
        ('args.x < "150"', "1000", "need double()"),
        ('args.x != "fraud"', None, "is null"),
        ('args.x in ["a"]', None, "is null"),
        ("args.x && true", 1, "where true or false is needed"),
        ("-1 / args.x < 5", 0, "divides by zero"),
        ('args.x == "ceo@example.com"', "CEO@example.com ", "letter case"),
    ],
)
def test_what_cannot_be_compared_is_an_error(source, value, cause):
    with pytest.raises(ExpressionError) as raised:
        evaluate(source, {"args": {"x": value}})

    assert cause in str(raised.value)


@pytest.mark.parametrize("source", ['{"a": 1}[args.pin]', "args.prices[args.pin]"])
def test_a_key_that_is_not_found_is_not_quoted(source):
    with pytest.raises(ExpressionError, match=r"^it looks up a key that is not there$"):
        evaluate(source, {"args": {"pin": "q7z", "prices": {}}})
