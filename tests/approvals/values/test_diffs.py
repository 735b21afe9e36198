from approvals.values.diffs import MOST_ROWS, compare
from approvals.values.secrets import MASK, Secrets


def marked(stretches):
    signs = {"same": "{}", "changed": "[{}]", "folded": "<{}>"}
    return "".join(signs[stretch.kind].format(stretch.text) for stretch in stretches)


def test_text_is_compared_word_by_word():
    (row,) = compare("We will refund you today.", "We may refund you soon.").rows

    assert marked(row.old) == "We [will] refund you [today.]"
    assert marked(row.new) == "We [may] refund you [soon.]"


def test_long_unchanged_text_is_folded():
    (row,) = compare("same " * 1000 + "old", "same " * 1000 + "new").rows

    assert marked(row.new) == "same " * 8 + "<984 words unchanged>" + "same " * 8 + "[new]"


def test_a_changed_secret_is_listed_without_either_value():
    old, new = Secrets().hide([{"card": {"pin": "1234"}}, {"card": {"pin": "9876"}}], ["pin"])

    (row,) = compare(old, new).rows

    assert (row.place, marked(row.old), marked(row.new)) == ("card.pin", f"[{MASK}]", f"[{MASK}²]")


def test_a_change_of_type_alone_is_visible():
    (row,) = compare({"amount": "5"}, {"amount": 5}).rows

    assert (marked(row.old), marked(row.new)) == ('["5"]', "[5]")


def test_very_many_changes_are_counted_rather_than_drawn():
    diff = compare([], list(range(MOST_ROWS + 7)))

    assert (len(diff.rows), diff.more) == (MOST_ROWS, 7)
