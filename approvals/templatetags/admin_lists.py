from collections.abc import Iterable, Mapping
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import capfirst

register = template.Library()


@register.filter
def labelled(cells: Iterable[SafeString], headers: Iterable[Mapping[str, Any]]) -> list[SafeString]:
    """Django's rendered cells, each with its column's name for a phone to show beside it."""
    return [
        mark_safe(cell.replace(" ", format_html(' data-label="{}" ', capfirst(header["text"])), 1))
        for cell, header in zip(cells, headers, strict=True)
    ]
