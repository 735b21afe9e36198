"""SCIM 2.0's `/Users` (RFC 7644), as far as a provider needs it to deactivate people."""

import json
import re
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any
from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path, re_path, reverse
from django.views.decorators.csrf import csrf_exempt
from pydantic import BaseModel, StringConstraints, ValidationError

from approvals.accounts import directory
from approvals.accounts.signing_in.configuration import is_scim_token
from approvals.core.errors import Conflict, NotFound, Refusal, UnknownCaller
from approvals.core.headers import bearer_token
from approvals.core.locks import lock_name
from approvals.models import DirectoryEntry
from approvals.values.changes import problem_in
from approvals.values.text import storable

MOST_RESULTS, LARGEST_BODY = 200, 2**20
_CORE, _MESSAGES = (
    "urn:ietf:params:scim:schemas:core:2.0:",
    "urn:ietf:params:scim:api:messages:2.0:",
)
_FILTER = re.compile(r'\s*(username|externalid)\s+eq\s+("(?:[^"\\]|\\.)*")\s*', re.IGNORECASE)

Text = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=255, pattern=r"^[^\x00]*$")
]


class BadRequest(Refusal):
    status = 400


class _Email(BaseModel):
    value: Text = ""


class _User(BaseModel):
    """With its names in lower case, since SCIM ignores their case."""

    username: Annotated[Text, StringConstraints(min_length=1)]
    externalid: Text | None = None
    emails: list[_Email] | None = None
    active: bool = True  # pydantic also reads Entra's "False"

    def person(self) -> directory.Person:
        addresses = list(dict.fromkeys(e.value for e in self.emails or () if e.value))
        return directory.Person(self.username, self.externalid or "", addresses, self.active)


class _Operation(BaseModel):
    op: Annotated[str, StringConstraints(to_lower=True, pattern="(?i)^(add|replace|remove)$")]
    path: str | None = None
    value: Any = None


class _Patch(BaseModel):
    operations: list[_Operation]


def _route(*methods: str) -> Callable[[Callable[..., HttpResponse]], Callable[..., HttpResponse]]:
    def decorate(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        @csrf_exempt
        @login_not_required
        @wraps(view)
        def checked(request: HttpRequest, **arguments: Any) -> HttpResponse:
            try:
                if not is_scim_token(bearer_token(request.headers)):
                    raise UnknownCaller("Send the SCIM token from admin as a bearer token.")
                if methods and request.method not in methods:
                    return _error(405, f"This address takes {', '.join(methods)}.")
                return view(request, **arguments)
            except ValidationError as invalid:
                return _error(400, problem_in(invalid.errors()[0]))
            except Refusal as refusal:
                kind = {"scimType": "uniqueness"} if isinstance(refusal, Conflict) else {}
                return _error(refusal.status, str(refusal), **kind)

        return checked

    return decorate


@_route("GET", "POST")
def users(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        entry = directory.add(_User.model_validate(_body(request)).person())
        reply = _reply(shown := _shown(request, entry), 201)
        reply["Location"] = shown["meta"]["location"]
        return reply
    entries = DirectoryEntry.objects.filter(is_deleted=False, **_filter_in(request))
    start, most = max(1, _number(request, "startIndex", 1)), _number(request, "count", MOST_RESULTS)
    page = entries[start - 1 : start - 1 + min(most, MOST_RESULTS)]
    return _list([_shown(request, entry) for entry in page], entries.count(), start)


@_route("GET", "PUT", "PATCH", "DELETE")
def user(request: HttpRequest, pk: UUID) -> HttpResponse:
    if request.method == "GET":
        return _reply(_shown(request, directory.find(pk)))
    if request.method == "DELETE":
        directory.delete(pk)
        return HttpResponse(status=204)
    given = _body(request)
    with transaction.atomic():
        lock_name(directory.LOCK)
        stored = _in_lower_case(_shown(request, directory.find(pk)))
        if request.method == "PATCH":
            given = _patched(stored, _Patch.model_validate(given))
        # Leaving `active` out must not bring a leaver back.
        person = _User.model_validate({"active": stored["active"]} | given).person()
        return _reply(_shown(request, directory.replace(pk, person)))


@_route("GET")
def groups(request: HttpRequest) -> HttpResponse:
    """Groups come with each login instead. Providers ask for the list as they connect."""
    return _list([], 0, 1)


@_route("GET")
def configuration(request: HttpRequest) -> HttpResponse:
    features = {name: {"supported": False} for name in ("changePassword", "sort", "etag")}
    token = {"type": "oauthbearertoken", "name": "Bearer token", "description": "Made in admin."}
    return _reply(
        features
        | {
            "schemas": [f"{_CORE}ServiceProviderConfig"],
            "patch": {"supported": True},
            "filter": {"supported": True, "maxResults": MOST_RESULTS},
            "bulk": {"supported": False, "maxOperations": 0, "maxPayloadSize": 0},
            "authenticationSchemes": [token],
        }
    )


@_route()
def nothing(request: HttpRequest) -> HttpResponse:
    raise NotFound("There is no such user or address. Users are at /scim/v2/Users.")


def _patched(values: dict[str, Any], patch: _Patch) -> dict[str, Any]:
    """Attributes that are not kept here, such as a department, are passed over."""
    for operation in patch.operations:
        changes = {operation.path.lower(): operation.value} if operation.path else operation.value
        if not isinstance(changes, dict):
            raise BadRequest("An operation with no path takes an object as its value.")
        for written, value in changes.items():
            name = written.strip().removeprefix(f"{_CORE}User:".lower())
            if operation.op == "remove":
                values.pop(name, None)
            elif name.startswith("emails") and name.endswith(".value"):
                values["emails"] = [{"value": value}]
            else:
                values[name] = value
    return values


def _body(request: HttpRequest) -> dict[str, Any]:
    if len(request.body) > LARGEST_BODY:
        raise BadRequest("A request may hold up to 1 MB.")
    try:
        body = json.loads(request.body, object_hook=_in_lower_case)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise BadRequest("The body must be a JSON object.")
    return body


def _in_lower_case(values: dict[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in values.items()}


def _filter_in(request: HttpRequest) -> dict[str, str]:
    if not (written := request.GET.get("filter")):
        return {}
    try:
        name, value = _FILTER.fullmatch(written).groups()  # type: ignore[union-attr]
        field = "user_name__iexact" if name.lower() == "username" else "external_id"
        return {field: storable(json.loads(value).strip())}
    except (AttributeError, ValueError):
        raise BadRequest('The filter must be userName eq "…" or externalId eq "…".') from None


def _number(request: HttpRequest, name: str, usual: int) -> int:
    written = request.GET.get(name, str(usual))
    if not re.fullmatch("-?[0-9]{1,9}", written):
        raise BadRequest(f"{name} must be a whole number.")
    return max(0, int(written))


def _shown(request: HttpRequest, entry: DirectoryEntry) -> dict[str, Any]:
    location = request.build_absolute_uri(reverse("scim_user", args=[entry.pk]))
    return {
        "schemas": [f"{_CORE}User"],
        "id": str(entry.pk),
        "userName": entry.user_name,
        **({"externalId": entry.external_id} if entry.external_id else {}),
        "emails": [{"value": address, "type": "work"} for address in entry.addresses],
        "active": entry.is_active,
        "meta": {"resourceType": "User", "created": entry.created_at, "location": location},
    }


def _list(resources: list[dict[str, Any]], total: int, start: int) -> HttpResponse:
    counts = {"totalResults": total, "startIndex": start, "itemsPerPage": len(resources)}
    return _reply({"schemas": [f"{_MESSAGES}ListResponse"], **counts, "Resources": resources})


def _error(status: int, detail: str, **more: str) -> HttpResponse:
    body = {"schemas": [f"{_MESSAGES}Error"], "status": str(status), "detail": detail, **more}
    return _reply(body, status)


def _reply(body: dict[str, Any], status: int = 200) -> HttpResponse:
    return JsonResponse(body, status=status, content_type="application/scim+json")


urlpatterns = [
    path("Users", users, name="scim_users"),
    path("Users/", users),
    path("Users/<uuid:pk>", user, name="scim_user"),
    path("Groups", groups),
    path("ServiceProviderConfig", configuration),
    re_path("", nothing),
]
