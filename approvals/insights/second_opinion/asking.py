"""Ask the model. No lock, transaction or connection is held while it thinks."""

import logging
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string

from approvals.core.actions.opinion_endings import Ending, end
from approvals.core.locks import lock_name
from approvals.core.policies import active_policy
from approvals.core.repeating import ThreadsByKey
from approvals.insights.learning import scoring
from approvals.insights.second_opinion.question import NoOpinion, Question, read_answer
from approvals.insights.second_opinion.records import question_on
from approvals.models import ActionStatus, Opinion
from approvals.models.tallies import start_of
from approvals.policy.settings import SecondOpinionSettings

AT_ONCE = 32
LOOK_EVERY_SECONDS, WHILE_OFF_EVERY_SECONDS = 0.2, 1
# Past the timeout, for loading the model's library and storing the answer.
GRACE = timedelta(seconds=30)

SMALLEST_CONTEXT = 2_000  # tokens
MOST_CHARACTERS_IN_A_TOKEN = 6  # without spaces. English has about four

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reply:
    content: Any
    input_tokens: int = 0
    output_tokens: int = 0


def ask(question: Question, limits: SecondOpinionSettings) -> Ending:
    try:
        reply: Reply = import_string(settings.HITL_OPINION_CLIENT)(question, limits)
    except NoOpinion as problem:
        return Ending(problem=str(problem))
    tokens: Any = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    try:
        _check_it_was_read_whole(question, reply)
        return Ending(**asdict(read_answer(reply.content, question)), **tokens)
    except NoOpinion as problem:
        return Ending(problem=str(problem), **tokens)


def _check_it_was_read_whole(question: Question, reply: Reply) -> None:
    """Local servers, such as Ollama, silently cut a request to fit the model's context."""
    characters = sum(
        len(word) for text in (question.system, question.user) for word in text.split()
    )
    if SMALLEST_CONTEXT <= reply.input_tokens < characters / MOST_CHARACTERS_IN_A_TOKEN:
        read = f"{reply.input_tokens:,} tokens"
        raise NoOpinion(f"the model's server read only {read}, which is too few for the request")


def due() -> QuerySet[Opinion]:
    unasked = Opinion.objects.filter(ends_by__gt=timezone.now(), asked_at=None)
    return unasked.filter(due_at__lte=timezone.now()).order_by("-is_awaited", "due_at")


def asked_today() -> QuerySet[Opinion]:
    return Opinion.objects.filter(asked_at__gte=start_of(timezone.now().date()))


def get_opinion(pk: UUID) -> None:
    """At most once, however many workers try."""
    if (opinion := due().select_related("action__run").filter(pk=pk).first()) is None:
        return
    policy, limits = opinion.action.policy_version.policy, active_policy().second_opinion
    try:
        _check_is_wanted(opinion, limits)
        question = question_on(opinion.action, policy, opinion.subgraph_state)
        if not _claim(pk, limits):
            return
        ending = ask(question, limits)
    except NoOpinion as problem:
        ending = Ending(problem=str(problem))
    if (ended := end(pk, ending)) and ended.p_wrong is not None:
        scoring.add_opinion(ended)


def _check_is_wanted(opinion: Opinion, limits: SecondOpinionSettings) -> None:
    """One that has been decided is still asked about, since that is evidence."""
    action = opinion.action
    if limits.model != opinion.model:
        raise NoOpinion("the policy no longer names its model")
    if action.run.pruned_at or action.status in (ActionStatus.CANCELLED, ActionStatus.EXPIRED):
        raise NoOpinion("the action had ended")


@transaction.atomic
def _claim(pk: UUID, limits: SecondOpinionSettings) -> bool:
    lock_name("second opinions")
    unclaimed, now = due().filter(pk=pk), timezone.now()
    if asked_today().count() >= limits.daily_limit and unclaimed.exists():
        raise NoOpinion(f"today's limit of {limits.daily_limit:,} is spent")
    return bool(unclaimed.update(asked_at=now, ends_by=now + limits.timeout + GRACE))


def start_due_requests(threads: ThreadsByKey) -> float:
    """A round of a worker's loop. Each request has a thread, and none takes a run's slot."""
    asking = [*threads.alive()]
    for pk in due().exclude(pk__in=asking).values_list("pk", flat=True)[: AT_ONCE - len(asking)]:
        threads.start(pk, partial(_attempt, pk))
    return LOOK_EVERY_SECONDS if active_policy().second_opinion.model else WHILE_OFF_EVERY_SECONDS


def _attempt(pk: UUID) -> None:
    try:
        get_opinion(pk)
    except Exception:
        logger.exception("The second opinion on action %s failed", pk)
        end(pk, Ending(problem="of a fault, which the worker's log describes"))
