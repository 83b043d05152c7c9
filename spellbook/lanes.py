"""Decisions go ahead of everything else that a web process serves.

Slack shows an error after three seconds, and a click must commit before it is answered. So it may
not wait behind pages, for a thread or for the interpreter.
"""

import asyncio
import re
from contextlib import suppress
from typing import Any

from a2wsgi import WSGIMiddleware

# Together they are the size of the database's pool.
DECISION_THREADS, OTHER_THREADS = 6, 10
# So that neither a stuck decision nor a flood of false ones can stop the pages.
GIVE_WAY_SECONDS = 0.25
_DECISIONS = re.compile(r"/(integrations/slack|stop|(requests|proposals)/\d+)/")


class Lanes:
    """Django's views are synchronous, and run about twice as fast so as through its own ASGI."""

    def __init__(self, wsgi: Any) -> None:
        self._decisions = WSGIMiddleware(wsgi, workers=DECISION_THREADS)
        self._others = WSGIMiddleware(wsgi, workers=OTHER_THREADS)
        self._free_threads = asyncio.Semaphore(OTHER_THREADS)
        self._deciding, self._is_clear = 0, asyncio.Event()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        is_decision = scope.get("method") == "POST" and _DECISIONS.fullmatch(scope["path"])
        await (self._go_ahead if is_decision else self._give_way)(scope, receive, send)

    async def _go_ahead(self, *request: Any) -> None:
        self._deciding += 1
        self._is_clear.clear()
        try:
            await self._decisions(*request)
        finally:
            self._deciding -= 1
            if not self._deciding:
                self._is_clear.set()

    async def _give_way(self, *request: Any) -> None:
        async with self._free_threads:
            if self._deciding:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_clear.wait(), GIVE_WAY_SECONDS)
            await self._others(*request)
