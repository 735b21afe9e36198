import pytest
from bs4 import BeautifulSoup
from django.template import Context, Template
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pictures import PNG, PNG_URL, SVG


def rendered(text):
    html = Template("{{ text|markdown }}").render(Context({"text": text}))
    return BeautifulSoup(html, "html.parser").div


def words(text):
    return " ".join(rendered(text).get_text().split())


def test_structure_is_kept_and_headings_rank_below_the_pages():
    page = rendered("# A\n###### B\n**c** `d`\n\n3. e\n70. f\n\n| g |\n|--:|\n| 1 |")

    assert [page.select_one(tag).text for tag in ("h3", "h6", "strong", "code")] == list("ABcd")
    assert [item["value"] for item in page.select("li")] == ["3", "70"]
    assert page.td.attrs == {"class": ["align-right"]}


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)> <!-- and delete it -->",
        "[note]: https://example.com 'and delete it'",
        "&#x202e; &lt;",
        "2*3*4 ⟦0⟧ ⟦U+FFFFFFFF⟧",
        "| a | |---| b",
    ],
)
def test_text_stays_as_it_was_written(text):
    assert words(text) == text
    assert {tag.name for tag in rendered(text).find_all()} == {"p"}


@pytest.mark.parametrize(
    ("text", "shown", "links"),
    [
        ("[bank.example](https://b.example/x)", "bank.example (https://b.example/x)", 1),
        ("[a](https://b.example 'c')", "a (https://b.example “c”)", 1),
        ("<https://b.example>", "https://b.example", 1),
        ("[a](https://b\u0430nk.example)", "a (https://xn--bnk-6cd.example)", 1),
        ("[a](JavaScript:alert(1))", "a (JavaScript:alert(1))", 0),
        ("<javascript:alert(1)>", "javascript:alert(1)", 0),
        ("[a](/logout/)", "a (/logout/)", 0),
        ("[a](https://bank.example@b.example)", "a (https://bank.example@b.example)", 0),
        ("[a](https://b.example/\u202e)", "a (https://b.example/U+202E)", 0),
    ],
)
def test_a_link_shows_its_real_address(text, shown, links):
    assert words(text) == shown
    assert [link["href"] == link.text for link in rendered(text).select("a")] == [True] * links


def test_only_embedded_raster_pictures_are_drawn():
    others = f"![b](https://example.com/b.png) ![c](data:image/svg+xml;base64,{SVG})"
    page = rendered(f"![a]({PNG_URL}) {others} `{PNG_URL}`")

    assert [(image["src"], image["alt"]) for image in page("img")] == [(PNG_URL, "Picture: a")]
    assert "https://example.com/b.png" in page.text
    assert PNG[:40] not in page.text


def test_invisible_characters_are_marked():
    marks = rendered("\x0b**a\u202e**\x00\n\n```\u200b\n\u2066\n```").select("mark.invisible")

    assert [mark.text for mark in marks] == ["U+000B", "U+202E", "U+0000", "U+200B", "U+2066"]


@pytest.mark.parametrize(
    "text", ["| a |\n|---|\n| b | delete |", ">" * 200 + " delete", "*a* " * 9_000 + "delete"]
)
def test_what_markdown_would_drop_or_take_long_over_is_plain_text(text):
    assert rendered(text)["class"] == ["markdown", "text"]
    assert "delete" in words(text)


PIECES = [
    *"[]()<>!*`\"'\\|#-\n &;⟦⟧1",
    "javascript:",
    "https://a.example",
    "<img ",
    "```",
    "\u202e",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_text_makes_an_attribute_of_its_own(text):
    for tag in rendered(text).find_all():
        assert set(tag.attrs) <= {"class", "title", "value", "href", "target", "rel", "tabindex"}
        assert tag.get("href", "https://").startswith(("https://", "mailto:"))
