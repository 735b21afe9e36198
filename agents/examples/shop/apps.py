from typing import Any

from django.apps import AppConfig
from django.db import connection
from django.db.models.signals import post_migrate


class ShopConfig(AppConfig):
    name = "agents.examples.shop"

    def ready(self) -> None:
        # Not a data migration: this signal also follows a flush, which would leave the shop empty.
        post_migrate.connect(_stock, sender=self)


def _stock(**_: Any) -> None:
    from agents.examples.shop.models import Order
    from agents.examples.shop.stock import stock_shop

    if Order._meta.db_table in connection.introspection.table_names():
        stock_shop()
