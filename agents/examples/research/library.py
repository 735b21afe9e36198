"""Simulated sources and colleagues. Replace them with a search API and your directory."""

import re

# For each topic, what the free search finds and what only the paid one does. All invented.
_TOPICS = {
    "packaging": (
        [
            "Paper mailers cost 8% more than plastic ones.",
            "Boxes cut to size lower damage in transit by a fifth.",
            "Six in ten shoppers recycle paper packaging.",
        ],
        ["Large retailers expect paper and plastic to cost the same within three years."],
    ),
    "returns": (
        [
            "Wrong sizes cause four in ten clothing returns.",
            "A size guide on the product page lowers returns by 12%.",
            "A longer return window does not raise the return rate.",
        ],
        ["Handling one return costs a small shop about $11."],
    ),
    "delivery": (
        ["Half of abandoned baskets are put down to delivery charges."],
        [
            "Same-day delivery pays off only above 40 orders a day in one city.",
            "Parcel lockers cut failed deliveries by two thirds.",
        ],
    ),
}
TOPICS = list(_TOPICS)
_TEAM = [f"colleague{number}@example.com" for number in range(1, 9)]
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")


def search(query: str, *, paid: bool) -> list[str]:
    words = _ADDRESS.sub("", query).casefold()
    source = "simulated paid report" if paid else "simulated article"
    return [
        f"{finding} ({source})"
        for topic, findings in _TOPICS.items()
        if topic[:6] in words
        for finding in findings[paid]
    ]


def recipients_in(request: str) -> list[str]:
    team = _TEAM if re.search(r"\b(?:the|my|our)( \w+)? team\b", request, re.I) else []
    return list(dict.fromkeys([*_ADDRESS.findall(request.casefold()), *team]))
