import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.values.secrets import MASK, Entry, Secrets
from approvals.values.streamed_text import ChunkMask

SEEDED = settings(derandomize=True, max_examples=300, database=None, deadline=None)
SECRET = "hunter two"
WORDS = [SECRET, "hunter", "h", "4111 1111 1111 1111", "5555-5555-5555-4444", "42", "ok", "4111"]


def mask():
    return ChunkMask(Secrets([Entry("secret", SECRET)]), {"pin"})


def chunk(text, position=None, id="1"):
    return {"id": id, "content": text, "chunk_position": position}


def cut(text, places):
    ends = sorted({0, len(text), *(place % (len(text) + 1) for place in places)})
    return [text[start:end] for start, end in pairwise(ends)]


@SEEDED
@given(st.lists(st.sampled_from(WORDS), max_size=8), st.lists(st.integers(0, 200), max_size=40))
def test_however_it_is_cut_it_is_masked_as_the_whole_would_be(words, places):
    text, masking = ", ".join(words), mask()

    chunks = [masking.add(chunk(piece)) for piece in cut(text, places)]
    masking.add(chunk("", "last"))

    assert not any(each.held_pieces for each in chunks)
    assert "".join(each.message["content"] for each in chunks) == masking.secrets.hide(text)


@SEEDED
@given(
    st.sampled_from(["91", 917, -9.17e20, {"a": ["917"]}, 'x"917']),
    st.sampled_from([(",", ":"), (", ", " : ")]),
    st.lists(st.integers(0, 80), max_size=40),
)
def test_a_secret_argument_never_shows_in_part(pin, separators, places):
    text, masking = json.dumps({"to": "ana", "pin": pin, "n": 1}, separators=separators), mask()

    chunks = [
        masking.add(
            chunk("")
            | {"tool_call_chunks": [{"index": 0, "args": piece}]}
            | {"invalid_tool_calls": [{"args": piece}]}
        )
        for piece in cut(text, places)
    ]
    masking.add(chunk("", "last"))

    args = json.loads("".join(each.message["tool_call_chunks"][0]["args"] for each in chunks))
    assert (args["to"], args["pin"][: len(MASK)], args["n"]) == ("ana", MASK, 1)
    assert "9" not in json.dumps([each.message for each in chunks], ensure_ascii=False)


@pytest.mark.parametrize(
    ("pieces", "held"),
    [
        (["It", " is", " done."], 0),
        (["1", " 2", " 3", " 4"], 1),
        (["Pay", " 4111", " 11"], 2),
        (["Pay", " 4111", " euros"], 0),
        (["a", " hun", "ter"], 2),
        (["a", " hun", "gry"], 0),
        (['the "pin"', ": is", " lost"], 0),
    ],
)
def test_only_what_may_begin_a_secret_is_held_back(pieces, held):
    masking = mask()

    chunks = [masking.add(chunk(piece)) for piece in pieces]

    assert sum(each.held_pieces for each in chunks) == held
    assert [each.message["content"] for each in chunks] == pieces


def test_messages_and_blocks_are_kept_apart_and_one_that_is_cut_off_gives_nothing_away():
    masking = mask()
    blocks = [[{"type": "text", "index": 1, "text": text}] for text in ("hunter", " two!")]

    first = masking.add(chunk(blocks[0]))
    other = masking.add(chunk("hunter tw", id="2"))
    masking.add(chunk(blocks[1]))
    masking.finish()

    assert [block["text"] for (block,) in blocks] == [MASK, "!"]
    assert (first.held_pieces, other.held_pieces, other.message["content"]) == (0, 0, "")
