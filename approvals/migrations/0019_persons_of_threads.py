from typing import Any

from django.db import migrations, models
from django.db.models import OuterRef, Subquery, Value
from django.db.models.functions import Coalesce

import approvals.models.fields


def name_the_person(apps: Any, _: Any) -> None:
    runs = apps.get_model("approvals", "Run").objects.filter(thread=OuterRef("pk"))
    first = Subquery(runs.order_by("created_at").values("on_behalf_of")[:1])
    person = Coalesce(first, Value(""), output_field=models.TextField())
    apps.get_model("approvals", "Thread").objects.update(on_behalf_of=person)


def count_graphs_requests_as_floors(apps: Any, _: Any) -> None:
    """Calibration counted them so by their reviews, and now reads only the action."""
    asked = apps.get_model("approvals", "Review").objects.filter(raised_by_graph=True)
    actions = apps.get_model("approvals", "Action").objects.filter(pk__in=asked.values("action"))
    actions.update(floored=True)


class Migration(migrations.Migration):
    dependencies = [("approvals", "0018_company")]

    operations = [
        migrations.AddField(
            model_name="thread",
            name="on_behalf_of",
            field=approvals.models.fields.AnyTextField(blank=True, default=""),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(fields=["owner", "on_behalf_of"], name="thread_by_person"),
        ),
        migrations.RunPython(name_the_person, migrations.RunPython.noop),
        migrations.RunPython(count_graphs_requests_as_floors, migrations.RunPython.noop),
    ]
