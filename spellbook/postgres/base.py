"""Django's PostgreSQL backend, with a pool that recovers at once when the server has restarted."""

from typing import Any

import psycopg
from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any

    def _configure_connection(self, connection: psycopg.Connection) -> bool:
        super()._configure_connection(connection)  # type: ignore[misc]
        # On a long log, compiling a query can take a hundred times as long as running it.
        connection.execute("SET jit = off", prepare=False)
        return True  # Asks Django to commit.

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        try:
            if self.pool:
                self.pool.check_connection(connection)
        except psycopg.OperationalError:
            # The rest are dead too. The pool's own check pauses longer after each one that it
            # finds, and times out at the fifth.
            self.pool.putconn(connection)
            self.pool.check()
            return super().get_new_connection(conn_params)
        return connection
