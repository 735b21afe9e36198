"""Do as a destination's replies ask: slow down, or stop."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from approvals.integrations import destinations
from approvals.integrations.transport import Gone, Overloaded, Undelivered
from approvals.models import Destination

# Where it names no time, by how often in a row it has been overloaded.
PAUSES = [timedelta(seconds=seconds) for seconds in (5, 30, 120, 600)]


def note_success(destination: Destination) -> None:
    if destination.pauses:
        Destination.objects.filter(pk=destination.pk).update(**destinations.NOT_PAUSED)


def note_failure(destination: Destination, failure: Undelivered) -> None:
    if isinstance(failure, Gone | Overloaded):
        _pause_or_switch_off(destination, failure)


@transaction.atomic
def _pause_or_switch_off(destination: Destination, failure: Gone | Overloaded) -> None:
    row = Destination.objects.filter(pk=destination.pk)
    current = row.select_for_update(no_key=True).first()
    if current is None or current.url != destination.url:
        return  # an admin changed it while the request was under way
    if isinstance(failure, Overloaded):
        pauses = min(current.pauses + 1, len(PAUSES))
        wait = failure.wait or PAUSES[pauses - 1]
        row.update(pauses=pauses, paused_until=timezone.now() + wait)
    elif current.is_active:
        destinations.switch_off(current, str(failure))
