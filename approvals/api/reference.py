"""The OpenAPI document as a page in the site's own design."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI
from ninja.openapi.docs import DocsBase

from approvals.values.schemas import Schema


@dataclass(frozen=True)
class Entry:
    name: str
    type: str
    required: bool
    description: str


class Reference(DocsBase):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **_: Any) -> HttpResponse:
        document = api.get_openapi_schema()
        shapes = document["components"]["schemas"]
        routes = [
            _route(method.upper(), path, operation, shapes)
            for path, methods in document["paths"].items()
            for method, operation in methods.items()
        ]
        return render(request, "api_reference.html", {"routes": routes})


def _route(method: str, path: str, operation: Schema, shapes: Schema) -> dict[str, Any]:
    status, *errors = sorted(operation["responses"])
    parameters = [
        Entry(p["name"], _type(p["schema"], shapes), p["required"], p.get("description", ""))
        for p in operation["parameters"]
        if p["in"] != "path"
    ]
    sections = {
        "Query" if method == "GET" else "Headers": parameters,
        "Body": _fields(operation.get("requestBody"), shapes),
        f"Reply, {status}": _fields(operation["responses"][status], shapes, is_reply=True),
    }
    return operation | {"method": method, "path": path, "errors": errors, "sections": sections}


def _fields(message: Schema | None, shapes: Schema, *, is_reply: bool = False) -> list[Entry]:
    if message is None:
        return []
    shape = _follow(message["content"]["application/json"]["schema"], shapes)
    required = () if is_reply else shape.get("required", ())
    return [
        Entry(name, _type(part, shapes), name in required, part.get("description", ""))
        for name, part in shape["properties"].items()
    ]


def _follow(schema: Schema, shapes: Schema) -> Schema:
    return dict(shapes[schema["$ref"].rpartition("/")[2]]) if "$ref" in schema else schema


def _type(schema: Schema, shapes: Schema) -> str:
    schema = _follow(schema, shapes)
    if options := schema.get("anyOf") or schema.get("allOf"):
        return " | ".join(_type(option, shapes) for option in options)
    if "enum" in schema:
        return " | ".join(f'"{value}"' for value in schema["enum"])
    if schema.get("items"):
        return f"list of {_type(schema['items'], shapes)}"
    return str(schema.get("format") or schema.get("type") or "any JSON")
