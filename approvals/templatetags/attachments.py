"""Draw a picture that is embedded in a message, and describe any other attachment."""

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from approvals.templatetags.display import joined, line, plain, show
from approvals.values.attachments import Attachment, without_base64

register = template.Library()
register.filter("without_base64", without_base64)

LONGEST_ADDRESS = 500


@register.filter
def figure(attachment: Attachment) -> SafeString:
    """Made of inline elements, since Markdown puts it inside a paragraph."""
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
