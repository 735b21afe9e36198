from typing import Any

from django.core.management.commands import check

from hitl_site.web.gateway import mcp_servers


class Command(check.Command):
    def handle(self, *app_labels: Any, **options: Any) -> None:
        # Not a system check, which would stop a worker that lacks this file or its variables.
        mcp_servers()
        super().handle(*app_labels, **options)
