from django.conf import settings
from django.http import HttpRequest
from django.utils.deprecation import MiddlewareMixin


class BehindProxyMiddleware(MiddlewareMixin):
    """With an https address, a request counts as encrypted unless the proxy says otherwise.

    Django assumes the opposite, and so redirects for ever behind a proxy that says nothing.
    """

    def process_request(self, request: HttpRequest) -> None:
        if settings.SECURE_PROXY_SSL_HEADER:
            header, secure = settings.SECURE_PROXY_SSL_HEADER
            request.META[header] = request.META.get(header, "").lower() or secure
