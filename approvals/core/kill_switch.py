"""Stop actions from starting. They wait, approved, until the switch is released."""

from collections.abc import Iterator
from itertools import islice

from django.db import transaction
from django.utils import timezone

from approvals import audit
from approvals.core.locks import lock_run
from approvals.core.runs.wakeups import wake
from approvals.models import Action, KillSwitch, User

AT_ONCE = 200


@transaction.atomic
def engage(user: User, *, agent: str = "", tool: str = "", reason: str = "") -> KillSwitch:
    switch, new = KillSwitch.objects.get_or_create(
        agent=agent.strip(),
        tool=tool.strip(),
        released_at=None,
        defaults={"engaged_by": user, "reason": reason.strip()},
    )
    if new:
        audit.record("kill_switch.engaged", actor=user, scope=str(switch), reason=switch.reason)
    return switch


@transaction.atomic
def engage_by_site(reason: str) -> None:
    """Stop all agents. If a person already has, whoever switches it off must read this too."""
    switch = KillSwitch.objects.on_everything().select_for_update().first() or KillSwitch()
    if switch.engaged_by:
        theirs = f": {switch.reason}" if switch.reason else "."
        reason = f"{reason} {switch.engaged_by} had already switched it on{theirs}"
    switch.reason, switch.engaged_by, switch.engaged_at = reason, None, timezone.now()
    switch.save()
    audit.record("kill_switch.engaged", scope=str(switch), reason=reason)


def release(switch: KillSwitch, user: User) -> None:
    with transaction.atomic():
        if KillSwitch.objects.engaged().filter(pk=switch.pk).update(released_at=timezone.now()):
            audit.record("kill_switch.released", actor=user, scope=str(switch))
    wake_freed_actions()


def wake_freed_actions() -> None:
    """The sweep calls this too, for an action that was being held as the switch was released."""
    for action in islice(_freed_actions(), AT_ONCE):
        with transaction.atomic():
            run = lock_run(action.run_id)
            if Action.objects.filter(pk=action.pk, held=True).update(held=False):
                audit.record("action.freed", action)
                wake(run)


def _freed_actions() -> Iterator[Action]:
    """Matched in Python, as when they were held: databases fold letter case in other ways."""
    held, switches = Action.objects.filter(held=True), KillSwitch.objects.engaged()
    for agent, tool in held.order_by().values_list("agent", "tool").distinct():
        if not any(switch.covers(agent, tool) for switch in switches):
            yield from held.filter(agent=agent, tool=tool).only("run")[:AT_ONCE]
