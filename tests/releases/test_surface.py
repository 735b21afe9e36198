"""`surface.txt` lists what each release has promised. Add to it under a new heading."""

import json
from pathlib import Path

from django.core.management import call_command
from django.urls import resolve

from agents.protocol.table import SUPPORTED
from approvals.accounts.users import issue_token
from approvals.integrations.events import load_events
from approvals.integrations.topics import FOR_WEBHOOKS
from approvals.integrations.webhook.payloads import payload_for
from approvals.models import TOPICS_OF_EVENT, AuditEvent, Review
from tests.releases import surface
from tests.support.desk import user

PROMISED = Path(__file__).with_name("surface.txt")


def outputs(folder, client, capsys):
    """What has no schema is read from a real run."""

    def printed(*command):
        call_command(*command)
        return map(json.loads, capsys.readouterr().out.splitlines())

    (workflow := folder / "steps.yaml").write_text("nodes: [{name: a, run: return}]")
    for event in printed("run", workflow, "--interrupt-before=a", "--auto-continue", "--stream"):
        yield from (f"stream {event['type']} {name}" for name in event)
    for event in printed("audit", "export"):
        yield from (f"audit {name}" for name in event)

    told = AuditEvent.objects.filter(kind__in=TOPICS_OF_EVENT).values_list("pk", flat=True)
    for news in load_events(told).values():
        for topic in FOR_WEBHOOKS.keys() & news.topics:
            payload = payload_for(topic, news)
            names = [*payload, *(f"data.{name}" for name in payload["data"])]
            yield from (f"webhook {topic} {name}" for name in names)

    review = Review.objects.get()
    for about in (review, review.run):  # links to these are in mail and webhooks
        yield f"page /{resolve(about.get_absolute_url()).route}"

    for path in ("/scim/v2/Users", "/slack/events", "/login/provider/callback/"):
        resolve(path)
        yield f"route {path}"  # other systems are given these

    token = {"Authorization": f"Bearer {issue_token(user('admin', 'admin'), 'test')}"}
    for path in ("/healthz", "/readyz", "/metrics", "/api/v1/docs", "/api/v1/openapi.json"):
        if client.get(path, headers=token).status_code == 200:
            yield f"route GET {path}"
    samples = client.get("/metrics", headers=token).text.splitlines()
    yield from (f"metric {line.split()[0]}" for line in samples if not line.startswith("#"))


def test_nothing_promised_is_gone_and_nothing_is_public_by_accident(desk, tmp_path, client, capsys):
    offered = {
        *surface.commands(),
        *surface.python(),
        *surface.client(),
        *surface.headers(),
        *surface.routes(),
        *(f"route {route.method} /langgraph{route.path}" for route in SUPPORTED.all),
        *surface.formats(),
        *surface.variables(),
        *outputs(tmp_path, client, capsys),
    }
    promised = {line for line in PROMISED.read_text().splitlines() if not line.startswith("#")}

    (tmp_path / "surface.txt").write_text(
        "".join(f"{line}\n" for line in sorted(offered - promised))
    )
    assert sorted(promised - offered) == [], "These are gone, and users rely on them."
    assert sorted(offered - promised) == [], f"To keep these for good, add {tmp_path}/surface.txt"
