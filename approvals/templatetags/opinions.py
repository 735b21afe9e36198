from typing import Any

from django import template
from django.urls import reverse

from approvals.models import Opinion, Review

register = template.Library()

CONCERN_FROM, LIKELY_FROM = 0.3, 0.7


@register.filter
def is_a_concern(opinion: Opinion) -> bool:
    return opinion.is_shown and (opinion.p_wrong or 0) >= CONCERN_FROM


@register.filter
def tone(opinion: Opinion) -> str:
    """A low one is never green: it may be wrong, and must not invite a blind approval."""
    if not is_a_concern(opinion):
        return ""
    return "error" if (opinion.p_wrong or 0) >= LIKELY_FROM else "warning"


@register.filter
def chance(opinion: Opinion) -> str:
    p = opinion.p_wrong or 0
    return "Under 1%" if p < 0.01 else "Over 99%" if p > 0.99 else f"{p:.0%}"


@register.simple_tag
def source_address(source: dict[str, Any], review: Review, transcript: Any = None) -> str:
    """`transcript` is the one on this page, if there is one."""
    anchor = f"#source-{source.get('action') or source['message']}"
    if "run" in source:
        return f"{reverse('run', args=[source['run']])}?full=1{anchor}"
    is_here = transcript and source["message"] > transcript.earlier
    return anchor if is_here else f"{review.get_absolute_url()}?full=1{anchor}"
