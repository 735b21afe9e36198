import json
from functools import reduce
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.values.changes import apply_patch, make_patch
from approvals.values.secret_search import cards_in
from approvals.values.secrets import MASK, Secrets, misplaced_reference
from approvals.values.stored_rows import hide_in_steps, hide_patch

PASSWORD = "pä\\ss 'wö\"rd"
CARD = "4111 1111 1111 1111"
PIECES = ["hunter2", "hun ter-2", "ab", " ", "-", "•", MASK, "²", CARD, "4111111111111111", "1111"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, True, 1111, 1.5]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["pin", "note"]) | TEXTS, inner, max_size=3)
    ),
    max_leaves=8,
)
SEEDED = settings(derandomize=True, max_examples=200, database=None, deadline=None)


def knowing(*values):
    secrets = Secrets()
    secrets.hide(None, known=values)
    return secrets


@SEEDED
@given(VALUES)
def test_what_is_hidden_comes_back_exactly_even_after_a_later_secret(value):
    secrets = Secrets()
    hidden = secrets.hide(value, ["pin"])
    later = secrets.hide(hidden, ["note"], known=["hunter2"], has_references=True)

    stored = Secrets(secrets.entries)
    assert (
        json.dumps(stored.reveal(hidden)) == json.dumps(stored.reveal(later)) == json.dumps(value)
    )
    assert "hunter2" not in json.dumps(later)


@SEEDED
@given(st.lists(VALUES, max_size=4))
def test_hidden_steps_lead_to_the_same_states(states):
    secrets, real, steps = knowing("hunter2"), {}, []
    for number, state in enumerate(states):
        patch = hide_patch(secrets, make_patch(real, state), state, ["pin"])
        list(hide_in_steps(steps, secrets, has_references=True))  # as a new secret has it done
        steps.append(SimpleNamespace(number=number, patch=patch))
        real = state
        assert secrets.reveal(reduce(apply_patch, (step.patch for step in steps), {})) == real


@pytest.mark.parametrize(
    "spell",
    [repr, json.dumps, lambda v: json.dumps(json.dumps(v)), lambda v: urlencode({"p": v})],
)
@pytest.mark.parametrize("length", [1, 40])
def test_a_secret_is_hidden_however_a_tool_quotes_it(spell, length):
    secret = PASSWORD * length

    assert knowing(secret).hide(spell(secret)).strip("\"'\\p=²") == MASK


@pytest.mark.parametrize("written", ["DE89 3704 0044", "DE89-3704-0044", "DE8937\n040044"])
def test_a_secret_is_hidden_with_spaces_or_dashes_put_in(written):
    assert knowing("DE8937040044").hide(f"To {written}, today") == f"To {MASK}², today"


def test_a_short_word_is_not_found_across_other_words():
    assert knowing("test").hide("a late start, te st") == f"a late start, {MASK}²"


def test_a_secret_of_a_megabyte_is_found_in_text():
    secret = "x" * 2**20

    assert knowing(secret).hide(f"No {secret}y") == f"No {MASK}y"


def test_one_of_three_characters_is_hidden_only_under_its_name():
    assert Secrets().hide({"cvv": "123", "order": "123"}, ["cvv"]) == {"cvv": MASK, "order": "123"}


@pytest.mark.parametrize(
    "card", [CARD, "4111-1111-1111-1111", "5555555555554444", "3782 822463 10005"]
)
@pytest.mark.parametrize(
    "text", ["Use {}.", "{} 123 12/27", "ORD-1008 2027 {}", "卡号{}", '"a\\n{}"']
)
def test_a_card_is_recognised_on_sight_and_keeps_its_last_four_digits(card, text):
    assert Secrets().hide(text.format(card)) == text.format(MASK + card[-4:])


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112",
        "1111111111111117",
        "ord_4111111111111111",
        "0.4111111111111111",
        "41111111-1111-1111-aaaa-111111111111",
    ],
)
def test_other_long_numbers_are_no_cards(text):
    assert list(cards_in(text)) == []


def row(name, amount):
    return {"name": name, "iban": f"IBAN-OF-{name}", "amount": amount}


ANN, BOB, CY = ROWS = [row("Ann", 1), row("Bob", 2), row("Cy", 3)]


@pytest.mark.parametrize(
    "wanted",
    [
        [BOB],
        ROWS[::-1],
        [row("Bob", 10)],
        [row("Cy", 30), row("Ann", 10)],
        [ANN | {"name": "Bob", "amount": 2}, BOB],
    ],
)
def test_each_item_keeps_its_own_secret_however_a_list_is_edited(wanted):
    secrets = Secrets()
    stored, typed = secrets.hide([ROWS, wanted], ["iban"])

    assert misplaced_reference(typed, stored, {"iban"}) is None
    assert secrets.reveal(typed) == wanted


@pytest.mark.parametrize(
    "edited",
    [
        {"iban": f"{MASK}1"},
        {"iban": MASK[1:]},
        {"iban": f"{MASK}²"},
        {"memo": MASK},
        {"list": [MASK]},
        {"iban": MASK, f"card {MASK}": 1},
        {"rows": [{"iban": f"{MASK}²"}, {"iban": f"{MASK}²"}]},
    ],
)
def test_a_reference_cannot_be_changed_copied_or_moved(edited):
    stored = Secrets().hide(ANN | {"rows": [BOB]}, ["iban"])

    assert misplaced_reference(edited, stored, {"iban"}) is not None


@pytest.mark.parametrize(
    "memo", [f"To {MASK}1112", f"To {MASK}", f"To {MASK}11110", "To ••••••1111"]
)
def test_a_cards_last_digits_cannot_be_edited_apart_from_the_rest(memo):
    stored = Secrets().hide({"memo": f"To {CARD}"})

    assert misplaced_reference({"memo": memo}, stored, ()) == "memo"
    assert misplaced_reference({"memo": f"Back to {MASK}1111."}, stored, ()) is None


def test_a_card_as_a_number_and_a_password_as_a_key_are_hidden():
    value = {"card": 4012888888881881, "correcthorse": "ok", "content": 1}

    hidden = knowing("correcthorse", "content").hide(value)

    assert (hidden["card"].startswith(MASK), [*hidden]) == (True, ["card", MASK, "content"])


def test_a_secret_that_is_a_key_is_hidden_and_comes_back():
    secrets = Secrets()
    stored = secrets.hide({"cards": ["4111", "DE89"], "split": {"4111": 1, "DE89": 2}}, ["cards"])

    assert stored["split"] == {f"{MASK}²": 1, f"{MASK}³": 2}
    assert secrets.reveal({f"{MASK}³": 20}) == {"DE89": 20}


def test_a_schema_keeps_its_own_words():
    schema = {"type": "string", "default": "string"}

    assert knowing("string").hide(schema, by_name=False) == {"type": "string", "default": MASK}
