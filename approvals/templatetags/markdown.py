"""Render an agent's Markdown so that it runs nothing, loads nothing and hides nothing."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.common.normalize_url import normalizeLink
from markdown_it.token import Token

from approvals.templatetags.display import figure, show, whole
from approvals.values.attachments import DATA_URL, Attachment, attachment_in, without_base64
from approvals.values.text import as_text, spell_out

register = template.Library()

LONGEST = 20_000  # characters, pictures aside; more is slow to parse, and is shown as plain text
HEADINGS_DEMOTED_BY = 2

# Set aside before parsing: data URLs, which are long; the sign in 2*3*4, which would read as
# 234; and the bracket that marks what was set aside.
_SET_ASIDE = re.compile(rf"{DATA_URL.pattern}|(?<=\d)\*+(?=\d)|⟦", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"⟦(\d+)⟧|⟦U\+([0-9A-F]+)⟧")
# No user name before the host, as in https://bank.example@other.example.
_FOLLOWABLE = re.compile(r"https?://[^/?#@\\]+([/?#].*)?|mailto:.+", re.IGNORECASE)
_ALIGNMENTS = {"text-align:right": "align-right", "text-align:center": "align-center"}


class _Parser(MarkdownIt):
    """Leaves addresses as they are written. `_Renderer` decides which become links."""

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True

    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return link


# A reference definition shows as nothing, and an entity can spell an invisible character.
_PARSER = _Parser("js-default").disable(["reference", "entity"])


@register.filter
def markdown(value: Any) -> SafeString:
    """A `<div class="markdown">`."""
    text = "" if value is None else as_text(value, indent=2)
    renderer = _Renderer()
    # The parser would drop or trim some invisible characters.
    source = spell_out(_SET_ASIDE.sub(renderer.set_aside, text), "⟦{}⟧")
    if len(source) <= LONGEST:
        tokens = _PARSER.parse(source)
        # Markdown drops some text, such as a table's cells beyond its heading's.
        if _letters(source) <= _letters("".join(_texts_in(tokens))):
            return format_html('<div class="markdown">{}</div>', renderer.html(tokens))
    return format_html('<div class="markdown text">{}</div>', whole(without_base64(text)))


class _Renderer:
    def __init__(self) -> None:
        self._set_aside: list[str] = []
        self._links: list[Token] = []

    def set_aside(self, found: re.Match[str]) -> str:
        self._set_aside.append(found[0])
        return f"⟦{len(self._set_aside) - 1}⟧"

    def html(self, tokens: list[Token]) -> SafeString:
        # The text of <https://example.com> is its address, which the link's end shows.
        repeats = {index + 1 for index, token in enumerate(tokens) if _opens_autolink(token)}
        return mark_safe("".join(self._token(t) for i, t in enumerate(tokens) if i not in repeats))

    def _token(self, token: Token) -> str:
        match token.type:
            case "inline":
                return self.html(token.children or [])
            case "code_inline":
                return format_html("<code>{}</code>", self._text(token.content))
            case "fence" | "code_block":
                info = format_html('<span class="quiet">{}</span>\n', self._text(token.info))
                code = self._text(token.content.removesuffix("\n"))
                return format_html('<pre class="code">{}{}</pre>', info if token.info else "", code)
            case "softbreak" | "hardbreak":
                return "<br>\n"
            case "image":
                return self._image(token)
            case "link_open":
                self._links.append(token)
                return ""
            case "link_close":
                return self._address(self._links.pop())
        return _tag(token) if token.tag else self._text(token.content)

    def _address(self, link: Token) -> str:
        """Only the address itself is a link, so its words cannot pass for another."""
        written = self._restored(str(link.attrs["href"]))
        address = normalizeLink(written)
        shown = show(without_base64(written))
        if _FOLLOWABLE.fullmatch(address) and spell_out(written) == written:
            anchor = '<a href="{0}" target="_blank" rel="noopener noreferrer nofollow">{0}</a>'
            shown = format_html(anchor, address)
        if link.markup == "autolink":
            return shown
        title = self._text(f" “{link.attrs['title']}”") if "title" in link.attrs else ""
        return format_html(" ({}{})", shown, title)

    def _image(self, image: Token) -> str:
        address = self._restored(str(image.attrs["src"]))
        name = self._restored(f"{image.content} {image.attrs.get('title', '')}".strip())
        found = attachment_in(address) or Attachment("Picture", address=address)
        return figure(replace(found, name=without_base64(name)))

    def _text(self, text: str) -> SafeString:
        return show(without_base64(self._restored(text)))

    def _restored(self, text: str) -> str:
        return _PLACEHOLDER.sub(
            lambda found: self._set_aside[int(found[1])] if found[1] else chr(int(found[2], 16)),
            text,
        )


def _opens_autolink(token: Token) -> bool:
    return token.type == "link_open" and token.markup == "autolink"


def _tag(token: Token) -> str:
    if token.hidden:
        return ""
    name = token.tag
    if token.type.startswith("heading"):
        name = f"h{min(6, int(name[1]) + HEADINGS_DEMOTED_BY)}"
    if token.nesting < 0:
        return f"</{name}>\n" if token.block else f"</{name}>"
    if name == "table":  # so that a keyboard can scroll it
        return '<table tabindex="0">'
    if name == "li" and token.info:  # its number as written, which may be an amount or a year
        return f'<li value="{int(token.info)}">'
    alignment = _ALIGNMENTS.get(str(token.attrs.get("style")))  # the CSP forbids inline styles
    return f'<{name} class="{alignment}">' if alignment else f"<{name}>"


def _texts_in(tokens: list[Token]) -> Iterator[str]:
    for token in tokens:
        if token.type == "inline":
            yield from _texts_in(token.children or [])
        elif token.markup != "autolink":
            yield token.content + token.info
            yield from (str(token.attrs.get(name, "")) for name in ("href", "src", "title"))


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))
