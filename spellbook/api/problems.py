"""Errors as RFC 9457 problem details."""

from http import HTTPStatus
from typing import Any

from django.http import JsonResponse

from core.schemas import Problem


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
    return JsonResponse(
        body, status=status, content_type="application/problem+json", headers=headers
    )


def _pointer(field: Problem) -> str:
    escaped = (str(part).replace("~", "~0").replace("/", "~1") for part in field.location)
    return "/".join(["#", *escaped])
