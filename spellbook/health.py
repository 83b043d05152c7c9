from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse

from spellbook.models import Heartbeat


@login_not_required
def healthz(request: HttpRequest) -> JsonResponse:
    """A recent sweep shows that the scheduler, Redis and a worker are all alive."""
    try:
        parts = {"database": True, "workers": Heartbeat.is_beating("sweep")}
    except DatabaseError:
        parts = {"database": False}
    report = {name: "ok" if is_well else "down" for name, is_well in parts.items()}
    response = JsonResponse(report, status=200 if all(parts.values()) else 503)
    # Django's own switch for this. Whoever polls already knows, and would flood the log.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response
