"""The history format: one tool call a line, as JSON."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import IO, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from approvals.policy.document import Policy
from approvals.policy.facts import Call, Declaration
from approvals.policy.trust import TrackRecord
from approvals.policy.vocabulary import AnyCase, Tier, fold
from approvals.values.changes import same
from approvals.values.strict_json import parse_json
from approvals.values.text import one_line, storable

MAX_LINE_BYTES = 64 * 2**20
PROBLEMS_LISTED = 10


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year <= 9000:
        raise ValueError("The year must be between 1970 and 9000")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _as_label(value: Any) -> Any:
    """Logs often hold ids as numbers, and a data frame turns 7 into 7.0."""
    is_label = type(value) in (str, int, float)
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return storable(text).strip() if is_label else value


Label = Annotated[str, BeforeValidator(_as_label)]
Chance = Annotated[float, Field(ge=0, le=1)]
Moment = Annotated[datetime, BeforeValidator(_as_label), AfterValidator(_in_utc)]


class _Fields(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        """Names in any letter case. A null or blank field is a missing one."""
        if not isinstance(given, dict):
            return given
        named = {fold(key): value for key, value in given.items()}
        if len(named) < len(given):
            raise ValueError("Two fields have the same name, but for letter case or spaces")
        return {
            key: value
            for key, value in named.items()
            if value is not None and not (isinstance(value, str) and not value.strip())
        }


class Said(_Fields):
    role: Annotated[str, AnyCase]
    content: Any = ""


class Circumstances(_Fields):
    """What the gate knew, and when things happened to the action. Only an export has these."""

    account: Label = ""
    outside_account: Label = ""
    track_record: TrackRecord | None = None
    trust_reset_at: Moment | None = None
    learned_risk: Chance | None = None
    second_opinions: dict[str, Chance] = {}  # by reader
    was_read: bool = False  # a second opinion was given at the time
    always_reviewed: bool = False
    edited_at: Moment | None = None
    approved_at: Moment | None = None
    refused_at: Moment | None = None


class Line(_Fields):
    id: Label = ""
    run: Label
    agent: Label
    tool: Label
    args: dict[str, Any]
    model: Label = ""
    on_behalf_of: Label = ""
    at: Moment | None = None
    session: Label = ""
    facts: Declaration | None = None
    policy_version: Label | None = None
    tier: Annotated[Tier, AnyCase] | None = None
    messages: list[Said] = []
    edited_args: dict[str, Any] | None = None
    result: Any = None
    verdict: Annotated[Literal["approved", "rejected"], AnyCase] | None = None
    reason: Any = None
    incident: bool = False
    rating: Any = None
    replay: Circumstances = Circumstances()

    @property
    def was_wrong(self) -> bool:
        return self.verdict == "rejected" or self.incident

    @property
    def was_judged(self) -> bool:
        return self.verdict is not None or self.incident

    @property
    def was_edited(self) -> bool:
        return self.edited_args is not None and not same(self.edited_args, self.args)

    def opinion_under(self, policy: Policy) -> float | None:
        """One by another model, or under another procedure, says nothing of this policy's."""
        opinions = self.replay.second_opinions
        return opinions.get(policy.reader_for(self.agent)) if opinions else None

    def with_opinion(self, reader: str, p_wrong: float) -> "Line":
        """The one that the gate had stays."""
        opinions = {"second_opinions": {reader: p_wrong} | self.replay.second_opinions}
        return self.model_copy(update={"replay": self.replay.model_copy(update=opinions)})

    def call(self, learned_risk: float | None = None) -> Call:
        call = Call(self.tool, self.args, self.agent, self.on_behalf_of, self.facts, learned_risk)
        account = self.replay.outside_account
        return replace(call, is_outside=True, account=account) if account else call


class BadHistory(ValueError):
    pass


def read_history(file: IO[bytes]) -> Iterator[Line]:
    """Raises BadHistory after the last line, or once enough is wrong, naming each bad line."""
    problems: list[str] = []
    for number, text in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
        if len(text) > MAX_LINE_BYTES:
            problems.append(f"Line {number}: a line may have at most {MAX_LINE_BYTES >> 20} MB.")
            break
        try:
            if (line := _parse(text)) and not problems:
                yield line
        except ValueError as error:
            problems.append(f"Line {number}: {error}")
        if len(problems) == PROBLEMS_LISTED:
            problems.append("The rest was not read.")
            break
    if problems:
        raise BadHistory("\n".join(problems))


def write_line(fields: dict[str, Any]) -> str:
    """As ASCII, so that no character in it can break the line or drive a terminal."""
    return json.dumps(fields, separators=(",", ":"), default=datetime.isoformat)


def _parse(raw: bytes) -> Line | None:
    try:
        text = raw.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise ValueError("The text is not UTF-8. Save the file as UTF-8.") from None
    if not text:
        return None
    if not text.startswith("{") or text == "{":
        raise ValueError("Expected one whole JSON object on each line.")
    try:
        return Line.model_validate(parse_json(text))
    except ValidationError as invalid:
        raise ValueError(" ".join(map(_explain, invalid.errors()[:3]))) from None
    except ValueError as error:
        raise ValueError(str(error).replace("at line 1, column", "at column")) from None


def _explain(error: Any) -> str:
    place = one_line(".".join(map(str, error["loc"])), 80)
    if error["type"] == "missing":
        return f"{place} is required."
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"]).rstrip(".")
    elif error["type"] == "extra_forbidden":
        cause = f"Not a known fact. Use {', '.join(Declaration.model_fields)}"
    elif error["type"].startswith("datetime"):
        cause = f"Write a time such as 2027-01-31T14:05:00Z, not {one_line(error['input'], 40)!r}"
    else:
        expected = "Expected a JSON object" if error["type"] in _OBJECTS else error["msg"]
        cause = f"{expected}, not {one_line(error['input'], 40)!r}"
    return f"{place}: {cause}." if place else f"{cause}."


_OBJECTS = ("dict_type", "model_type", "dataclass_type")
