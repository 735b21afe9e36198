"""Everything that a user's program can rely on, read from the code, as one line each."""

import argparse
import ast
import inspect
import json
import re
from itertools import chain
from pathlib import Path

import hitl_client
from django.core.management import BaseCommand, get_commands, load_command_class

import hitl_site
from agents.workflows.document import Document
from approvals.insights.backtest.comparison import Report
from approvals.insights.backtest.history import Line
from approvals.policy.document import Policy
from hitl_site import sdk
from hitl_site.api import api

PACKAGES = ("hitl_site", "agents", "approvals")
CLIENT_NAMES = {
    "": hitl_client.__all__,
    "langchain": ["ReviewMiddleware"],
    "openai_agents": ["Pauses", "reviewed"],
    "pydantic_ai": ["ReviewCapability"],
}
CLIENT_METHODS = ("__init__", "context", "guarded", "save", "restore")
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


def client():
    """From its source, since each adapter imports a framework that is not installed here."""
    package = Path(hitl_client.__file__).parent
    source = {file: file.read_text() for file in package.parent.rglob("*.py")}
    for module, names in CLIENT_NAMES.items():
        own = (package / module).glob("*.py"), package.glob(f"{module}.py")
        found = [node for file in chain(*own) for node in ast.parse(source[file]).body]
        for node in (node for node in found if getattr(node, "name", "") in names):
            yield from _signatures(".".join(filter(None, ["client", module, node.name])), node)
    hook = source[package.with_name("hitl_hook.py")]
    yield from (f"command hitl-hook {flag}" for flag in re.findall(r'"(--[a-z-]+)"', hook))
    variables = re.findall(r'"(HITL_[A-Z]+)"', "".join(source.values()))
    yield from (f"client variable {name}" for name in variables)


def _signatures(name, node):
    yield name
    if isinstance(node, ast.ClassDef):
        fields = (each.target.id for each in node.body if isinstance(each, ast.AnnAssign))
        yield from (f"{name}.{field}" for field in fields if not field.startswith("_"))
        for method in node.body:
            if getattr(method, "name", "") in CLIENT_METHODS:
                yield from _signatures(f"{name}.{method.name}".removesuffix(".__init__"), method)
    else:
        places = [each.arg for each in node.args.args if each.arg != "self"]
        yield from (f"{name}({each} at {place})" for place, each in enumerate(places, 1))
        yield from (f"{name}({each.arg})" for each in node.args.kwonlyargs)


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


def headers():
    read = re.compile(r'(?:header\(|ON_BEHALF_OF = )"(hitl-[a-z-]+)"')
    for package in PACKAGES:
        for file in Path(hitl_site.__file__).parents[1].joinpath(package).rglob("*.py"):
            yield from (f"header {name}" for name in read.findall(file.read_text()))
