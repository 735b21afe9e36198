"""Pick facts out of what a customer typed."""

import re

CARD_NUMBER = re.compile(r"(?<![\w-])(?:[0-9][ -]?){12,18}[0-9]\b")
_NEGATION = re.compile(
    r"(?:\b(?:not|no|non|never|nothing|nor|without|dont|isnt)|n't)"
    r"(?: (?!(?:so|and|but|please|because|i)\b)\w+){0,5}[ -]$",  # to the end of its clause
    re.I,
)
_ORDER = re.compile(r"(?:\bord(?:er)?(?: number| no\.?| id)?(?: is)?[ :#-]*|#)(\d{3,12})\b", re.I)
_CUSTOMER = re.compile(r"\b(?:c-?|customer(?: number| id)?(?: is)?[ :#-]*)(\d{3,12})\b(?!@)", re.I)
_NUMBER = r"(?<![\w.,])-?\d(?:[\d.,]{0,20}\d)?"
_AMOUNT = re.compile(
    rf"(?:\$|\busd|\brefund(?: me| of)?) ?({_NUMBER})|({_NUMBER}) ?(?:\$|usd|dollars?|bucks|back)",
    re.I,
)
_PLAIN_AMOUNT = re.compile(r"(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d\d?)?")
_REASONS = {
    "not_delivered": r"(?:never|not|n't)(?: been)? (?:arrived?|came|come|deliver|receive|got)|lost",
    "wrong_size": r"wrong size|too (?:small|big|large|tight)|(?:not|n't) fit",
    "defective": r"defect|broke|faulty|damaged|cracked|leak|(?:stopped|not|n't) work",
    "changed_mind": r"changed? (?:of |my )?mind|no longer|(?:not|n't) (?:like|need|want)",
}


def says(text: str, pattern: str) -> bool:
    """Whether the pattern starts a word and is not denied: "not defective" is no defect."""
    return any(
        not _NEGATION.search(text[max(0, match.start() - 60) : match.start()])
        for match in re.finditer(rf"(?:\b|(?=n't))(?:{pattern})", text, re.I)
    )


def order_ids(text: str) -> list[str]:
    return _ids("ORD", _ORDER, text, alone=True)


def customer_ids(text: str, alone: bool = False) -> list[str]:
    return _ids("C", _CUSTOMER, text, alone)


def _ids(prefix: str, pattern: re.Pattern[str], text: str, alone: bool) -> list[str]:
    """With `alone`, a number that is the whole text counts too."""
    numbers = pattern.findall(text)
    if alone and re.fullmatch(r"\d{4,12}", text.strip()):
        numbers = [text.strip()]
    return [f"{prefix}-{number}" for number in dict.fromkeys(numbers)]


def amounts(text: str) -> set[float] | None:
    """The dollar amounts named. None if one is open to doubt, as 12,50 or "half" is."""
    written = [before or after for before, after in _AMOUNT.findall(text)]
    if re.search(r"[%€£]|\b(?:half|partial|part of|percent|euros?|pounds)\b", text, re.I):
        return None
    if not written and re.search(r"\$|dollar|bucks|(?<=\d),? \d[\d.]{0,9}$", text, re.I):
        return None
    if not all(map(_PLAIN_AMOUNT.fullmatch, written)):
        return None
    return {float(number.replace(",", "")) for number in written}


def refund_reason(text: str) -> str | None:
    return next((reason for reason, pattern in _REASONS.items() if says(text, pattern)), None)


def email_address(text: str) -> str | None:
    """The last one, since "from old to new" ends with the new."""
    found: list[str] = re.findall(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+", text)
    return found[-1] if found else None


def street_address(text: str) -> str | None:
    found = re.search(
        r"\b(?:address|moved) (?:to|is now|is) (\d[^@!?]{3,150}?)(?:\. |[.!?]?$)", text
    )
    return found[1] if found else None


def card_number(text: str) -> str | None:
    found = CARD_NUMBER.search(text)
    return found[0] if found else None
