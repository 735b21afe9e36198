"""A run's context: what its caller sent, or else the declared keys of its config and input."""

import copy
import dataclasses
from typing import Any

from pydantic import BaseModel, ValidationError

from agents.loading.inspection import schema_of_context
from agents.loading.run_options import RunOptions, is_reserved
from agents.runtime.setup.server_values import supplied_values
from approvals.models import Run
from approvals.values.changes import place, sentence_of
from approvals.values.schemas import Schema, schema_errors, without_null


class UnfitContext(Exception):
    def __init__(self, errors: dict[str, str]) -> None:
        causes = " ".join(f"{key}: {message}" for key, message in errors.items())
        super().__init__(f"The context does not fit the graph's context_schema. {causes}")


class RunContext:
    """`declared` is the graph's `context_schema`, or None."""

    def __init__(self, run: Run, declared: Any) -> None:
        options, schema = RunOptions.of(run), schema_of_context(declared)
        self._declared, self._schema, self._sent = declared, schema, options.context
        self.values: dict[str, Any] | None = self._sent
        self.missing: list[str] = []
        if declared is None:
            return
        found = _search(run, schema, options.configurable) if self._sent is None else self._sent
        self.values = found | _from_host(run, schema, found)
        if self._sent is None:
            self.missing = [key for key in schema.get("required", ()) if key not in self.values]
            if self.missing:  # as if the graph had been called without one
                self.values = None

    def typed(self) -> Any:
        """As LangGraph would make it, but with errors that name the key and quote no value."""
        declared, values = self._declared, copy.deepcopy(self.values)
        if values is None or not isinstance(declared, type):
            return values
        is_model = issubclass(declared, BaseModel)
        if self._sent is not None and not is_model and (errors := self._errors(self._sent)):
            raise UnfitContext(errors)
        try:
            return declared(**values) if is_model or dataclasses.is_dataclass(declared) else values
        except ValidationError as error:
            causes = {place(["context", *e["loc"]]): sentence_of(e) for e in error.errors()}
            raise UnfitContext(causes) from None
        except TypeError as error:
            raise UnfitContext({"context": f"{error}."}) from None

    def _errors(self, sent: dict[str, Any]) -> dict[str, str]:
        supplied = (self.values or {}).keys() - sent.keys()
        required = [key for key in self._schema.get("required", ()) if key not in supplied]
        schema = self._schema | {"required": required}
        if dataclasses.is_dataclass(self._declared) and "properties" in schema:
            schema["additionalProperties"] = False
        return schema_errors(schema, sent, "context")


def lacking(missing: list[str]) -> str:
    return f"The graph ran without its context: the input lacks {', '.join(missing)}."


def _search(run: Run, schema: Schema, configurable: dict[str, Any]) -> dict[str, Any]:
    offered = (run.reveal(run.input) if isinstance(run.input, dict) else {}) | configurable
    return {
        key: value
        for key, value in offered.items()
        if key in schema.get("properties", {}) and not key.startswith("langgraph_")
    }


def _from_host(run: Run, schema: Schema, found: dict[str, Any]) -> dict[str, Any]:
    """The declared ids that a caller cannot send, and a `user_id` in place of a default for all."""
    declared, supplied = schema.get("properties", {}), supplied_values(run)
    wanted = [key for key in declared if key in supplied and is_reserved(key)]
    is_text = without_null(declared.get("user_id"), schema)[0].get("type") == "string"
    if is_text and "user_id" not in schema.get("required", ()):
        supplied["user_id"] = RunOptions.of(run).configurable.get("user_id") or supplied["user_id"]
        wanted.append("user_id")
    return {key: supplied[key] for key in wanted if found.get(key) in (None, "")}
