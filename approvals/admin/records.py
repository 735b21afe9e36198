"""What has happened. Read only, with secrets masked."""

from typing import Any

from django.contrib import admin
from django.utils.html import format_html, format_html_join

from approvals.admin.base import ReadOnlyPage, preformatted
from approvals.models import Action, AuditEvent, Decision, Review, Run
from approvals.models.audit import AREAS
from approvals.policy.scoring import describe_facts
from approvals.policy.vocabulary import TIERS
from approvals.values.invisible import spell_out
from approvals.values.text import one_line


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
    list_display = ["tool", "agent", "amount", "tier", "score", "status", "created_at"]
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
    def amount(self, action: Action) -> str:
        return action.shown_cost

    @admin.display(description="Run")
    def in_run(self, action: Action) -> str:
        return _link(action.run)

    def arguments(self, action: Action) -> str:
        return preformatted(action.run.secrets.mask(action.args))

    def as_proposed(self, action: Action) -> str:
        proposed = action.run.secrets.mask(action.proposed_args)
        return preformatted(proposed) if action.was_edited else "The same: nobody edited it."

    def why(self, action: Action) -> str:
        return _lines(action.run.secrets.mask(list(action.assessment.reasons)))

    def facts(self, action: Action) -> str:
        facts = action.assessment.facts
        return _lines([*describe_facts(facts).values(), *(f"Tagged {tag}" for tag in facts.tags)])

    @admin.display(description="Context")
    def history(self, action: Action) -> str:
        context = action.assessment.context
        lines = [f"Autonomy level: {context.autonomy or 'none'}"]
        if context.has_run_alone:
            lines.append("The tool had run alone for this person")
        if context.clean_approvals:
            lines.append(f"Unedited approvals in a row: {context.clean_approvals}")
        if action.cost:
            lines.append(f"Unapproved spend in the session: {context.session_spend}")
        return _lines(lines)

    @admin.display(description="Reason")
    def cause(self, action: Action) -> str:
        return spell_out(action.run.secrets.mask(action.reason) or "-")

    @admin.display(description="Result")
    def returned(self, action: Action) -> str:
        return preformatted(action.run.secrets.mask(action.result))


class DecisionAdmin(ReadOnlyPage):
    title = "Decisions"
    introduction = "Each person's say on a review. An edit is listed apart from its approval."
    ordering = ["-id"]
    list_display = ["verdict", "user", "on_review", "said", "created_at"]
    list_filter = ["verdict"]
    list_select_related = ["user", "review__run"]
    search_fields = ["user__username", "review__tool"]
    search_help_text = "By reviewer or tool."
    fields = ["verdict", "user", "on_review", "version", "created_at", "why", "given", "old", "new"]

    @admin.display(description="Review")
    def on_review(self, decision: Decision) -> str:
        return _link(decision.review)

    @admin.display(description="Reason")
    def said(self, decision: Decision) -> str:
        return one_line(self.why(decision), 80)

    @admin.display(description="Reason")
    def why(self, decision: Decision) -> str:
        return spell_out(decision.review.run.secrets.mask(decision.reason) or "-")

    @admin.display(description="Answer")
    def given(self, decision: Decision) -> str:
        return preformatted(decision.review.run.secrets.mask(decision.answer))

    @admin.display(description="Before the edit")
    def old(self, decision: Decision) -> str:
        return preformatted(decision.review.run.secrets.mask(decision.before))

    @admin.display(description="After the edit")
    def new(self, decision: Decision) -> str:
        return preformatted(decision.review.run.secrets.mask(decision.after))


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
    list_display = ["kind", "actor", "about", "summary", "at"]
    list_filter = [AreaFilter]
    list_select_related = ["run", "review__run"]
    search_fields = ["kind", "actor"]
    search_help_text = "By kind or actor."
    fields = ["kind", "actor", "at", "about", "details"]

    def about(self, event: AuditEvent) -> str:
        subject = event.review or event.run
        return _link(subject) if subject else "-"

    @admin.display(description="Details")
    def summary(self, event: AuditEvent) -> str:
        parts = (f"{name}: {one_line(value, 60)}" for name, value in event.shown_data.items())
        return one_line(", ".join(parts), 100)

    def details(self, event: AuditEvent) -> str:
        return preformatted(event.shown_data or None)


def _link(subject: Run | Review) -> str:
    return format_html(
        '<a href="{}">{}</a>', subject.get_absolute_url(), one_line(str(subject), 60)
    )


def _lines(lines: list[str]) -> str:
    return format_html_join("", "<div>{}</div>", ((spell_out(line),) for line in lines))
