"""The exchange with an OpenID provider. allauth's own checks neither a signature nor a nonce."""

import secrets
from typing import Any

import jwt
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.functional import cached_property
from requests import RequestException

from approvals.accounts.signing_in import admission, sessions
from approvals.accounts.signing_in.claims import Claims, provider_id
from approvals.core.errors import Forbidden
from approvals.models import SignInSettings, User
from approvals.values.text import one_line

CLOCKS_DIFFER_SECONDS = 60
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_FAULTS: dict[type[Exception], str] = {
    jwt.InvalidIssuerError: "is from another issuer than HITL_OIDC_ISSUER",
    jwt.InvalidAudienceError: "is for another audience than HITL_OIDC_CLIENT_ID",
    jwt.ExpiredSignatureError: "has expired. Check both clocks",
    jwt.ImmatureSignatureError: "is not valid yet. Check both clocks",
    jwt.InvalidSignatureError: "has a signature that none of the provider's keys made",
    jwt.InvalidAlgorithmError: "has no signature by one of the provider's public keys",
}


def start(request: HttpRequest, next_url: str | None, *, joining: User | None = None) -> str:
    """The provider's address to send the browser to."""
    nonce, exchange = secrets.token_urlsafe(24), Exchange(request, provider_id())
    # Okta sends groups only if they are asked for, and Keycloak refuses a scope that it lacks.
    scope = ["openid", "profile", "email"]
    scope += {"groups"}.intersection(exchange.openid_config.get("scopes_supported") or ())
    data = {"nonce": nonce, "joining": joining and joining.pk}
    response = _provider(request).redirect(
        request, "login", next_url, data, scope=scope, auth_params={"nonce": nonce}
    )
    return str(response.url)


def finish(request: HttpRequest) -> HttpResponse:
    view = OAuth2CallbackView.adapter_view(Exchange(request, provider_id()))
    response: HttpResponse = view(request)
    return response


class Exchange(OpenIDConnectOAuth2Adapter):
    @cached_property
    def openid_config(self) -> dict[str, Any]:
        issuer = settings.HITL_OIDC_ISSUER
        found = _fetch(f"{issuer}/.well-known/openid-configuration", "configuration")
        if str(found.get("issuer")).rstrip("/") != issuer:
            named = one_line(found.get("issuer"), 200)
            raise Forbidden(f"The provider's issuer is {named}, and HITL_OIDC_ISSUER is {issuer}.")
        if missing := {"authorization_endpoint", "token_endpoint", "jwks_uri"} - found.keys():
            raise Forbidden(f"The provider's configuration has no {min(missing)}.")
        return found

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return request.build_absolute_uri(reverse("provider_callback"))

    def complete_login(self, request: HttpRequest, app: SocialApp, token: Any, **got: Any) -> Any:
        said = self._verified(str(got["response"].get("id_token")))
        if address := self.openid_config.get("userinfo_endpoint"):
            more = _fetch(address, "user information", Authorization=f"Bearer {token.token}")
            if more.get("sub") != said["sub"]:
                raise Forbidden("The provider's token and its user information name two people.")
            if "email" in said and more.get("email") != said["email"]:
                more.pop("email_verified", None)  # that is said of another address
            said = more | said
        claims = Claims.read(said, SignInSettings.current().groups_claim)
        login = _provider(request).sociallogin_from_response(request, claims.to_keep)
        login.claims, login.nonce = claims, said.get("nonce")
        return login

    def _verified(self, token: str) -> dict[str, Any]:
        issuer, client = self.openid_config["issuer"], settings.HITL_OIDC_CLIENT_ID
        try:
            said: dict[str, Any] = jwt.decode(
                token,
                self._key_for(token),
                _ALGORITHMS,
                {"require": ["exp", "iat", "sub"]},
                audience=client,
                # Google documents both forms.
                issuer=[
                    issuer,
                    *["accounts.google.com"] * (issuer == "https://accounts.google.com"),
                ],
                leeway=CLOCKS_DIFFER_SECONDS,
            )
            if said.get("azp", client) != client:
                raise jwt.InvalidAudienceError
        except jwt.PyJWTError as error:
            fault = _FAULTS.get(type(error), f"cannot be read ({one_line(str(error), 100)})")
            raise Forbidden(f"The provider's token {fault}.") from None
        return said

    def _key_for(self, token: str) -> jwt.PyJWK:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in _ALGORITHMS:
            raise jwt.InvalidAlgorithmError
        for key in _fetch(self.openid_config["jwks_uri"], "keys").get("keys", ()):
            if key.get("use", "sig") == "sig" and header.get("kid") in (None, key.get("kid")):
                return jwt.PyJWK(key, key.get("alg") or header["alg"])
        raise jwt.InvalidSignatureError


def _provider(request: HttpRequest) -> Any:
    return get_adapter(request).get_provider(request, provider_id())


def _fetch(address: str, what: str, **headers: str) -> dict[str, Any]:
    try:
        with get_adapter().get_requests_session() as session:
            reply = session.get(address, headers=headers)
            reply.raise_for_status()
            return dict(reply.json())
    except (RequestException, TypeError, ValueError):
        raise Forbidden(f"The provider's {what} could not be read from {address}.") from None


class Provider(OpenIDConnectProvider):
    oauth2_adapter_class = Exchange
    pkce_enabled_default = True


class ProviderAdapter(DefaultSocialAccountAdapter):
    def list_apps(self, request: HttpRequest, *_: Any, **__: Any) -> list[SocialApp]:
        client = {"client_id": settings.HITL_OIDC_CLIENT_ID}
        client["secret"] = settings.HITL_OIDC_CLIENT_SECRET
        return [SocialApp(provider=Provider.id, provider_id=provider_id(), **client)]

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """It never returns, since allauth would go on to sign people up by its own rules."""
        asked = sociallogin.state["data"]
        if sociallogin.nonce != asked["nonce"]:
            raise Forbidden("The provider's token has the nonce of another login.")
        if asked["joining"] not in (None, request.user.pk):
            raise Forbidden("The login that asked to be connected has ended.")
        user = admission.admit(sociallogin.claims, asked["joining"])
        next_url = sociallogin.get_redirect_url(request)
        raise ImmediateHttpResponse(sessions.log_in(request, user, "provider", next_url))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, *_: Any, **about: Any
    ) -> None:
        is_unasked = "state" not in about["extra_context"]
        if is_unasked and "code" in request.GET and request.user.is_authenticated:
            raise ImmediateHttpResponse(redirect("queue"))  # the browser's Back button
        if is_unasked and "error" in request.GET:
            cause = "The provider did not log you in."  # anyone could have written the rest
        elif is_unasked:
            cause = "This login was not started in this browser, has been used, or is too old."
        elif isinstance(about["exception"], RequestException):
            cause = "The provider could not be reached."
        elif about["exception"]:
            cause = "The provider gave no token. Most often the client's id or secret is wrong."
        else:
            said = request.GET.get("error_description") or request.GET.get("error", "nothing")
            cause = f"The provider did not log you in. It said: {one_line(said, 300)}"
        raise Forbidden(cause)
