"""Keep an agent's text from acting as a link, a mention or markup in someone else's software."""

import re
from typing import Any

from approvals.values.text import one_line, spell_out

# Mail and chat programs make a link of anything shaped like a URL or a host name.
_JOINT_OF_A_LINK = re.compile(r":(?=//)|(?<=\S)[.\u3002\uff0e\uff61](?=[^\W\d_]{2})")
# An underscore is markup only at the edge of a word, and an ampersand only in an entity.
_MARKUP = re.compile(r"[<>\[\]@*~`|\\]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_TO_FULL_WIDTH = 0xFEE0


def for_mail(value: Any, limit: int) -> str:
    # In a header, "=?" starts encoded text that would get past all of this.
    return _without_links(spell_out(one_line(value, limit))).replace("=?", "= ?")


def for_chat(value: Any, limit: int) -> str:
    """Every service escapes differently, and none gives a meaning to the full-width forms."""
    line = spell_out(one_line(value, limit))
    return _without_links(_MARKUP.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), line))


def _without_links(text: str) -> str:
    return _JOINT_OF_A_LINK.sub(r"[\g<0>]", text)
