"""Refusals and faults: problem details under /api/, JSON-RPC at /mcp, a page elsewhere."""

from http import HTTPStatus

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from spellbook.api.problems import problem


def refusal(
    request: HttpRequest, status: int, detail: str, headers: dict[str, str] | None = None
) -> HttpResponse:
    if request.path.startswith(("/api/", "/.well-known/", "/metrics", "/healthz")):
        return problem(status, detail, headers=headers)
    if request.path == "/mcp":
        error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": detail}}
        return JsonResponse(error, status=status, headers=headers)
    # Rendered without the request, so that it works with no session and no database.
    context = {"title": HTTPStatus(status).phrase.capitalize(), "detail": detail}
    return HttpResponse(render_to_string("error.html", context), status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return refusal(request, 400, "Spellbook does not answer to this host. Set SPELLBOOK_URL.")
    return refusal(request, 400, "The request is malformed, or has too many fields.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, 403, "You are not allowed to do that.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, 404, "There is nothing at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    return refusal(request, 500, "Something failed inside Spellbook. The web log has the details.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    detail = "This form is from an earlier sign-in, so nothing was changed. Go back and reload it."
    return refusal(request, 403, detail)
