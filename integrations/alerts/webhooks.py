import json
import logging
from typing import cast

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from catalog.models import Connection
from connectors.alert_senders import AlertSender
from core.errors import Invalid, SpellbookError
from core.secrets import MissingSecret
from integrations.alerts.receiving import receive
from integrations.alerts.senders import SENDERS

logger = logging.getLogger(__name__)


def _refuse(status: int, detail: str) -> HttpResponse:
    return JsonResponse({"detail": detail}, status=status)


@login_not_required
@csrf_exempt
@require_POST
def alerts_endpoint(request: HttpRequest, name: str) -> HttpResponse:
    connection = Connection.objects.filter(name=name, kind__in=SENDERS).first()
    try:
        if connection is None or not _is_authentic(request, connection):
            return _refuse(401, "No connection of that name has this webhook_secret.")
    except MissingSecret as error:
        # Senders try a 5xx again, and give up on a 4xx.
        logger.error("A webhook for “%s” cannot be checked. %s", name, error)
        return _refuse(503, "This connection is not fully set up here.")
    try:
        notices = SENDERS[connection.kind].read(_json(request.body))
        return JsonResponse(receive(connection, notices), status=202)
    except SpellbookError as error:
        return _refuse(error.status, str(error))


def _is_authentic(request: HttpRequest, connection: Connection) -> bool:
    secret = cast(AlertSender, connection.connector).secret()
    return SENDERS[connection.kind].is_authentic(request, secret)


def _json(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise Invalid("The body is not JSON.") from None
