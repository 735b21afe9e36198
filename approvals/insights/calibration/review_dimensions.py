"""The ways in which closed reviews are sorted, as SQL.

The tallies group by these and the history filters by them, so a figure and its list agree.
"""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Case, Exists, F, OuterRef, Q, TextField, Value, When
from django.db.models.functions import Left, Replace, Trim

from approvals.models import Decision, ReviewStatus, Verdict

REASON_LENGTH = 120

VERY_FAST = Q(verdict=Verdict.APPROVE, streak__gt=0)

# Each band's name, and where it starts.
SCORES = {
    "under 0.30": Decimal(0),
    "0.30 to 0.49": Decimal("0.3"),
    "0.50 to 0.69": Decimal("0.5"),
    "0.70 to 0.89": Decimal("0.7"),
    "0.90 and up": Decimal("0.9"),
}
CONFIDENCES = {
    "under 60%": Decimal(0),
    "60% to 74%": Decimal("0.6"),
    "75% to 84%": Decimal("0.75"),
    "85% to 94%": Decimal("0.85"),
    "95% and up": Decimal("0.95"),
}
WAITS = {
    "under 1 min": timedelta(0),
    "1 to 5 min": timedelta(minutes=1),
    "5 to 30 min": timedelta(minutes=5),
    "30 min to 2 h": timedelta(minutes=30),
    "2 to 8 h": timedelta(hours=2),
    "8 h and up": timedelta(hours=8),
}
DECIDED = ("clean", "edited", "rejected", "answered")
BY_FLOOR, BY_SCORE = "by a floor", "by the score"


def _band(field: str, starts: Mapping[str, Any]) -> Case:
    bands = (
        When(Q(**{f"{field}__gte": start}), then=Value(name))
        for name, start in reversed([*starts.items()])
    )
    return Case(*bands, default=Value(""), output_field=TextField())


def _on_one_line(text: Any) -> Any:
    for space in "\r\n\t":
        text = Replace(text, Value(space), Value(" "), output_field=TextField())
    return Trim(text)


_APPROVED = Q(status=ReviewStatus.APPROVED)
_HAS_EDIT = Exists(Decision.objects.filter(review=OuterRef("pk"), verdict=Verdict.EDIT))

DIMENSIONS: dict[str, Any] = {
    "outcome": Case(
        When(_APPROVED & Q(version=1), then=Value("clean")),
        When(_APPROVED & Q(_HAS_EDIT), then=Value("edited")),
        When(_APPROVED, then=Value("clean")),
        default=F("status"),
        output_field=TextField(),
    ),
    "score": _band("score", SCORES),
    "confidence": _band("action__confidence", CONFIDENCES),
    "wait": _band("closed_at", {name: F("created_at") + wait for name, wait in WAITS.items()}),
    "held": Case(
        When(action__floored=True, then=Value(BY_FLOOR)),
        default=Value(BY_SCORE),
        output_field=TextField(),
    ),
    "reason": _on_one_line(Left("reason", REASON_LENGTH)),
}
