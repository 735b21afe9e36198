import re
import smtplib
import ssl
from email.utils import make_msgid, parseaddr

from django.conf import settings
from django.core.mail import EmailMessage, get_connection

from approvals.integrations import transport as base
from approvals.integrations.transport import Refused, Undelivered

# The other 5xx codes are about logging in, encryption or the order of commands.
_REFUSALS = (501, *range(550, 557))
# Enhanced codes (RFC 3463): no such mailbox, one that takes no mail, or too large a message.
_ABOUT_THE_MAIL = re.compile(r"5\.(1\.([1-46]|10)|2\.[1-3]|3\.4)\b")
# Many servers refuse the sender or this host only once they have the recipient, under those codes.
_ABOUT_THE_SETUP = re.compile(
    r"5\.(1\.[78]|4\.5|7\.(8|9|2[3-7]))\b"
    r"|relay|authenticat|starttls|sender|send ?as|from address|not verified|helo|client host",
    re.IGNORECASE,
)


def send(address: str, subject: str, body: str) -> None:
    if not settings.HITL_MAIL:
        raise Undelivered("Mail is off in the worker. Set HITL_EMAIL_URL in every process.")
    if not address:
        raise Undelivered("The account has no email address.")
    sender_domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {
        "Auto-Submitted": "auto-generated",  # no out-of-office replies
        "Message-ID": make_msgid(domain=sender_domain),
    }
    connection = get_connection(timeout=base.TIMEOUT_SECONDS)
    try:
        EmailMessage(subject, body, to=[address], headers=headers, connection=connection).send()
    except OSError as error:
        failure = Refused if _is_permanent(error) else Undelivered
        raise failure(f"The mail server {_what_it_did(error)}.") from None


def _is_permanent(error: OSError) -> bool:
    """Whether it refuses this recipient or message, rather than something an operator can mend."""
    code, text = _reply_to_the_mail(error)
    words = re.sub(r"\S*@\S*", "", text)  # an address may hold any word
    is_setup = _ABOUT_THE_SETUP.search(words) and not _ABOUT_THE_MAIL.match(words)
    return code in _REFUSALS and not is_setup


def _reply_to_the_mail(error: OSError) -> tuple[int, str]:
    text: bytes | str
    match error:
        case smtplib.SMTPRecipientsRefused():
            code, text = next(iter(error.recipients.values()))
        case smtplib.SMTPDataError() | smtplib.SMTPSenderRefused(smtp_code=552):  # 552 is its size
            code, text = error.smtp_code, error.smtp_error
        case _:
            return 0, ""
    return code, text if isinstance(text, str) else text.decode(errors="replace")


def _what_it_did(error: OSError) -> str:
    match error:
        case smtplib.SMTPAuthenticationError():
            return "refused the name or password in HITL_EMAIL_URL"
        case smtplib.SMTPSenderRefused() if error.smtp_code != 552:
            return f"refused to send from HITL_EMAIL_FROM, with code {error.smtp_code}"
        case smtplib.SMTPRecipientsRefused():
            return f"refused the recipient's address, with code {_reply_to_the_mail(error)[0]}"
        case smtplib.SMTPResponseException():
            return f"answered with code {error.smtp_code}"
        case smtplib.SMTPNotSupportedError():
            return "does not offer the encryption or login that HITL_EMAIL_URL asks for"
        case ssl.SSLError():
            return "made no secure connection. Check its certificate, and the scheme and port"
    return "could not be reached, or did not answer in time"
