"""Open a review for each question that a node asks, and give the node its own answer back."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any
from uuid import UUID, uuid4

from agents.internals.hooks.interrupts import slot_ids
from agents.runtime.gate.journal import Journal
from agents.runtime.gate.left_out import LeftOut
from agents.runtime.gate.tool_calls import has_edit_on_its_way
from agents.runtime.interrupts.asking_code.reading import read_asking_code
from agents.runtime.interrupts.formats import question, read_interrupt
from agents.runtime.interrupts.formats.base import Item, Outcome
from agents.runtime.interrupts.graph_approvals import GraphApprovals, Lock
from agents.sdk.call_identity.digests import Entry, Identity, Particulars
from agents.sdk.host import ActionRejected, CallSite, Consultation, Interruption
from agents.sdk.plain_json import to_json
from agents.sdk.visits import Pause
from approvals.core.locks import review_by_id, review_in
from approvals.core.policies import active_policy
from approvals.core.reviews.lifecycle import ReviewRequest, describe, open_review, reopen, set_form
from approvals.core.secrets import conceal
from approvals.models import Review, ReviewKind, ReviewStatus, Run
from approvals.policy.payloads import tier_of_payload
from approvals.values.answers import is_a_no

_INTERRUPT = "interrupt"


class InterruptReviews:
    def __init__(self, journal: Journal) -> None:
        self.journal, self.approvals = journal, GraphApprovals(journal)
        # By task, for telling whether a failure followed straight from an answer.
        self.last_answers: dict[str, list[UUID]] = {}
        self.acting_tasks: set[str] = set()

    def consult(self, asked: Consultation) -> Any:
        """The answer to `ask`, `review_output` or `hand_over`. Pauses until there is one."""
        request = ReviewRequest(
            kind=asked.kind,
            prompt="" if asked.kind == "output" else asked.text,
            payload=asked.text,
            choices=asked.choices,
            schema=asked.schema,
        )
        run = self.journal.turn.run
        with self._lock_if_needed() as lock:
            review = self._find_or_open(lock, asked.site, asked.kind, request)
            if is_ready := not (review.is_open or has_edit_on_its_way(review)):
                self.journal.mark_delivered(review)
        if not is_ready:
            raise Pause.until(review.pk)
        if review.kind == ReviewKind.QUESTION:
            self.last_answers[asked.site.visit.task] = [review.pk]
        if review.status == ReviewStatus.APPROVED:
            return run.reveal(review.args["text"])
        if review.status == ReviewStatus.ANSWERED:
            return run.reveal(review.answer)
        raise ActionRejected(run.reveal(review.reason))

    def reply_to(self, asked: Interruption) -> Any:
        """What a graph's own `interrupt()` returns, once all that it asks about is decided."""
        payload, visit = to_json(asked.value), asked.site.visit
        format, items = read_interrupt(payload, to_json(asked.schema))
        own = {"payload": payload, "raised_by_graph": True, "node": visit.node_path}
        items = [replace(item, request=replace(item.request, **own)) for item in items]
        # Release 0.1 filed each under LangGraph's id for it, and recorded no path.
        count = self.journal.count_without_path(visit)
        scopes = {asked.site.scope, *slot_ids(visit.namespace, count and count + 100)}
        # It is in no step, where secrets are looked for. Those found here are hidden in all of it.
        conceal(self.journal.turn.run, payload, self.journal.turn.secret_names)
        with self._lock_if_needed() as lock:
            if items[0].tool is None:
                reviews = [self._question(lock, asked, item, scopes) for item in items]
                waiting, outcomes = [r.pk for r in reviews], self._answers(lock, reviews, items)
            else:
                actions = self.approvals.propose(lock, asked, items, scopes)
                reviews = list(lock().reviews.filter(action__in=actions))
                waiting = [action.pk for action in actions]
                outcomes = self.approvals.outcomes(lock(), actions, items, reviews)
        if outcomes is None:
            raise Pause.until(*waiting)
        self.last_answers[visit.task] = [review.pk for review in reviews]
        visit.overruled.update(outcome.tool for outcome in outcomes if outcome.verdict != "approve")
        return format.reply(outcomes)

    def unheard_refusal(self, entries: Iterable[Entry]) -> bool:
        """Whether a node ended without asking again what a person had said no to.

        `if amount > limit() and not interrupt(...)` does that once the limit has been raised.
        """
        asked = [e for e in entries if e.is_question or e.identity.name.startswith("approval:")]
        ids = [entry.id for entry in asked if not entry.identity.delivered]
        # One that it asked instead has had a decision of its own.
        if not ids or asked[-1].identity.delivered:
            return False
        reviews = Review.objects.filter(pk__in=ids, state_edit=None)
        return self.approvals.any_refused(ids) or any(map(_is_refused, reviews))

    @contextmanager
    def _lock_if_needed(self) -> Iterator[Lock]:
        """Most questions of a node that runs again have nothing to store."""
        with ExitStack() as stack:
            yield cache(lambda: stack.enter_context(self.journal.locked_run()))

    def _question(self, lock: Lock, asked: Interruption, item: Item, scopes: set[str]) -> Review:
        request = item.request
        if asked.frame and request.schema is None:
            request = question.as_understood(request, read_asking_code(asked.frame))
        review = self._find_or_open(lock, asked.site, _INTERRUPT, request, scopes)
        if not _has_form_of(review, request):
            # The code has changed since the question was asked, or was not read then.
            set_form(review, request.concealed(lock()), active_policy().agent(review.agent))
            describe(review)
            review.version += review.is_open
            review.save()
        return review

    def _answers(
        self, lock: Lock, reviews: list[Review], items: list[Item]
    ) -> list[Outcome] | None:
        run = self.journal.turn.run
        fresh = [review for review in reviews if not review.identity.get("delivered")]
        for review in fresh:
            is_answered = review.status == ReviewStatus.ANSWERED
            if is_answered and (errors := review.problem_with(review.answer)):
                reopen(
                    review_in(lock(), review),
                    f"The last answer does not fit. {' '.join(errors.values())}",
                )
        if not all(has_reply(review) and not has_edit_on_its_way(review) for review in reviews):
            return None
        for review in fresh:
            self.journal.mark_delivered(review)
        return [answer_in(run, review, item) for review, item in zip(reviews, items, strict=True)]

    def _find_or_open(
        self,
        lock: Lock,
        site: CallSite,
        name: str,
        request: ReviewRequest,
        scopes: Collection[str] = (),
    ) -> Review:
        """A question is its text and its choices, and a graph's own is its whole payload."""
        id, choices = uuid4(), None if request.raised_by_graph else request.choices
        value = {"payload": request.payload, "choices": choices}
        identity: Identity = self.journal.identity(site, name, Particulars(value), str(id))
        if entry := self.journal.find(site, identity, value, scopes=scopes):
            review = self.journal.as_loaded.unchanged_question(entry.id)
            if review and entry.identity.path and _has_form_of(review, request):
                return review
            run, (review,) = lock(), review_by_id(UUID(entry.id))
            review.run, entry.is_settled = run, not review.is_open
            self.journal.give_path(review, entry, identity)
            return review
        run, new = lock(), Entry(str(id), identity, value)
        if request.raised_by_graph:
            tier, reasons = tier_of_payload(active_policy(), request.payload)
            request = replace(request, tier=tier, reasons=reasons)
        request = replace(
            request.concealed(run, self.journal.turn.secret_names),
            id=id,
            key=f"{name}:{id}",
            checkpoint=site.visit.checkpoint,
            in_subgraph=site.visit.in_subgraph,
            identity=identity.to_json(),
            earlier=LeftOut(self.journal, site, new).for_review(run),
        )
        self.journal.add(site, new)
        return open_review(run, request)


def _has_form_of(review: Review, request: ReviewRequest) -> bool:
    form = [request.node, request.expected, request.choices]
    return bool(review.run.reveal([review.node, review.expected, review.choices]) == form)


def _is_refused(review: Review) -> bool:
    if review.status != ReviewStatus.ANSWERED:
        return review.status == ReviewStatus.REJECTED
    expected = review.expected_answer
    return expected.is_refusal(review.answer) if expected else is_a_no(review.answer)


def answer_in(run: Run, review: Review, item: Item) -> Outcome:
    if review.status == ReviewStatus.ANSWERED:
        return Outcome("answer", item.name, content=run.reveal(review.answer))
    return Outcome("reject", item.name, content=run.reveal(review.reason))


def has_reply(review: Review) -> bool:
    is_declined = review.status == ReviewStatus.REJECTED and not review.rejection_cancels_run
    return is_declined or review.status == ReviewStatus.ANSWERED
