"""Tell the browser when it can forget a draft. `static/js/drafts.js` keeps them."""

import re
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect

from approvals.views.access import View


def ends_draft(view: View) -> View:
    """For a view that redirects once it has taken what was typed, and otherwise draws it again."""

    @wraps(view)
    def ending(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        response, draft = view(request, **arguments), request.POST.get("draft", "")
        if type(response) is HttpResponseRedirect and re.fullmatch("[a-z0-9]{1,32}", draft):
            response.set_cookie("hitl_taken", draft, secure=request.is_secure(), samesite="Lax")
        return response

    return ending


class AskFirst(HttpResponseRedirect):
    """Leads to a page that asks once more. Nothing is taken yet, so the draft stays."""

    status_code = 303
