import pytest

from agents.examples.purchasing.planning import make_plan


@pytest.fixture
def buy(examples):
    return lambda text: examples.say(text, "purchasing")


@pytest.mark.parametrize(
    ("text", "tier"),
    [
        ("a cable", "auto"),
        ("a stapler", "quick"),
        ("7 pens", "quick"),
        ("a lamp", "quick"),
        ("34 pens", "full"),
        ("a monitor", "full"),
    ],
)
def test_the_cost_of_a_line_sets_its_tier(examples, buy, text, tier):
    run = buy(f"Buy {text}")

    assert examples.calls(run) == [("buy_item", tier, "succeeded" if tier == "auto" else "pending")]


def test_small_purchases_stop_running_alone_at_100_dollars_a_day(examples, buy):
    run = buy(", ".join(["a cable"] * 12))

    assert [tier for _, tier, _ in examples.calls(run)] == ["auto"] * 11 + ["quick"]


def test_the_purchase_order_holds_what_was_approved_as_edited(examples, buy):
    run = buy("Buy 4 pens, two mice and a monitor, with a budget of $300.")
    run = examples.edit(run, quantity=1, unit_price=19.99)
    run = examples.settle(run, "reject", reason="We have a spare.")

    assert examples.state(run)["purchase_order"] == {
        "lines": [
            {"item": "pen", "quantity": 4, "unit_price": 1.5},
            {"item": "mouse", "quantity": 1, "unit_price": 19.99},
        ],
        "total": 25.99,
    }
    assert examples.reply(run).splitlines() == [
        "Purchase order (simulated)",
        "- 4 x pen at $1.50",
        "- 1 x mouse at $19.99",
        "Total: $25.99 of a $300.00 budget",
        "Left out monitor: We have a spare.",
    ]


def test_nothing_is_proposed_beyond_the_budget(examples, buy):
    run = buy("A cable, a notebook, a pen and a pony. Budget $10.50")

    assert examples.state(run)["purchase_order"]["total"] == 10.5
    assert examples.reply(run).splitlines()[-2:] == [
        "Left out notebook: $4.00 is more than the $1.50 left of the budget",
        "Left out pony: not in the price list",
    ]


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("", "The simulated supplier sells: pen"),
        ("a pen, budget 1.200,50", "I cannot tell the budget from 1.200,50."),
        ("a pen, budget $0", "left of the budget"),
    ],
)
def test_a_request_that_buys_nothing_says_why(examples, buy, text, reply):
    run = buy(text)

    assert reply in examples.reply(run)
    assert examples.calls(run) == []


@pytest.mark.parametrize(
    ("text", "wishes", "budget"),
    [
        ("\ufeffTWO Pens\r\n3 cables\r\n\r\nBudget: 1,200.50", [("pen", 2), ("cable", 3)], 1200.5),
        ("pens x3; a dozen blue notebooks for 80 dollars", [("pen", 3), ("notebook", 12)], 80),
        ("1,000 pens and no chairs", [("pen", 1000), ("chair", 0)], None),
        ("a mouse with a budget of $30, please", [("mouse", 1)], 30),
        ("Buy 2 notebooks and a lamp, with a budget of $90.", [("notebook", 2), ("lamp", 1)], 90),
        ("a lamp, on a $60 budget", [("lamp", 1)], 60),
    ],
)
def test_a_list_is_read_as_people_type_it(text, wishes, budget):
    plan = make_plan(text)

    assert ([(wish.item, wish.quantity) for wish in plan.wishes], plan.budget) == (wishes, budget)
