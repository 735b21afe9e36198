from types import ModuleType

from django.apps import AppConfig

from agents.loading.package_sharing import OURS


class AgentsConfig(AppConfig):
    name = "agents"

    def __init__(self, app_name: str, app_module: ModuleType) -> None:
        # Django would take a user's agents/models.py for ours. Loading a graph shares it again.
        app_module.__path__ = [str(OURS)]
        super().__init__(app_name, app_module)

    def ready(self) -> None:
        from agents.loading import checks  # noqa: F401 (importing registers them)
