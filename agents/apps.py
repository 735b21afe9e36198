from django.apps import AppConfig
from django.core import checks


class AgentsConfig(AppConfig):
    name = "agents"

    def ready(self) -> None:
        from agents.manifest import check_manifest

        checks.register(check_manifest)
