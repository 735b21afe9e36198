import pytest

from approvals.values.text import one_line


@pytest.mark.parametrize(
    ("value", "line"),
    [
        ("a\r\n  b ", "a b"),
        ("pay" + " " * 500 + "me", "pay me"),
        ("pay" + " " * 500 + "somebody else", "pay someb…"),
        ("a " * 500, "a a a a a…"),
        ("0123456789", "0123456789"),
        ("\x00\x00", "\\u0000\\u0…"),
    ],
)
def test_a_line_is_whole_or_shows_that_it_was_cut(value, line):
    assert one_line(value, 10) == line
