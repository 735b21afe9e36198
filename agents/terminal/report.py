"""Tell how a run goes: its steps, the reviews that it waits on, and how it ends."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings

from agents.loading.run_options import RunOptions
from agents.runtime.registry import LoadedAgent
from agents.terminal.prompts import is_numbered
from agents.terminal.screen import Screen, titled
from approvals.core.runs.steps import state_at, state_under_review
from approvals.models import Review, ReviewKind, Run, RunStatus
from approvals.values.text import as_text, one_line

_LOOK_EVERY_SECONDS = 0.1
_USUAL_ADDRESS = "http://127.0.0.1:8000"


class Report:
    def __init__(self, run: Run, agent: LoadedAgent, screen: Screen) -> None:
        self.run, self.agent, self.screen = run, agent, screen
        options = RunOptions.of(run)
        self.keys = options.override(agent.conversation_keys)
        self.is_conversation = options.interactive or agent.interactive
        self._steps_told = run.steps.count()

    def begun(self) -> None:
        self.screen.event("run", run=str(self.run.pk), agent=self.run.agent)
        self.screen.remark(f"Run {self.run.pk} of {self.run.agent}")

    @contextmanager
    def steps_as_they_come(self) -> Iterator[None]:
        """From the database, since another process may be the one that takes them."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(_LOOK_EVERY_SECONDS):
                self._tell_new_steps()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
        self._tell_new_steps()

    def review(self, review: Review) -> None:
        screen, state = self.screen, state_under_review(review)
        state = state | review.state_edit if review.state_edit else state
        displayed = self.keys.displayed(state) if isinstance(state, dict) else {}
        screen.event("review", **self._summary(review), state=state, display=displayed)
        if screen.format != "raw":
            screen.say()
        if review.problem:
            screen.warn(review.problem)
        if review.kind == ReviewKind.QUESTION:
            for key, value in displayed.items():
                screen.quote(key, value)
            self._question(review)
        elif review.kind == ReviewKind.BREAKPOINT:
            screen.say(review.prompt, bold=True)
            screen.quote("State", state)
        else:
            self._request(review)

    def decided(self, review: Review, verdict: str, by: str) -> None:
        self.screen.event("decision", review=str(review.pk), verdict=verdict, by=by)

    def parked(self, why: str) -> None:
        reviews = [self._summary(review) for review in Review.objects.open().filter(run=self.run)]
        self._last_words("parked", reason=why, reviews=reviews)
        links = [f"Review: {review['link']}" for review in reviews]
        lines = ["", why, f"Run {self.run.pk} is parked.", *links]
        self.screen.result("\n".join([*lines, f"Resume: hitl resume {self.run.short_id}"]))

    def ended(self) -> None:
        error = self.run.error
        state = self._last_words(self.run.status, error=error or None)
        if self.run.status != RunStatus.COMPLETED:
            self.screen.warn(titled(f"Run {self.run.status}", error))
        elif self.is_conversation and isinstance(state, dict) and self.keys.is_complete(state):
            self._closing(state)
        elif self.screen.format == "raw":
            self.screen.result(as_text(state))
        else:
            self.screen.result("\n" + titled("Completed", state))

    def _tell_new_steps(self) -> None:
        for step in self.run.steps.filter(number__gte=self._steps_told).defer("patch"):
            self._steps_told = step.number + 1
            for node in (node for node in step.nodes if node in self.agent.nodes):
                if self.screen.format == "stream":
                    self.screen.event("step", node=node, state=state_at(self.run, step.number))
                elif not self.is_conversation:
                    self.screen.remark(f"✓ {node}")

    def _question(self, review: Review) -> None:
        payload = review.payload
        if review.prompt:
            self.screen.quote("Agent", review.prompt)
        if review.raised_by_graph and payload not in (review.prompt, {"question": review.prompt}):
            self.screen.quote("Details" if review.prompt else "Agent", payload)
        self._earlier(review)
        numbered = is_numbered(review)
        for number, label in enumerate(review.buttons or review.choices or (), start=1):
            mark = f"{number}." if numbered else "-"
            self.screen.say(f"  {mark} {one_line(label, 200)}")
        if review.schema and review.schema.get("type") != "string" and not review.choices:
            self.screen.quote("Answer in JSON that fits", review.schema)

    def _earlier(self, review: Review) -> None:
        for item in review.left_out:
            asked = item.payload if isinstance(item, Review) else {item.tool: item.args}
            self.screen.quote(f"Earlier ({item.get_status_display().lower()})", asked)

    def _request(self, review: Review) -> None:
        screen, action = self.screen, review.action
        screen.say(f"{review.get_kind_display()} ({review.tier} review)", bold=True)
        if action:
            screen.quote("Tool", action.tool)
            screen.quote("Arguments", action.args)
            if action.amount:
                screen.quote("Cost", action.shown_cost)
        elif review.kind == ReviewKind.OUTPUT:
            screen.quote("Draft", review.args["text"])
        if review.prompt:
            screen.quote("Agent", review.prompt)
        if review.pending:
            screen.quote("Pending", review.pending)
        if action and review.kind == ReviewKind.RERUN and action.code:
            screen.quote("Code", action.code)
        self._earlier(review)
        if review.state_edit:
            screen.quote("State edit", review.state_edit)
        for reason in review.reasons:
            screen.quote("Why", reason)

    def _closing(self, state: dict[str, Any]) -> None:
        # The last question often stays in the state, beside closing words under another key.
        pauses = self.run.reviews.exclude(kind=ReviewKind.SPOT_CHECK)
        asked = pauses.values_list("prompt", flat=True).last()
        text = self.keys.question_in({k: v for k, v in state.items() if v != asked})
        lines = [*([("Agent", text)] if text else []), *self.keys.displayed(state).items()]
        if self.screen.format == "raw":
            self.screen.result("\n".join(as_text(value) for _, value in lines))
        else:
            self.screen.result("\n".join(["", *(titled(key, value) for key, value in lines)]))

    def _last_words(self, type: str, **details: Any) -> Any:
        state = state_at(self.run)
        self.screen.event(type, run=str(self.run.pk), **details, state=state)
        if self.screen.format == "json":
            self.screen.json_line(state)
        return state

    def _summary(self, review: Review) -> dict[str, Any]:
        return {
            "id": str(review.pk),
            "kind": review.kind,
            "link": (settings.HITL_BASE_URL or _USUAL_ADDRESS) + review.get_absolute_url(),
            "prompt": review.prompt,
            "choices": review.choices,
            "tool": review.tool or None,
            "args": review.args,
        }
