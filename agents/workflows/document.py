"""The keys of a workflow file, and what each may hold."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from agents.workflows.conversation_keys import ConversationKeys
from agents.workflows.source import Source, WorkflowError, did_you_mean
from approvals.values.text import one_line

ALL_NODES = "all_nodes"
MAX_NODES = 500

# What The Edge Agent has and this format lacks, with the nearest thing to write instead.
_NOT_SUPPORTED = {
    "variables": "Put the values under state.",
    "secrets": "Read os.environ in a run block.",
    "imports": "Write uses: module:function.",
    "settings": "Give llm.call its model under with.",
    "input_schema": "Write state_schema.",
    "initial_state": "Write state.",
    "goto": "Write edges.",
    "condition": "Write the expression under when.",
    "steps": "Make each step a node.",
    "script": "Write run.",
    "language": "A run block is always Python.",
    "type": "Nodes run one at a time, and an edge with when makes a loop.",
    "parallel": "Nodes run one at a time.",
    "fan_in": "Nodes run one at a time.",
}


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Names = Annotated[
    list[Name], BeforeValidator(lambda value: split_names(value) if type(value) is str else value)
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_means_omitted(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # A blank `when` is kept, and refused: dropping it would make its edge always match.
        return {key: value for key, value in given.items() if value is not None or key == "when"}


class Node(_Section):
    name: Name
    description: str = ""
    run: str | None = None
    uses: str | None = None
    arguments: dict[str, Any] = Field({}, alias="with")
    output: Name | None = None


class Edge(_Section):
    origin: Name = Field(alias="from")
    to: Name
    when: Any = True


class Config(_Section):
    interrupt_before: Names = []
    interrupt_after: Names = []
    raise_exceptions: bool = True
    checkpoint_dir: str = ""  # accepted and unused: checkpoints are kept in the database
    interactive: bool | None = None
    question_key: Names = []
    response_key: Name | None = None
    complete_key: Names = []
    display_key: Names = []

    @property
    def conversation_keys(self) -> ConversationKeys:
        usual = ConversationKeys()
        return ConversationKeys(
            tuple(self.question_key) or usual.question,
            self.response_key or usual.response,
            tuple(self.complete_key) or usual.complete,
            tuple(self.display_key),
        )

    @property
    def is_conversation(self) -> bool:
        names_keys = bool(self.question_key or self.response_key or self.complete_key)
        return names_keys if self.interactive is None else self.interactive


class Document(_Section):
    name: Name | None = None
    description: str = ""
    state_schema: dict[str, str] = {}
    state: dict[str, Any] = {}
    nodes: list[Node] = Field(min_length=1, max_length=MAX_NODES)
    edges: list[Edge] = []
    config: Config = Config()


def read_document(source: Source) -> Document:
    if source.yaml.value is None:
        raise source.error((), "The file is empty. A workflow needs nodes.")
    try:
        return Document.model_validate(source.yaml.value)
    except ValidationError as invalid:
        errors = [source.error(details["loc"], _cause(details)) for details in invalid.errors()]
        raise WorkflowError("\n".join(map(str, errors[:10]))) from None


def _cause(details: ErrorDetails) -> str:
    keys = [part for part in details["loc"] if isinstance(part, str) and part != "[key]"]
    key, given = keys[-1] if keys else "A workflow", one_line(str(details["input"]), 40)
    if details["type"] == "extra_forbidden":
        return _unknown_key(keys[0] if len(keys) > 1 else "", key)
    if key == "run" and isinstance(details["input"], dict):
        return "run takes Python and no other language. Start it with run: | and indent the code."
    return {
        "missing": f"The key {key} is missing.",
        "model_type": f"{key} takes keys and values, not {given!r}.",
        "dict_type": f"{key} takes keys and values, not {given!r}.",
        "list_type": f"{key} takes a list, not {given!r}.",
        "string_type": f"{key} takes text, not {given}. Put quotes around it.",
        "too_short": f"{key} cannot be empty.",
        "string_too_short": f"{key} cannot be empty.",
        "too_long": f"A workflow may have at most {MAX_NODES} nodes.",
    }.get(details["type"], f"{key}: {details['msg']}.")


def _unknown_key(section: str, key: str) -> str:
    if key in _NOT_SUPPORTED:
        return f"{key} is a feature of The Edge Agent that is not supported. {_NOT_SUPPORTED[key]}"
    models: dict[str, type[BaseModel]] = {"nodes": Node, "edges": Edge, "config": Config}
    fields = models.get(section, Document).model_fields
    known = [field.alias or name for name, field in fields.items()]
    hint = did_you_mean(key, known) or f" The keys here are {', '.join(known)}."
    return f"The key {key!r} is not supported.{hint}"
