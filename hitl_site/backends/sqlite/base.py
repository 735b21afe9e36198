import sqlite3

from django.db.backends.sqlite3 import base

from hitl_site.backends.sharing import SharesConnections


class DatabaseWrapper(SharesConnections, base.DatabaseWrapper):
    def is_reusable(self, connection: sqlite3.Connection) -> bool:
        return not connection.in_transaction

    def _start_transaction_under_autocommit(self) -> None:
        """A deferred one would fail, rather than wait, when it starts to write beside another."""
        with self.cursor() as cursor:
            cursor.execute("BEGIN IMMEDIATE")

    def disable_constraint_checking(self) -> bool:
        """That is a setting of the connection, so a migration keeps its own until it ends."""
        self.let_go = self.keep_connection()
        return bool(super().disable_constraint_checking())

    def enable_constraint_checking(self) -> None:
        super().enable_constraint_checking()
        self.let_go()
