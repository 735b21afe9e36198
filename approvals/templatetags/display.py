"""Filters for every template. Text from an agent or a user goes through `show` or `plain`."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from approvals.core.reviews.noticing import Noticed
from approvals.models import Review
from approvals.values import text
from approvals.values.attachments import Attachment, without_base64
from approvals.values.gists import Start
from approvals.values.money import Money
from approvals.values.strict_json import parse_json
from approvals.values.text import spell_out
from approvals.values.wording import in_a_line, plain_number
from approvals.views.access import way_back
from approvals.views.reviews import rows

register = template.Library()
register.filter("money", lambda amount, currency: Money(amount, currency))
register.filter("label", text.label)
register.filter("counted", text.counted)
register.filter("without_base64", without_base64)
register.filter("arguments", rows.arguments_of)
register.filter("arguments_on_page", rows.arguments_on_page)
register.filter("subject", rows.subject_of)
register.filter("ending", rows.ending_of)

FOLD_AFTER = 2_000
LINE = 160
VALUE = 80
MOST_VALUES = 8
MOST_FIELDS = 50
LONGEST_ADDRESS = 500
_BETWEEN = mark_safe('<span class="between"> · </span>')


@register.filter
def show(value: Any) -> SafeString:
    """Escaped, with invisible characters marked."""
    marked = '<mark class="invisible" title="An invisible character">{}</mark>'
    return mark_safe(spell_out(escape(_as_text(value)), marked))


@register.filter
def plain(value: Any) -> str:
    """The same for an attribute or a title, where there can be no markup."""
    return spell_out(_as_text(value))


@register.filter
def whole(value: Any, fold_after: int = FOLD_AFTER) -> SafeString:
    """All of it, with the end folded. For what is being approved."""
    full = _as_text(value)
    if len(full) <= 2 * fold_after:
        return show(full)
    return format_html(
        '{}<details class="rest"><summary>{} more characters</summary>{}</details>',
        show(full[:fold_after]),
        f"{len(full) - fold_after:,}",
        show(full[fold_after:]),
    )


@register.simple_tag(takes_context=True)
def excerpt(context: template.Context, value: Any) -> SafeString:
    """The start of it, with a link to this page, or `rest_at`, in full. It can be megabytes."""
    full, cut = _as_text(value), value.rest if isinstance(value, Start) else 0
    wants_all = context.get("in_full") or "full" in context["request"].GET
    if not cut and (len(full) <= 2 * FOLD_AFTER or wants_all):
        return whole(full)
    query = context["request"].GET.copy()
    query["full"] = "1"
    rest = f"{cut or len(full) - FOLD_AFTER:,} more characters"
    address = f"{context.get('rest_at', '')}?{query.urlencode()}"
    return show(full[:FOLD_AFTER]) + format_html('<a class="rest" href="{}">{}</a>', address, rest)


@register.simple_tag(takes_context=True)
def back_field(context: template.Context) -> str:
    """For a form that returns to its page. One that a POST drew may have no address to open."""
    request = context["request"]
    if request.method != "POST":
        return ""
    return format_html('<input type="hidden" name="back" value="{}">', way_back(request))


@register.filter
def line(value: Any, limit: int = LINE) -> SafeString:
    return show(text.one_line(_as_text(value, indent=None), limit))


@register.filter
def gist(args: Any, limit: int = LINE) -> SafeString:
    """Arguments on one line."""
    return line(_gist(args), limit)


@register.filter
def side_by_side(values: dict[str, Any]) -> SafeString:
    """Labelled values for a row, each cut short so that a long one does not hide the rest."""
    item = '<span class="value"><span class="quiet">{}:</span> {}{}</span>'
    shown = pairs(values)[:MOST_VALUES]
    parts = (
        (line(name, VALUE), line(in_a_line(value), VALUE), _BETWEEN if nth < len(shown) else "")
        for nth, (name, value) in enumerate(shown, 1)
    )
    others = max(0, len(values) - MOST_VALUES) + getattr(values, "left_out", 0)
    more = f" · and {others:,} more" if others else ""
    return format_html("{}{}", format_html_join("", item, parts), more)


@register.filter
def is_cut_short(values: dict[str, Any]) -> bool:
    """Whether `side_by_side` leaves anything out."""
    texts = [*values, *map(in_a_line, values.values())]
    return len(values) > MOST_VALUES or any(len(each) > VALUE for each in texts)


@register.filter
def is_long(args: Any) -> bool:
    """Whether their gist leaves anything out."""
    return len(_gist(args)) > LINE


@register.filter
def joined(parts: Iterable[str]) -> str:
    """Unlike `join`, it leaves the escaping to `show`."""
    return " · ".join(parts)


@register.filter
def figure(attachment: Attachment) -> SafeString:
    """Draw a picture that is embedded in a message, and describe any other attachment.

    Made of inline elements, since Markdown puts it inside a paragraph.
    """
    title, facts = show(attachment.title), show(joined(attachment.facts))
    rows = [format_html('<span><b>{}</b> <span class="quiet">{}</span></span>', title, facts)]
    if url := attachment.picture_url:
        rows.append(format_html('<img src="{}" alt="{}">', url, plain(attachment.title)))
        rows.append(SafeString('<label><input type="checkbox">Enlarge</label>'))
    if attachment.address:
        rows.append(format_html("<code>{}</code>", line(attachment.address, LONGEST_ADDRESS)))
    if attachment.why_not_shown:
        rows.append(format_html('<span class="quiet">{}</span>', attachment.why_not_shown))
    content = format_html_join(" ", "{}", ((row,) for row in rows))
    return format_html('<span class="attachment">{}</span>', content)


@register.filter
def in_words(answer: Any, review: Review) -> Any:
    return review.rules.answer_in_words(review, answer)


@register.filter
def noticed(review: Review) -> Noticed:
    """For a form on a page that shows the review's notes and claim."""
    return Noticed.all_of(review)


@register.filter
def pairs(value: Any) -> list[tuple[Any, Any]]:
    """In a template, `value.items` would find a key named `items` first."""
    return list(value.items()) if isinstance(value, dict) else []


@register.filter
def fields_in(result: Any) -> dict[str, Any]:
    """Tools often return an object as JSON text."""
    with suppress(ValueError):
        parsed = parse_json(result) if isinstance(result, str) else result
        if isinstance(parsed, dict) and len(parsed) <= MOST_FIELDS:
            return parsed
    return {}


@register.filter
def is_text(value: Any) -> bool:
    return isinstance(value, str)


@register.filter
def when(moment: datetime | None) -> str:
    """In UTC, until the page's script puts it in the viewer's zone."""
    if moment is None:
        return ""
    utc = f"{moment.day} {moment:%b %Y, %H:%M} UTC"
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(timespec="seconds"), utc)


@register.filter
def time_left(review: Review) -> str:
    if review.expires_at is None:
        return "No deadline"
    minutes = (review.expires_at - timezone.now()) // timedelta(minutes=1)
    if minutes < 1:
        return "Overdue" if minutes < 0 else "Under 1 min left"
    if minutes < 120:
        return f"{minutes} min left"
    return f"{minutes // 60} h left" if minutes < 48 * 60 else f"{minutes // 1440} days left"


def _gist(args: Any) -> str:
    def written(value: Any) -> str:
        return plain_number(value) if isinstance(value, float) else text.as_text(value)[: 4 * LINE]

    return joined(f"{key}: {written(value)}" for key, value in pairs(args))


def _as_text(value: Any, indent: int | None = 2) -> str:
    is_json = value is None or isinstance(value, dict | list | bool)
    return text.as_text(value, indent) if is_json else str(value)
