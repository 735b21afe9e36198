import json
from typing import Any

from django.db import migrations
from django.db.models import Q

import approvals.models.fields
from approvals.values.changes import apply_patch
from approvals.values.gists import gist_of
from approvals.values.wording import summary_of


def fill_in(apps: Any, editor: Any) -> None:
    rows = apps.get_model("approvals", "Review").objects
    with editor.connection.cursor() as cursor:
        for pks in _batches(rows.filter(Q(action__isnull=False) | Q(kind="breakpoint"))):
            reviews = rows.filter(pk__in=pks).select_related("action")
            gists = [
                (json.dumps(gist_of(_shown(review))), review.pk.hex)
                for review in reviews.only("run", "step", "subgraph_state", "action__args")
            ]
            cursor.executemany("UPDATE approvals_review SET gist = %s WHERE id = %s", gists)


def _batches(reviews: Any) -> Any:
    pks = list(reviews.order_by().values_list("pk", flat=True))
    return (pks[start : start + 50] for start in range(0, len(pks), 50))


def _shown(review: Any) -> Any:
    if review.action:
        return review.action.args
    if review.subgraph_state is not None:
        return summary_of(review.subgraph_state)
    state: Any = {}
    for number, patch in review.run.steps.order_by("number").values_list("number", "patch"):
        if review.step is None or number <= review.step:
            state = apply_patch(state, patch)
    return summary_of(state)


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0013_pauses_and_old_secrets"),
    ]

    operations = [
        migrations.AddField(
            model_name="review",
            name="gist",
            field=approvals.models.fields.ExactJSONField(
                help_text="What its row shows of its arguments or state.", null=True
            ),
        ),
        migrations.RunPython(fill_in),
    ]
