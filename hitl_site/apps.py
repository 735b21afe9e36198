import logging

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "hitl_site"

    def ready(self) -> None:
        from hitl_site import checks  # noqa: F401 (importing registers them)
        from hitl_site.celery import app

        app.set_default()  # services send their messages through it, from any thread
        logging.captureWarnings(True)
