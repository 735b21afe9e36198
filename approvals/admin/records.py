"""What has happened. Read only."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import F, Q
from django.utils.html import format_html, format_html_join

from approvals.admin.base import ReadOnlyPage, preformatted
from approvals.audit.entries import Entry, entries_for
from approvals.audit.search import Search
from approvals.audit.wording import sentence
from approvals.models import (
    Action,
    AuditEvent,
    Decision,
    Review,
    ReviewKind,
    ReviewStatus,
    Run,
    Verdict,
)
from approvals.models.audit import AREAS
from approvals.policy.scoring import describe_facts
from approvals.policy.vocabulary import TIERS
from approvals.values.money import Money
from approvals.values.text import one_line, spell_out


class TierFilter(admin.SimpleListFilter):
    title = parameter_name = "tier"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        return [(tier, tier.title()) for tier in TIERS]

    def queryset(self, request: Any, queryset: Any) -> Any:
        return queryset.filter(tier=self.value()) if self.value() else queryset


class ActionAdmin(ReadOnlyPage):
    title = "Actions"
    introduction = "Every tool call, whether it ran alone or waited for a person."
    ordering = ["-created_at"]
    list_display = ["tool", "agent", "costs", "tier", "score", "status", "created_at"]
    list_filter = [TierFilter, "status"]
    search_fields = ["tool", "agent", "on_behalf_of"]
    search_help_text = "By tool, agent or person."
    fieldsets = [
        (None, {"fields": ["tool", "in_run", "account", "on_behalf_of", "created_at"]}),
        ("Call", {"fields": ["arguments", "as_proposed"]}),
        ("Assessment", {"fields": ["tier", "score", "why", "facts", "history", "policy_version"]}),
        ("Outcome", {"fields": ["status", "held", "attempts", "cause", "returned", "ended_at"]}),
    ]

    @admin.display(description="Cost", ordering="cost")
    def costs(self, action: Action) -> str:
        return action.shown_cost

    @admin.display(description="Run")
    def in_run(self, action: Action) -> str:
        return _link(action.run)

    def arguments(self, action: Action) -> str:
        return preformatted(action.args)

    def as_proposed(self, action: Action) -> str:
        proposed = action.proposed_args
        return preformatted(proposed) if action.was_edited else "The same: nobody edited it."

    def why(self, action: Action) -> str:
        return _lines(list(action.assessment.reasons))

    def facts(self, action: Action) -> str:
        facts = action.assessment.facts
        words = describe_facts(facts)
        if action.amount is None:
            words["cost"] = "Cost: Not stated"
        if action.confidence is None:
            words["doubt"] = "Confidence: Not stated"
        return _lines([*words.values(), *(f"Tagged {tag}" for tag in facts.tags)])

    @admin.display(description="Context")
    def history(self, action: Action) -> str:
        context = action.assessment.context
        lines = [f"Autonomy level: {context.autonomy or 'none'}"]
        if context.has_run_alone:
            lines.append("The tool had run alone for this person")
        if context.clean_approvals:
            lines.append(f"Unedited approvals in a row: {context.clean_approvals}")
        if action.cost:
            spend = context.session_spend
            shown = "Not known" if spend is None else Money(spend, action.cost_currency)
            lines.append(f"Unapproved spend in the session: {shown}")
        if action.grant:
            lines.append(f"Let through by {action.grant.given_by}'s grant {action.grant_id}")
        return _lines(lines)

    @admin.display(description="Reason")
    def cause(self, action: Action) -> str:
        return spell_out(action.reason or "-")

    @admin.display(description="Result")
    def returned(self, action: Action) -> str:
        return preformatted(action.result)


class VerdictFilter(admin.SimpleListFilter):
    title = parameter_name = "verdict"
    _CHECK, _APPROVE = Q(review__kind=ReviewKind.SPOT_CHECK), Q(verdict=Verdict.APPROVE)
    _COUNTS = Q(withdrawn_at=None, version=F("review__version")) | Q(verdict=Verdict.EDIT)
    _OTHERS = {
        "right": ("Found right", _CHECK & _APPROVE),
        "wrong": ("Found wrong", _CHECK & ~_APPROVE),
        "void": ("No longer counts", ~_COUNTS),
    }

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        return [*Verdict.choices, *((key, name) for key, (name, _) in self._OTHERS.items())]

    def queryset(self, request: Any, queryset: Any) -> Any:
        if not (chosen := self.value()):
            return queryset
        if chosen in self._OTHERS:
            return queryset.filter(self._OTHERS[chosen][1])
        return queryset.filter(self._COUNTS, ~self._CHECK, verdict=chosen)


class DecisionAdmin(ReadOnlyPage):
    title = "Decisions"
    introduction = (
        "Each person's say on a review. An edit is listed apart from its approval, and a spot "
        "check is a finding afterwards."
    )
    ordering = ["-id"]
    list_display = ["say", "user", "on_review", "said", "created_at"]
    list_filter = [VerdictFilter]
    list_select_related = ["user", "review__run"]
    search_fields = ["user__username", "review__tool"]
    search_help_text = "By reviewer or tool."
    fields = ["say", "user", "on_review", "version", "created_at", "why", "given", "old", "new"]

    def render_change_form(self, request: Any, context: Any, *args: Any, **kw: Any) -> Any:
        context["subtitle"] = None  # Django's would call a spot check an approval
        return super().render_change_form(request, context, *args, **kw)

    @admin.display(description="Verdict")
    def say(self, decision: Decision) -> str:
        review = decision.review
        if review.is_spot_check:
            return "Found right" if decision.verdict == Verdict.APPROVE else "Found wrong"
        if decision.withdrawn_at:
            return "Vote withdrawn"
        if decision.verdict != Verdict.EDIT and decision.version != review.version:
            return "Voted on an earlier version"
        if decision.verdict == Verdict.APPROVE and review.status != ReviewStatus.APPROVED:
            return "Voted to approve"  # which has not been enough
        return decision.get_verdict_display()

    @admin.display(description="Review")
    def on_review(self, decision: Decision) -> str:
        return _link(decision.review)

    @admin.display(description="Reason")
    def said(self, decision: Decision) -> str:
        return one_line(self.why(decision), 80)

    @admin.display(description="Reason")
    def why(self, decision: Decision) -> str:
        return spell_out(decision.reason or "-")

    @admin.display(description="Answer")
    def given(self, decision: Decision) -> str:
        return preformatted(decision.answer)

    @admin.display(description="Before the edit")
    def old(self, decision: Decision) -> str:
        return preformatted(decision.before)

    @admin.display(description="After the edit")
    def new(self, decision: Decision) -> str:
        return preformatted(decision.after)


class AreaFilter(admin.SimpleListFilter):
    title = parameter_name = "area"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        return [(area, label) for area, (label, _) in AREAS.items()]

    def queryset(self, request: Any, queryset: Any) -> Any:
        area = AREAS.get(self.value() or "")
        return queryset.filter(kind__regex=area[1]) if area else queryset


class AuditEventAdmin(ReadOnlyPage):
    title = "Audit events"
    introduction = "Each is written together with the change that it records."
    ordering = ["-id"]
    list_display = ["summary", "read_as", "actor", "about", "at"]
    list_filter = [AreaFilter]
    list_select_related = ["review__run"]
    search_fields = ["kind"]  # so that there is a search box
    search_help_text = "By order, customer, tool, person, amount or id."
    fields = ["summary", "kind", "actor", "at", "about", "details"]

    def get_search_results(self, request: Any, queryset: Any, search_term: str) -> Any:
        search = Search(queryset, search_term.split())
        for note in search.notes:
            messages.info(request, note)
        return search.events, False

    def get_changelist_instance(self, request: Any) -> Any:
        page = super().get_changelist_instance(request)
        page.result_list = list(page.result_list)
        for entry in entries_for(page.result_list):
            vars(entry.event)["entry"] = entry
        return page

    def render_change_form(self, request: Any, context: Any, *args: Any, **kw: Any) -> Any:
        context["subtitle"] = f"Event {kw['obj'].pk}, with its kind as it was sealed"
        return super().render_change_form(request, context, *args, **kw)

    @admin.display(description="What happened")
    def summary(self, event: AuditEvent) -> str:
        entry = _entry_of(event)
        return spell_out(sentence(entry)) + (" (simulated)" if entry.is_simulated else "")

    @admin.display(description="Kind")
    def read_as(self, event: AuditEvent) -> str:
        return _entry_of(event).kind

    def about(self, event: AuditEvent) -> str:
        subject = event.review or event.run
        return _link(subject) if subject else "-"

    def details(self, event: AuditEvent) -> str:
        return preformatted(event.shown_data | event.text or None)


def _entry_of(event: AuditEvent) -> Entry:
    """A list has loaded its entries together."""
    return getattr(event, "entry", None) or entries_for([event])[0]


def _link(subject: Run | Review) -> str:
    return format_html(
        '<a href="{}">{}</a>', subject.get_absolute_url(), one_line(str(subject), 60)
    )


def _lines(lines: list[str]) -> str:
    return format_html_join("", "<div>{}</div>", ((spell_out(line),) for line in lines))
