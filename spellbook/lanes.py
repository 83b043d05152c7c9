"""Decisions go ahead of everything else that a web process serves.

Slack shows an error after three seconds, and a click must commit before it is answered. So it may
not wait behind pages, for a thread or for the interpreter.
"""

import re
import threading
import time
from collections.abc import Callable
from typing import Any

from a2wsgi import WSGIMiddleware
from django.db import connection

# Together they are the size of the database's pool.
DECISION_THREADS, OTHER_THREADS = 6, 10
# For each request, so that neither a stuck decision nor a flood of false ones can stop the pages.
GIVE_WAY_SECONDS = 0.5
_DECISIONS = re.compile(r"/(integrations/slack|stop|(requests|proposals)/\d+)/")


class Lanes:
    """Django's views are synchronous, and run about twice as fast so as through its own ASGI."""

    def __init__(self, wsgi: Any) -> None:
        self._wsgi = wsgi
        self._decisions = WSGIMiddleware(wsgi, workers=DECISION_THREADS)
        self._others = WSGIMiddleware(self._serve_giving_way, workers=OTHER_THREADS)
        self._deciding, self._is_clear = 0, threading.Event()
        self._is_clear.set()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        is_decision = scope.get("method") == "POST" and _DECISIONS.fullmatch(scope["path"])
        await (self._go_ahead if is_decision else self._others)(scope, receive, send)

    async def _go_ahead(self, *request: Any) -> None:
        self._deciding += 1
        self._is_clear.clear()
        try:
            await self._decisions(*request)
        finally:
            self._deciding -= 1
            if not self._deciding:
                self._is_clear.set()

    def _serve_giving_way(self, environ: Any, start_response: Any) -> Any:
        """Pauses before each statement while a decision is being made."""
        patience = GIVE_WAY_SECONDS

        def give_way(execute: Callable[..., Any], *statement: Any) -> Any:
            nonlocal patience
            # A transaction may hold a lock that the decision needs.
            if patience > 0 and not self._is_clear.is_set() and not connection.in_atomic_block:
                began = time.monotonic()
                self._is_clear.wait(patience)
                patience -= time.monotonic() - began
            return execute(*statement)

        with connection.execute_wrapper(give_way):
            return self._wsgi(environ, start_response)
