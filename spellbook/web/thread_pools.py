"""Gives decisions and the stop their own threads, so that they never queue behind pages.

Slack shows an error after three seconds, and a click must commit before it is answered. The stop
has its own pool because every other thread can be waiting for an `apply` to commit.

Everyday pages wait for nothing but the database, so two threads keep the interpreter busy. More
would serve them no sooner, and a decision would take turns with each.
"""

import re
from typing import Any

from a2wsgi import WSGIMiddleware

# The database's pool has a connection for each.
STOP_THREADS, DECISION_THREADS, EVERYDAY_THREADS, OTHER_THREADS = 2, 6, 2, 8
PEEK_BYTES = 16_384
_DECISIONS = re.compile(r"/(integrations/slack|(requests|proposals)/\d+)/")
_EVERYDAY = re.compile(r"/(api/v1/)?((incidents|proposals|requests|receipts)(/\d+)?/?)?")
_STOP_PATHS = ("/stop/", "/api/v1/stop")
# These paths serve other things too, so the body tells. A false match only changes the thread.
_STOP_BODIES = {"/integrations/slack/": b"command=%2F", "/mcp": b'"pull_stop"'}


async def _peek(receive: Any) -> tuple[bytes, Any]:
    """Return the start of the body, and a `receive` that still yields all of it."""
    messages = [await receive()]
    start = messages[0].get("body", b"")
    while messages[-1].get("more_body") and len(start) < PEEK_BYTES:
        messages.append(await receive())
        start += messages[-1].get("body", b"")

    async def replay() -> Any:
        return messages.pop(0) if messages else await receive()

    return start, replay


class ThreadPools:
    """Django's views are synchronous, and run about twice as fast here as in its ASGI handler."""

    def __init__(self, wsgi: Any) -> None:
        self._stop = WSGIMiddleware(wsgi, workers=STOP_THREADS)
        self._decisions = WSGIMiddleware(wsgi, workers=DECISION_THREADS)
        self._everyday = WSGIMiddleware(wsgi, workers=EVERYDAY_THREADS)
        self._others = WSGIMiddleware(wsgi, workers=OTHER_THREADS)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        path, method = scope.get("path", ""), scope.get("method")
        is_stop, is_post = path in _STOP_PATHS, method == "POST"
        if is_post and path in _STOP_BODIES:
            start, receive = await _peek(receive)
            is_stop = _STOP_BODIES[path] in start
        if is_stop:
            await self._stop(scope, receive, send)
        elif is_post and _DECISIONS.fullmatch(path):
            await self._decisions(scope, receive, send)
        elif method == "GET" and _EVERYDAY.fullmatch(path):
            await self._everyday(scope, receive, send)
        else:
            await self._others(scope, receive, send)
