import pytest

from approvals.values.masking import MASK, Secrets
from approvals.values.unmasking import unmask


def row(name, amount, iban=None):
    return {"name": name, "iban": iban or f"IBAN-OF-{name}", "amount": amount}


ANN, BOB, CY, DI = ROWS = [row("Ann", 1), row("Bob", 2), row("Cy", 3), row("Di", 4)]
TWINS = [row("Ann", 1, "FIRST"), row("Ann", 1, "SECOND")]


def after_editing(stored, wanted):
    secrets = Secrets().including(["iban"], stored)
    typed = [item if item["iban"] == "NEW" else secrets.mask(item) for item in wanted]
    return unmask({"rows": typed}, {"rows": stored}, secrets)["rows"]


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [
        (ROWS, [BOB, DI]),
        (ROWS, [row("Eve", 5, "NEW"), *ROWS]),
        (ROWS, [row("Ann", 10), row("Bob", 20), CY, DI]),
        (TWINS, [TWINS[0], TWINS[1] | {"amount": 9}]),
        ([ANN], [row("Eve", 5, "NEW"), row("Ann", 10)]),
    ],
    ids=["removed", "added", "changed", "twin changed", "the only secret"],
)
def test_each_item_keeps_its_own_secret(stored, wanted):
    assert after_editing(stored, wanted) == wanted


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [
        ([ANN, BOB], [row("Bob", 10)]),
        ([ANN, BOB], [row("Bob", 10), row("Eve", 5, "NEW")]),
        ([ANN, BOB], [row("Bob", 1), row("Ann", 2)]),
        (TWINS, TWINS[1:]),
        (ROWS, ROWS[::-1]),
        ([ANN], [ANN, row("Eve", 1)]),
        ([ANN, BOB], [ANN, row("Ann", 2)]),
        ([ANN, row("Ann", 9, "OTHER")], [ANN, row("Ann", 1, "OTHER")]),
    ],
)
def test_an_edit_that_could_swap_secrets_is_refused(stored, wanted):
    with pytest.raises(ValueError, match="which item each masked secret belongs to"):
        after_editing(stored, wanted)


@pytest.mark.parametrize("edited", [{"iban": f"{MASK}1"}, {"other": MASK}, {"list": [MASK]}])
def test_a_mask_never_stands_for_itself(edited):
    with pytest.raises(ValueError, match="still contains the mask"):
        unmask(edited, ANN | {"list": []}, Secrets().including(["iban"], ANN))


def test_a_secret_that_is_a_key_is_masked_and_comes_back():
    stored = {"cards": ["4111", "DE89", "rest"], "split": {"4111": 1, "DE89": 2, "rest": 3}}
    secrets = Secrets().including(["cards"], stored)
    shown = secrets.mask(stored)
    assert shown["split"] == {MASK: 1, f"{MASK} (2)": 2, "rest": 3}

    edited = shown | {"split": {f"{MASK} (2)": 20}}

    assert unmask(edited, stored, secrets)["split"] == {"DE89": 20}
    with pytest.raises(ValueError, match="still contains the mask"):
        unmask(shown | {"split": {f"card {MASK}": 1}}, stored, secrets)
