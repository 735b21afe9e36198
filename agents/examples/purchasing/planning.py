"""Turn a request into a shopping list, by a model or else by simple rules."""

import re

from pydantic import BaseModel, Field

from agents.examples.language_model import configured_model

# A simulated supplier. Prices come from here, never from the model.
PRICES = {
    "pen": 1.50,
    "notebook": 4.00,
    "cable": 9.00,
    "stapler": 10.00,
    "mouse": 25.00,
    "keyboard": 45.00,
    "lamp": 50.00,
    "headset": 79.00,
    "chair": 180.00,
    "monitor": 220.00,
}
_NUMBERS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_COUNTS = {word: count for count, word in enumerate(_NUMBERS)} | {"dozen": 12, "twenty": 20}
_BUDGET = re.compile(
    r"(?:budget(?: of| is|:)? ?\$?|\$) ?(\d(?:[\d,.]{0,12}\d)?)|(?<![\d,.])(\d[\d,.]{0,12}) dollars"
)


class Wish(BaseModel):
    item: str = Field(description="Its name in the price list, if it is there.")
    quantity: int


class Plan(BaseModel):
    """What the request asks to buy."""

    wishes: list[Wish]
    budget: float | None = Field(description="In dollars. Null if the request names none.")


class UnclearBudget(ValueError):
    pass


def make_plan(request: str) -> Plan:
    if model := configured_model():
        prompt = f"List what this request asks to buy.\nPrice list: {PRICES}\nRequest: {request}"
        return Plan.model_validate(model.with_structured_output(Plan).invoke(prompt))
    text = " ".join(request.casefold().split())
    phrases = re.split(r"(?<!\d),|,(?!\d)|;|\. |\band\b", _BUDGET.sub("", text))
    return Plan(wishes=[wish for part in phrases for wish in _wishes(part)], budget=_budget(text))


def _wishes(phrase: str) -> list[Wish]:
    phrase = re.sub(r"(?<=\d),(?=\d{3})", "", phrase.replace("mice", "mouse"))
    phrase = re.sub(r"(\w+) x ?(\d+)\b", r"\2 \1", phrase)  # "pens x3"
    wishes, quantity = [], 1
    for word in re.findall(r"\d{1,9}|[a-z]+", phrase):
        if word.removesuffix("s") in PRICES:
            wishes.append(Wish(item=word.removesuffix("s"), quantity=quantity))
            quantity = 1
        else:
            quantity = int(word) if word.isdigit() else _COUNTS.get(word, quantity)
    unknown = re.search(rf"\b(?:an?|\d+|{'|'.join(_NUMBERS[1:])}) ([a-z][a-z -]+?)\W*$", phrase)
    return [Wish(item=unknown[1], quantity=quantity)] if unknown and not wishes else wishes


def _budget(text: str) -> float | None:
    written = {before or after for before, after in _BUDGET.findall(text)}
    plain = r"(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d\d?)?"
    if len(written) > 1 or not all(re.fullmatch(plain, amount) for amount in written):
        raise UnclearBudget(f"I cannot tell the budget from {' and '.join(sorted(written))}.")
    return float(written.pop().replace(",", "")) if written else None
