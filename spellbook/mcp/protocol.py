"""Hands one request to the SDK. Its tool runs back on the request's own thread and connection."""

import json
import logging
from collections.abc import MutableMapping
from functools import cache
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from mcp import types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from accounts.actors import Actor
from core.errors import SpellbookError, unknown
from core.text import printable
from spellbook import __version__
from spellbook.mcp.tools import INSTRUCTIONS, TOOLS

logger = logging.getLogger(__name__)


def answer(request: HttpRequest, actor: Actor) -> HttpResponse:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_listed())

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        return await sync_to_async(_call)(actor, call.name, call.arguments or {})

    server: Server = Server(
        "spellbook",
        title="Spellbook",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    return async_to_sync(_exchange)(server, request, request.body)


async def _exchange(server: Server, request: HttpRequest, body: bytes) -> HttpResponse:
    response = HttpResponse()
    headers = [(name.lower().encode(), v.encode("latin-1")) for name, v in request.headers.items()]
    scope = {"type": "http", "method": "POST", "path": request.path, "headers": headers}

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async def send(message: MutableMapping[str, Any]) -> None:
        response.status_code = message.get("status", response.status_code)
        for name, value in message.get("headers", []):
            response[name.decode()] = value.decode()
        response.write(message.get("body", b""))

    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, receive, send)
    return response


def _call(actor: Actor, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
    """A refusal is a result and not a protocol error, so that the model reads it."""
    try:
        if name not in TOOLS:
            raise SpellbookError(unknown("tool", printable(name), TOOLS))
        reply = TOOLS[name].call(actor, arguments)
    except SpellbookError as error:
        refusal = str(error)
    except OperationalError:
        refusal = "The database is not answering. Try again in a moment."
    except Exception:
        logger.exception("The tool %s failed", name)
        refusal = "Something failed inside Spellbook. The web log has the details."
    else:
        text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
        return types.CallToolResult(
            content=[types.TextContent(text=text)], structured_content=reply
        )
    return types.CallToolResult(content=[types.TextContent(text=refusal)], is_error=True)


@cache
def _listed() -> list[types.Tool]:
    return [types.Tool.model_validate(tool.listing()) for tool in TOOLS.values()]
