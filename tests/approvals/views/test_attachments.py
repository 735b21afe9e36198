import json

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from approvals.core.secrets import conceal
from approvals.values.attachments import LARGEST_PICTURE, attachment_in
from approvals.values.conversation import conversation_in, opening_line
from approvals.values.diffs import compare
from approvals.views import transcript
from tests.support.pages import open_page
from tests.support.pictures import PNG, PNG_URL, SVG, png

PICTURE = {"type": "image_url", "image_url": {"url": PNG_URL}}
MCP_PICTURE = {"type": "image", "data": PNG, "mimeType": "image/png"}
PDF = "JVBERi0="


def said(*blocks):
    return {"role": "user", "content": list(blocks)}


def result(content, **more):
    return {"role": "tool", "tool_call_id": "1", "content": content} | more


@pytest.fixture
def asked(desk):
    def ask(_):
        interrupt("Refund it?")

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    return lambda *messages: desk.review(desk.start(graph, {"messages": list(messages)}))


def pictures_on(page):
    return [image["src"] for image in page.html.select(".transcript img")]


@pytest.mark.parametrize(
    "message",
    [
        said(PICTURE),
        said({"type": "image_url", "image_url": PNG_URL}),
        said({"type": "input_image", "image_url": PNG_URL}),
        said({"type": "image", "base64": PNG, "mime_type": "image/png"}),
        said({"type": "image", "base64": f"{PNG[:76]}\n{PNG[76:]}", "mime_type": "text/html"}),
        said({"type": "image", "source_type": "base64", "data": PNG, "mime_type": "image/png"}),
        said({"type": "image", "source": {"type": "base64", "data": PNG}}),
        said({"type": "tool_result", "content": [MCP_PICTURE]}),
        result([MCP_PICTURE], artifact=[MCP_PICTURE]),
        result("Done", artifact=[MCP_PICTURE]),
        result(json.dumps({"content": [MCP_PICTURE]})),
        result([{"type": "resource", "resource": {"uri": "file:///a.png", "blob": PNG}}]),
        result(PNG_URL),
    ],
    ids=range(13),
)
def test_a_picture_is_found_in_every_format(message):
    [found] = conversation_in([message])

    assert [part.picture_url for part in found.parts if not isinstance(part, str)] == [PNG_URL]
    assert PNG[:40] not in found.text


@pytest.mark.parametrize(
    "block",
    [
        {"type": "file", "base64": PDF, "mime_type": "application/pdf", "filename": "a.pdf"},
        {
            "type": "file",
            "file": {"file_data": f"data:application/pdf;base64,{PDF}", "filename": "a.pdf"},
        },
        {
            "type": "document",
            "title": "a.pdf",
            "source": {"type": "base64", "media_type": "application/pdf", "data": PDF},
        },
    ],
)
def test_a_file_has_its_name_type_and_size(block):
    file = attachment_in(block)

    assert (file.title, file.facts) == ("File: a.pdf", ["application/pdf", "5 bytes"])
    assert not file.picture_url


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"base64": SVG, "mime_type": "image/svg+xml"}, "not a PNG"),
        ({"base64": SVG, "mime_type": "image/png"}, "not a PNG"),
        ({"base64": "é"}, "not a PNG"),
        ({"base64": f'{PNG}" onload="1'}, "damaged"),
        ({"base64": PNG[:400] + "A" * (LARGEST_PICTURE * 4 // 3)}, "over 5 MB"),
        ({"url": "https://example.com/a.png"}, "stored elsewhere"),
        ({"source_type": "id", "id": "file-1"}, "stored elsewhere"),
        ({"base64": 7, "source": [], "url": None}, ""),
    ],
)
def test_anything_else_is_not_drawn_and_says_why(fields, why):
    attachment = attachment_in({"type": "image"} | fields)

    assert attachment.picture_url == ""
    assert why in attachment.why_not_shown


def test_both_pages_show_pictures_in_their_place_and_no_base64(asked):
    file = {"type": "file", "base64": PDF, "mime_type": "application/pdf", "filename": "<b>.pdf"}
    remote = {"type": "image", "url": "https://example.com/a.png"}
    review = asked(said({"type": "text", "text": "Broken."}, PICTURE, file, remote))

    for page in (open_page(review), open_page(review.run)):
        assert pictures_on(page) == [PNG_URL]
        assert page.text_of(".said").endswith(
            "Broken. Picture image/png · 5 kB Enlarge File: <b>.pdf application/pdf · 5 bytes "
            "Picture https://example.com/a.png Not loaded: it is stored elsewhere."
        )
        assert "img-src 'self' data:" in page.response["Content-Security-Policy"]
    assert PNG[:40] not in open_page(review).text_of("h1, #state-diff") + open_page("/").text


def test_a_picture_that_masking_would_cut_is_withheld(asked):
    review = asked(said(PICTURE))
    conceal(review.run, {"pin": PNG[900:906]}, ["pin"])

    page = open_page(review)

    assert pictures_on(page) == []
    assert "its data matches a secret" in page.text_of(".attachment")
    assert PNG[:40] not in page.text_of(".transcript, #state-diff")


def test_older_pictures_wait_for_the_full_page(asked, monkeypatch):
    monkeypatch.setattr(transcript, "PICTURE_BYTES_A_PAGE", 6_000)
    review = asked(said({"type": "image", "base64": png(seed=1)}), result([MCP_PICTURE]))

    page = open_page(review)

    assert pictures_on(page) == [PNG_URL]
    link = page.html.find("a", string="Show every picture")["href"]
    assert len(pictures_on(open_page(review.get_absolute_url() + link))) == 2


def test_a_title_names_a_picture():
    assert opening_line({"messages": [said("Look", PICTURE)]}) == "Look [Picture]"
    assert opening_line({"query": f"See {PNG_URL} now"}).startswith("See [image/png, 5 kB, base64")


def test_a_diff_summarises_pictures_and_still_tells_them_apart():
    before = {"photo": {"base64": PNG}, "kept": [PICTURE]}

    diff = compare(before, before | {"photo": {"base64": png(seed=1)}})

    old, new = ("".join(s.text for s in side) for side in (diff.rows[0].old, diff.rows[0].new))
    assert old != new
    assert old.startswith("[image/png, 5 kB, base64 #")
    assert diff.unchanged["kept"][0]["image_url"]["url"] == old
