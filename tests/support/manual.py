"""The code examples in docs/."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
