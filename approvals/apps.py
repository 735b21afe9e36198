from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"
    verbose_name = "HITL Review"

    def ready(self) -> None:
        from approvals.accounts.signing_in import second_factors  # noqa: F401 (its receivers)
