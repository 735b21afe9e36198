from django.db import transaction

from approvals.core import publishing
from approvals.core.errors import Forbidden
from approvals.core.reviews.decisions import Ballot, decide
from approvals.models import Review, ReviewKind, User


@transaction.atomic
def always_rerun(review: Review, user: User, ballot: Ballot) -> Review:
    """Approve, and declare the agent's tool `resumable` so that nobody is asked again."""
    if not user.is_staff or review.kind != ReviewKind.RERUN:
        raise Forbidden("Only an admin can declare a tool resumable, from a rerun's page.")
    name = f"{review.agent}.{review.tool}"
    publishing.change_entry(
        "tools", name, lambda _: {"resumable": True}, user, f"{name} is resumable"
    )
    return decide(review.pk, user, ballot)
