from collections import defaultdict
from contextlib import suppress
from uuid import UUID, uuid4

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.crypto import salted_hmac
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from agents.loading.manifest import list_agents
from agents.runtime import starting
from agents.web.forms import StartForm, user_turn
from approvals.core.errors import Invalid, NotFound, Refusal
from approvals.core.idempotency import make_once
from approvals.core.policies import active_policy, secret_names
from approvals.core.runs import control
from approvals.core.visibility import visibility_of
from approvals.models import Agent, Tool
from approvals.policy.document import Policy
from approvals.views.access import PageRequest
from approvals.views.drafts import ends_draft
from approvals.views.forms.controls import unix_lines
from approvals.views.runs.pages import run_page


@require_GET
def agent_list(request: PageRequest) -> HttpResponse:
    found, tools = Agent.objects.in_bulk(), defaultdict(list)
    for tool in Tool.objects.all():
        tools[tool.agent].append(tool)
    visible, listed, policy = visibility_of(request.user), list_agents(), active_policy()
    agents = [
        (entry, found.get(name), tools[name], _unguarded(tools[name], policy))
        for name, entry in listed.items()
        if visible.knows_of(name)
    ]
    outside = [
        (name, tools[name], tools[name][0].definition is not None)
        for name in sorted(tools.keys() - found.keys() - listed.keys())
        if request.user.can_read and visible.knows_of(name)
    ]
    return render(request, "agents/list.html", {"agents": agents, "outside": outside})


def _unguarded(tools: list[Tool], policy: Policy) -> list[str]:
    undeclared = (tool for tool in tools if tool.is_undeclared)
    return [tool.name for tool in undeclared if not policy.agent(tool.agent).policy_decides]


@require_http_methods(["GET", "POST"])
@ends_draft
def start(request: PageRequest, name: str) -> HttpResponse:
    entry, agent = list_agents().get(name), Agent.objects.filter(name=name).first()
    if entry is None or not visibility_of(request.user).knows_of(name):
        raise NotFound(f"There is no agent named {name!r}.")
    samples = {str(index): text for index, text in enumerate(entry.samples)}
    sample = "" if request.POST else samples.get(request.GET.get("sample", ""), "")
    form = StartForm(agent.input_schema if agent else {}, request.POST, sample, secret_names(name))
    is_starting = request.POST.get("do") == "start"
    if is_starting:
        with suppress(Invalid):  # the form shows what is wrong
            return redirect("run", _start_once(request, name, form.value()))
    context = {"entry": entry, "agent": agent, "form": form, "once": uuid4()}
    return render(request, "agents/start.html", context, status=422 if is_starting else 200)


def _start_once(request: PageRequest, agent: str, input: object) -> UUID:
    """A double click, or sending the form again, starts no second run."""

    def start() -> UUID:
        shown = starting.FROM_A_PAGE
        return starting.start_run(agent, input, user, on_behalf_of=user.username, options=shown).pk

    user, once = request.user, request.POST.get("once")
    # With the input, since the same form may be gone back to and filled in differently.
    key = once and salted_hmac(once, ascii([agent, input]), algorithm="sha256").hexdigest()
    return make_once(user, key, [agent, input], start)


@require_POST
@ends_draft
def follow_up(request: PageRequest, pk: UUID) -> HttpResponse:
    run, text = control.find_run(pk, request.user), unix_lines(request.POST.get("message", ""))
    try:
        if not text.strip():
            raise Invalid({"message": "Write a message first."})
        return redirect(starting.follow_up(run, user_turn(text), request.user))
    except Refusal as refusal:
        return run_page(request, run, refusal)
