"""Characters that show as nothing, or that reorder the text around them."""

import re

_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b\u200c\u200e\u200f\u2028-\u202e\u2060-\u206f\u2800\u3164\ud800-\udfff\ufe00-\ufe0e"
    "\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
    "|\r(?!\n)"
    # These two are part of many emoji, and hide nothing there.
    "|(?<![\u2190-\u2bff\U0001f000-\U0001faff])\ufe0f"
    "|(?<![\u2190-\u2bff\U0001f000-\U0001faff\ufe0f])\u200d"
)


def spell_out(text: str, template: str = "⟨{}⟩") -> str:
    """Replace each with its code, such as U+202E."""
    return _INVISIBLE.sub(lambda match: template.format(f"U+{ord(match[0]):04X}"), text)
