import re

from approvals.audit.wording import _SENTENCES
from approvals.models.audit import AREAS


def test_every_kind_of_event_falls_under_a_filter():
    patterns = "|".join(pattern for _, pattern in AREAS.values())

    assert [kind for kind in _SENTENCES if not re.match(patterns, kind)] == []
