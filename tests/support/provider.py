"""A real OpenID provider on loopback, whose replies a test can falsify on their way out."""

import base64
import hashlib
import hmac
import json
import re
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import flask
import httpx
import jwt
import oidc_provider_mock
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID = "hitl"


class Provider:
    def __init__(self, server):
        self.issuer = f"http://localhost:{server.server_port}"
        self.http = httpx.Client(base_url=self.issuer, trust_env=False)
        self.env = {"HITL_OIDC_ISSUER": self.issuer, "HITL_OIDC_CLIENT_ID": CLIENT_ID}
        self.env["HITL_OIDC_CLIENT_SECRET"] = "the-client's-secret"
        self.changes = {}
        server.app.after_request(self._falsify)

    def add(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()

    def authorize(self, address, **form):
        """What the provider's page does. Returns the address that it leads back to."""
        reply = self.http.post(address, data=form)
        assert reply.is_redirect, reply.text[-600:]
        back = urlsplit(reply.headers["Location"])
        return f"{back.path}?{back.query}"

    def change(self, path, change):
        self.changes[path] = change

    def forge_token(self, *, publishing_the_key=True, algorithm="RS256", **claims):
        private = rsa.generate_private_key(65537, 2048)

        def resigned(reply):
            said = jwt.decode(reply["id_token"], options={"verify_signature": False}) | claims
            said = {name: value for name, value in said.items() if value is not None}
            key = {"RS256": private, "HS256": "k" * 32, "none": None}[algorithm]
            return reply | {"id_token": jwt.encode(said, key, algorithm, {"kid": "k"})}

        public = jwt.algorithms.RSAAlgorithm.to_jwk(private.public_key(), as_dict=True)
        self.change("/oauth2/token", resigned)
        published = {"kid": "k"} | (public if publishing_the_key else {})
        self.change("/jwks", lambda was: {"keys": [was["keys"][0] | published]})

    def _falsify(self, response):
        if change := self.changes.get(flask.request.path):
            response.set_data(json.dumps(change(response.json)))
        elif response.mimetype == "text/html":  # whose styles are on the internet
            response.set_data(re.sub("<link[^>]*>", "", response.get_data(as_text=True)))
        return response


@contextmanager
def running_provider():
    with oidc_provider_mock.run_server_in_thread(require_nonce=True) as server:
        provider = Provider(server)
        yield provider
        provider.http.close()


def code_for(key, periods_later=0):
    """What an authenticator app shows (RFC 6238)."""
    counter = (int(time.time()) // 30 + periods_later).to_bytes(8)
    digest = hmac.digest(base64.b32decode(key), counter, hashlib.sha1)
    start = digest[-1] & 15
    return f"{(int.from_bytes(digest[start : start + 4]) & 0x7FFFFFFF) % 10**6:06}"
