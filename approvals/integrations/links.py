from django.conf import settings


def link(path: str) -> str:
    """Never made from a request, whose Host header is the sender's to choose."""
    return f"{settings.HITL_BASE_URL or settings.HITL_SERVED_AT}{path}"
