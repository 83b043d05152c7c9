"""Errors as RFC 9457 problem details."""

from http import HTTPStatus
from typing import Any

from django.http import JsonResponse

from core.schemas import Problem

MEDIA_TYPE = "application/problem+json"
_TEXT = {"type": "string"}
_FIELD = {"type": "object", "properties": {"pointer": _TEXT, "detail": _TEXT}}
_SCHEMA = {
    "type": "object",
    "required": ["type", "title", "status", "detail"],
    "properties": dict.fromkeys(["type", "title", "detail"], _TEXT)
    | {"status": {"type": "integer"}, "errors": {"type": "array", "items": _FIELD}},
}
OPENAPI_RESPONSE = {"description": "A refusal.", "content": {MEDIA_TYPE: {"schema": _SCHEMA}}}


def problem(
    status: int,
    detail: str,
    fields: list[Problem] | None = None,
    headers: dict[str, str] | None = None,
) -> JsonResponse:
    body: dict[str, Any] = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
    }
    if fields:
        body["errors"] = [
            {"pointer": _pointer(each), "detail": each.message} for each in fields[:50]
        ]
    return JsonResponse(body, status=status, content_type=MEDIA_TYPE, headers=headers)


def _pointer(field: Problem) -> str:
    escaped = (str(part).replace("~", "~0").replace("/", "~1") for part in field.location)
    return "/".join(["#", *escaped])
