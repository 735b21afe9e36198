"""Everything that a user's program can rely on, read from the code, as one line each."""

import argparse
import inspect
import json
import re
from pathlib import Path

from django.core.management import BaseCommand, get_commands, load_command_class

import hitl_site
from agents.workflows.document import Document
from approvals.insights.backtest.comparison import Report
from approvals.insights.backtest.history import Line
from approvals.policy.document import Policy
from hitl_site import sdk
from hitl_site.api import api

PACKAGES = ("hitl_site", "agents", "approvals")
FORMATS = {
    "policy": (Policy, "validation"),
    "workflow": (Document, "validation"),
    "history": (Line, "validation"),
    "backtest": (Report, "serialization"),
}


def commands():
    common = {action.dest for action in BaseCommand().create_parser("hitl", "")._actions}
    for name, package in get_commands().items():
        if package in PACKAGES and name not in ("check", "migrate"):  # their flags are Django's
            parser = load_command_class(package, name).create_parser("hitl", name)
            yield from _arguments(f"command {name}", parser, common)


def _arguments(command, parser, common):
    yield command
    actions = [action for action in parser._actions if action.dest not in common]
    positional = [action for action in actions if not action.option_strings]
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from _arguments(f"{command} {name}", subparser, common)
            continue
        for name in action.option_strings or [f"ARGUMENT{positional.index(action) + 1}"]:
            yield f"{command} {name}{'' if action.required else ' (optional)'}"
            yield from (f"{command} {name} = {choice}" for choice in action.choices or ())


def python():
    for name in sdk.__all__:
        yield f"python {name}"
        for place, given in enumerate(inspect.signature(getattr(sdk, name)).parameters.values(), 1):
            position = "" if given.kind == given.KEYWORD_ONLY else f" at {place}"
            optional = "" if given.default is given.empty else " (optional)"
            yield f"python {name}({given.name}{position}){optional}"
    yield from (f"python ActionRejected.{name}" for name in vars(sdk.ActionRejected("No")))


def routes():
    document = json.loads(json.dumps(api.get_openapi_schema()))
    known = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            yield (name := f"route {method.upper()} {re.sub(r'{.*?}', 'ID', path)}")
            for given in route["parameters"]:
                if given["in"] != "path":
                    optional = "" if given["required"] else " (optional)"
                    yield f"{name} {given['in']} {given['name']}{optional}"
            if body := route.get("requestBody"):
                yield from _fields(f"{name} body ", _json_in(body), known, is_input=True)
            for status, reply in route["responses"].items():
                if status.startswith("2"):
                    yield from _fields(f"{name} {status} ", _json_in(reply), known, is_input=False)


def _json_in(body):
    return body["content"]["application/json"]["schema"]


def formats():
    for name, (model, mode) in FORMATS.items():
        schema = model.model_json_schema(mode=mode)
        yield from _fields(f"{name} ", schema, schema["$defs"], is_input=mode == "validation")


def _fields(path, schema, known, *, is_input):
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        schema = known[schema["$ref"].rpartition("/")[2]]
    yield from (f"{path.removesuffix('.')} = {value}" for value in schema.get("enum", ()))
    inner = [(path, option) for option in schema.get("anyOf", ())]
    inner += [(f"{path}*.", schema.get(key)) for key in ("items", "additionalProperties")]
    inner += [(f"{path}*.", value) for value in schema.get("patternProperties", {}).values()]
    for name, field in schema.get("properties", {}).items():
        is_optional = is_input and name not in schema.get("required", ())
        yield f"{path}{name}{' (optional)' if is_optional else ''}"
        inner.append((f"{path}{name}.", field))
    for place, part in inner:
        yield from _fields(place, part, known, is_input=is_input)


def variables():
    read = re.compile(r"\b(?:text|flag|path|environ\.get)\(\"([A-Z][A-Z_]+)\"")
    for package in PACKAGES:
        for file in Path(hitl_site.__file__).parents[1].joinpath(package).rglob("*.py"):
            yield from (f"variable {name}" for name in read.findall(file.read_text()))
