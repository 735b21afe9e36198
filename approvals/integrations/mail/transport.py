import smtplib
import ssl
from email.utils import make_msgid, parseaddr

from django.conf import settings
from django.core.mail import EmailMessage, get_connection

from approvals.integrations import transport as base
from approvals.integrations.transport import Undelivered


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
        raise Undelivered(f"The mail server {_what_it_did(error)}.") from None


def _what_it_did(error: OSError) -> str:
    match error:
        case smtplib.SMTPAuthenticationError():
            return "refused the name or password in HITL_EMAIL_URL"
        case smtplib.SMTPSenderRefused():
            return f"refused to send from HITL_EMAIL_FROM, with code {error.smtp_code}"
        case smtplib.SMTPRecipientsRefused():
            return "refused the recipient's address"
        case smtplib.SMTPResponseException():
            return f"answered with code {error.smtp_code}"
        case smtplib.SMTPNotSupportedError():
            return "does not offer the encryption or login that HITL_EMAIL_URL asks for"
        case ssl.SSLError():
            return "made no secure connection. Check its certificate, and the scheme and port"
    return "could not be reached, or did not answer in time"
