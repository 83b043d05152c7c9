"""Adds an ended incident's receipt to the Kibana cases that hold its alerts."""

from typing import cast

from connectors.kibana import Kibana, KibanaConnection
from core.links import absolute
from incidents.models import Incident
from integrations import wording
from integrations.models import Delivery, Firing
from integrations.outbox import enqueue
from receipts import log
from receipts.proof import events
from receipts.proof.story import Told


def _firings(incident: Incident) -> list[Firing]:
    """Found by its signals, and so they follow a merge or a split."""
    heard = Firing.objects.filter(heard_at__lte=incident.ended_at)
    return [
        firing
        for told in log.story(incident.log_subject).signals()
        for firing in heard.select_related("alert__connection").filter(
            counts_as__name=told.event.definition.name,
            heard_at__gte=told.event.measurement.started_at,
        )
    ]


def plan(incident: Incident, told: Told[events.Event]) -> None:
    if not isinstance(told.event, events.IncidentEnded) or told.event.merged_into:
        return
    for firing in _firings(incident):
        connection = firing.alert.connection
        if connection.config.get("url"):
            once = f"case:{incident.pk}:{firing.pk}"
            enqueue(connection.service, Delivery.Kind.CASE, incident, once=once, **firing.about)


def send(delivery: Delivery) -> bool:
    connection = cast(KibanaConnection, delivery.service.connection.connector)
    if delivery.kind == Delivery.Kind.TEST:
        return bool(connection.test())
    if connection.url is None:
        return False
    incident, about = wording.incident_of(delivery), delivery.about
    receipt = wording.receipt_for(incident)
    link = f"[Read its receipt]({absolute(receipt.get_absolute_url())})"
    text = (
        f"{incident} has ended in Spellbook. {wording.ending(receipt)} {link}.\n\n"
        f"```\n{receipt.checkpoint.note}```"
    )
    with Kibana(connection, about["space"]) as kibana:
        cases = kibana.cases_with(about["alert"]) if about["alert"] else []
        cases = list(dict.fromkeys(filter(None, [*cases, about["case"]])))
        for case in cases:
            kibana.comment_once(case, text, marker=link)
    return bool(cases)
