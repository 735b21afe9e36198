"""How the offline model writes an email, and rewrites one that was rejected."""

from agents.examples.support_desk.offline.case import Case, Rejected
from agents.examples.support_desk.offline.finding import the_customer
from agents.examples.support_desk.offline.reading import says

PROMISE = "It will be with you within two days."
_THANKS = "Thank you for getting in touch, and for shopping with us."
_APOLOGY = "We are sorry for the trouble this has caused you."


def email(case: Case, news: str) -> str:
    customer = the_customer(case)

    def send(text: str) -> str:
        sent = case.call(
            "send_email",
            to=customer["email"],
            subject="An update from the support desk",
            body=f"Hello {customer['name']},\n\n{text}\n\nThe support desk",
        )
        return f"I have sent an email to {sent['sent_to']}."

    draft = f"{_THANKS} {news}"
    try:
        return send(draft)
    except Rejected as rejection:
        rewritten = _rewrite(draft, rejection.why)
        if rewritten == draft:
            raise
        return send(rewritten)


def _rewrite(draft: str, reason: str) -> str:
    """Unchanged if the reason is not about wording that these rules can mend."""
    lowered = reason.casefold()
    if says(reason, "ticket|call|phone|escalat"):
        return draft
    if any(word in lowered for word in ("promis", "guarantee", "two days", "delivery date")):
        draft = draft.replace(f" {PROMISE}", "")
    if says(reason, "short|too long|brief|concise"):
        draft = draft.replace(f"{_THANKS} ", "")
    if says(reason, "apolog|sorry|warm|friendl|tone|cold"):
        draft = f"{draft} {_APOLOGY}"
    return draft
