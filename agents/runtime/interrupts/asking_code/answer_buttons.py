"""Choose a question's buttons from what its code does with the answer, or none if in doubt."""

import re
from dataclasses import replace
from typing import Any

from agents.runtime.interrupts.asking_code.answer_uses import Use
from approvals.values.answers import OPPOSITES, ExpectedAnswer, converted, meaning_of
from approvals.values.changes import same
from approvals.values.text import label

MOST_BUTTONS = 12
EMPTY = "Leave empty"

_PREFIX = "((is|was|has|user|human|manager|admin|should)_)*"
_YES_NAME = re.compile(
    f"{_PREFIX}(approved?|confirm(ed)?|accept(ed)?|allow(ed)?|authori[sz]ed|ok|proceed|continue)"
)
_NO_NAME = re.compile(f"{_PREFIX}(reject(ed)?|deny|denied|declined?|refused?|not_approved)")
# These hold a verdict, but do not say in what form.
_VERDICT_NAME = re.compile(f"{_PREFIX}(approval_)?(decision|verdict|approval|confirmation|status)")
_ANSWER_NAME = re.compile(f"{_PREFIX}(answer|response|reply|choice|action|type|result|value)")
_TEXT_NAME = re.compile(
    r"(\w+_)?(reason|comment|feedback|note|text|content|message|edit(ed)?|instruction)s?(_\w+)?"
)
_TESTS = ("truth", "compared")


def expected_from(uses: list[Use]) -> ExpectedAnswer | None:
    if _of_kind(uses, "unclear"):
        return None
    if any(use.part.key is not None for use in uses):
        return _for_object(uses)
    return _for_value(uses)


def _for_value(uses: list[Use]) -> ExpectedAnswer | None:
    is_truth_tested, is_compared = (bool(_of_kind(uses, kind)) for kind in _TESTS)
    # With both, as in `if answer == "edit": ... elif answer: ...`, "reject" may be a yes.
    if is_truth_tested == is_compared:
        return None
    return _for_truth(uses) if is_truth_tested else _for_comparisons(uses)


def _for_truth(uses: list[Use]) -> ExpectedAnswer | None:
    conversions = {use.part.conversions for use in _of_kind(uses, "truth")}
    if len(conversions) > 1:
        return None
    tested = list(conversions.pop())
    needs_string = _needs_string(uses) or bool(tested)
    if needs_string or _carries_content(uses):
        # Not "No": in `if feedback: revise() else: publish()`, an empty answer is the approval.
        return ExpectedAnswer(
            {EMPTY: ""},
            takes_text=True,
            accepted=[""],
            conversions=tested,
            tests_truth=True,
            needs_string=needs_string,
        )
    return _yes_or_no(takes_text=bool(_of_kind(uses, "passed")))


def _yes_or_no(*, takes_text: bool) -> ExpectedAnswer:
    return ExpectedAnswer(
        {"Yes": True, "No": False},
        takes_text=takes_text,
        accepted=[True, False],
        refusals=[False],
        tests_truth=True,
        text_is_yes=takes_text,
    )


def _for_comparisons(uses: list[Use]) -> ExpectedAnswer | None:
    comparisons = _of_kind(uses, "compared")
    takes_text = bool(_of_kind(uses, "passed", "text"))
    written = [value for use in comparisons for value in use.values]
    values = [v for index, v in enumerate(written) if not _is_among(v, written[:index])]
    groups = _synonyms(values, comparisons, is_passed_on=takes_text)
    offered = [(_label(group), group) for group in groups]
    meanings = {_group_meaning(group) for group in groups}
    # A made-up word must not end up as content: `send(draft if answer == "ok" else answer)`.
    is_content = _carries_content(uses)
    if not is_content and (other := _other_branch(groups, comparisons, takes_text=takes_text)):
        offered.append(other)
    offered.sort(key=lambda pair: {True: 0, None: 1, False: 2}[_group_meaning(pair[1])])
    buttons = {name: group[0] for name, group in offered}
    accepted = [value for _, group in offered for value in group]
    if len(buttons) != len(offered) or len(buttons) > MOST_BUTTONS:
        return None
    if not all(_arrives_intact(value, uses) for value in buttons.values()):
        return None
    conversions = {use.part.conversions for use in comparisons}
    return ExpectedAnswer(
        buttons,
        takes_text=takes_text,
        accepted=accepted,
        refusals=[v for _, group in offered if _group_meaning(group) is False for v in group],
        conversions=list(conversions.pop()) if len(conversions) == 1 else [],
        needs_string=_needs_string(uses),
        text_is_yes=meanings == {False} and not is_content,
    )


def _synonyms(values: list[Any], comparisons: list[Use], *, is_passed_on: bool) -> list[list[Any]]:
    """Group the values that the code cannot tell apart, with the one to send first."""
    by_branch: dict[frozenset[object], list[Any]] = {}
    for value in values:
        branch = frozenset(use.test for use in comparisons if _is_among(value, use.values))
        by_branch.setdefault(branch, []).append(value)
    groups: list[list[Any]] = []
    for together in by_branch.values():
        if is_passed_on or {True, False} <= set(map(meaning_of, together)):
            # A list of valid answers, such as ("red", "green"), and not of synonyms.
            groups += [[v for v in together if meaning_of(v) is each] for each in (True, False)]
            groups += [[v] for v in together if meaning_of(v) is None]
        else:
            groups.append(together)
    return [sorted(group, key=_preference) for group in groups if group]


def _preference(value: Any) -> tuple[bool, ...]:
    return meaning_of(value) is None, not isinstance(value, str), len(str(value)) < 2


def _group_meaning(group: list[Any]) -> bool | None:
    return meaning_of(group[0])


def _label(group: list[Any]) -> str:
    value = group[0]
    if isinstance(value, bool) or str(value).lower() in ("y", "n", "true", "false"):
        return "Yes" if meaning_of(value) else "No"
    if meaning_of(value) is not None:
        return "OK" if value.lower() == "ok" else str(value.capitalize())
    words = [str(each) for each in group if each is value or len(str(each)) > 1]
    return label(" or ".join(dict.fromkeys(words))) or EMPTY


def _other_branch(
    groups: list[list[Any]], comparisons: list[Use], *, takes_text: bool
) -> tuple[str, list[Any]] | None:
    """A button for the branch that no literal takes."""
    meanings = [_group_meaning(group) for group in groups]
    values = [value for group in groups for value in group]
    if meanings in ([True], [False]) or set(meanings) == {True}:
        opposite = _opposite(values[0])
        for use in comparisons:
            opposite = converted(opposite, use.part.conversions if type(opposite) is str else ())
        return None if opposite in values else (_label([opposite]), [opposite])
    if takes_text or {True, False} <= set(meanings) or any(use.raises for use in comparisons):
        return None
    other = "other" if "other" not in (str(value).lower() for value in values) else "none of these"
    for use in comparisons:
        other = converted(other, use.part.conversions)
    is_one_word = len(values) == 1 and values[0] != ""
    return f"Not “{values[0]}”" if is_one_word else "Something else", [other]


def _opposite(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    pair = next(pair for pair in OPPOSITES if value.lower() in pair)
    word = pair[1 - pair.index(value.lower())]
    return word.upper() if value.isupper() else word.title() if value.istitle() else word


def _arrives_intact(value: Any, uses: list[Use]) -> bool:
    """Whether each comparison sees it as it is written, which `.lower() == "Yes"` never does."""
    if not isinstance(value, str) and _needs_string(uses):
        return False
    for use in _of_kind(uses, "compared"):
        seen = converted(value, use.part.conversions)
        # Python's own equality, in which 1 is True, must agree with the grouping's.
        if (seen in use.values) != _is_among(value, use.values):
            return False
    return True


def _for_object(uses: list[Use]) -> ExpectedAnswer | None:
    by_key: dict[str, list[Use]] = {}
    for use in uses:
        if use.part.key is not None:
            by_key.setdefault(use.part.key, []).append(use)
    whole = [use for use in uses if use.part.key is None]
    if _of_kind(whole, *_TESTS) or _needs_string(whole) or _carries_content(whole):
        return None
    key = _deciding_key(by_key)
    if key is None:
        return None
    expected = _for_key(key, by_key.pop(key))
    if expected is None or not all(_can_be_left_out(each, expected) for each in by_key.values()):
        return None
    buttons = {name: {key: value} for name, value in expected.buttons.items()}
    return replace(expected, buttons=buttons, key=key)


def _deciding_key(by_key: dict[str, list[Use]]) -> str | None:
    """None if several keys are required, or may decide."""
    keys = [
        key
        for key, uses in by_key.items()
        if any(use.part.is_required for use in uses)
        or _is_named(key, _YES_NAME, _NO_NAME)
        or _of_kind(uses, "compared")
        or (_of_kind(uses, "truth", "guard") and not _is_named(key, _TEXT_NAME))
    ]
    return keys[0] if len(keys) == 1 else None


def _for_key(key: str, uses: list[Use]) -> ExpectedAnswer | None:
    if _of_kind(uses, "compared"):
        expected = _for_value(uses)
    elif _is_named(key, _YES_NAME):
        is_text = _needs_string(uses) or any(use.part.conversions for use in uses)
        expected = None if is_text else _yes_or_no(takes_text=False)
    elif _is_named(key, _TEXT_NAME) or not (expected := _for_value(uses)) or not expected.refusals:
        return None
    else:
        expected = _yes_or_no(takes_text=False)
    if expected is None or _is_named(key, _YES_NAME, _VERDICT_NAME, _ANSWER_NAME):
        return expected
    # "Yes" alone would be taken as the answer to the question, and {"rejected": true} is not.
    buttons = [(f"{label(key)}: {name.lower()}", sent) for name, sent in expected.buttons.items()]
    if len(dict(buttons)) != len(buttons):
        return None
    is_negative = _is_named(key, _NO_NAME)
    return replace(
        expected,
        buttons=dict(reversed(buttons) if is_negative else buttons),
        refusals=[value for value in expected.accepted if is_negative and meaning_of(value)],
        tests_truth=False,
    )


def _can_be_left_out(uses: list[Use], expected: ExpectedAnswer) -> bool:
    """Whether a button works without this further key. "Edit" with no new text would not."""
    if all(use.part.has_default for use in uses) or _of_kind(uses, "truth", "guard"):
        return True
    is_yes_or_no = all(meaning_of(value) is not None for value in expected.buttons.values())
    return is_yes_or_no and not _needs_string(uses)


def _needs_string(uses: list[Use]) -> bool:
    return any(use.kind == "text" or use.part.conversions[:1] not in ((), ("str",)) for use in uses)


def _carries_content(uses: list[Use]) -> bool:
    """Whether the answer goes on as more than a record of the verdict."""
    return any(not _is_record(use) for use in _of_kind(uses, "passed", "text"))


def _is_record(use: Use) -> bool:
    if use.kind == "text":
        return False
    if _is_named(use.destination, _YES_NAME, _VERDICT_NAME):
        return True
    if _is_named(use.part.variable, _YES_NAME):
        return use.destination != "content"
    # Stored only once it has proved true, it must hold more than `True`.
    return _is_named(use.destination, _ANSWER_NAME) and not use.follows_test


def _is_named(name: str, *patterns: re.Pattern[str]) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return any(pattern.fullmatch(words) for pattern in patterns)


def _is_among(value: Any, values: list[Any] | tuple[Any, ...]) -> bool:
    return any(same(value, each) for each in values)


def _of_kind(uses: list[Use], *kinds: str) -> list[Use]:
    return [use for use in uses if use.kind in kinds]
