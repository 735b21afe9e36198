"""Each signal in words."""

# When it is above its mean, and when it is not.
_MEASURES = {
    "cost": ("It costs more than most", "It costs less than most"),
    "doubt": ("The agent is less sure than usual", "The agent is as sure as usual, or more"),
    "values": ("The call has many values", "The call has few values"),
    "twice": ("One identifier appears twice in it", "No identifier appears twice in it"),
    "failures": ("Earlier calls in the run failed", "Few or no earlier calls failed"),
    "last_failed": ("The call before it failed", "It does not follow a failure"),
    "repeat": ("It repeats an earlier call exactly", "It repeats no earlier call"),
    "unfetched": (
        "It uses an identifier that no earlier call returned",
        "It uses no identifier that was not looked up",
    ),
    "unchosen": (
        "The agent picked the record itself, and left others like it unread",
        "The person named the record, or the agent read all like it",
    ),
    "turns": ("The conversation is long", "The conversation is short"),
    "undiscussed": (
        "Many of its values were not in the last messages",
        "Few of its values are missing from the last messages",
    ),
    "refusals": ("The agent said no to something earlier", "The agent has seldom or never said no"),
}
ABOUT_TALK = ("turns", "undiscussed", "refusals")
NO_TALK = "No conversation came before it"
_SOURCES = {
    "nowhere": "was neither said nor looked up",
    "conversation": "was said, and is in no earlier result",
    "results": "comes from an earlier result, not from the record it acts on",
    "record": "is in the record it acts on",
}


def about_wording(words: list[str], *, raises: bool) -> str:
    quoted = " and ".join(f"“{word}”" for word in words)
    calls = "wrong" if raises else "right"
    return f"The agent's last message reads like those before {calls} calls ({quoted})"


def in_words(name: str, *, above: bool, raises: bool) -> str:
    if name in _MEASURES:
        return _MEASURES[name][0 if above else 1]
    kind, _, category = name.partition(":")
    field, _, value = category.rpartition("=")
    if kind == "record":
        return f"The record it acts on has {field} {value}"
    if kind == "source":
        return f"Its {field} {_SOURCES[value]}"
    return f"The {kind} {category} is wrong {'more' if raises else 'less'} often than others"
