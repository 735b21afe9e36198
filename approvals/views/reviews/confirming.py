"""The page that confirms an amount has an address, so Back and reload send no form again."""

from secrets import token_urlsafe

from django.http import HttpRequest, QueryDict

from approvals.encryption import decrypt_text, encrypt_text
from approvals.views.drafts import AskFirst

_KEY = "confirming"


def ask_to_confirm(request: HttpRequest, amount: str) -> AskFirst:
    """The form waits in the session, which holds only the latest."""
    token, query = token_urlsafe(9), request.GET.copy()
    query["confirm"] = token
    form = encrypt_text(request.POST.urlencode())  # it may hold a secret
    request.session[_KEY] = {"at": [request.path, token], "amount": amount, "form": form}
    return AskFirst(f"{request.path}?{query.urlencode()}")


def being_confirmed(request: HttpRequest) -> tuple[str, QueryDict]:
    """The amount and the form that this address asks about. Both are empty if there is none."""
    waiting = request.session.get(_KEY)
    if waiting and waiting["at"] == [request.path, request.GET.get("confirm")]:
        return waiting["amount"], QueryDict(decrypt_text(waiting["form"]))
    return "", QueryDict()


def end_confirming(request: HttpRequest) -> None:
    if (waiting := request.session.get(_KEY)) and waiting["at"][0] == request.path:
        del request.session[_KEY]
