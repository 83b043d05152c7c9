"""Judges a table's columns against those last accepted, and records what changed."""

from django.utils import timezone

from accounts.actors import WORKER
from catalog.models import Change
from catalog.schemas import schema_changes
from core.text import counted, shorten
from incidents.checks.kinds.base import Schema, Verdict, verdict
from incidents.models import Check, Incident
from receipts import log


def judge(name: str, schema: Schema) -> Verdict:
    check = Check.objects.select_for_update(no_key=True).get(name=name)
    accepted, seen = (check.memory.get(key, schema.types) for key in ("accepted", "seen"))
    for change in schema_changes(seen, schema.types):
        change.asset, change.happened_at, change.recorded_by = check.asset, timezone.now(), name
        change.save()
        log.append(check.asset.log_subject, WORKER.frozen(), change.as_event())
    broken = [
        c for c in schema_changes(accepted, schema.types) if c.kind != Change.Kind.COLUMN_ADDED
    ]
    check.memory = {"accepted": accepted if broken else schema.types, "seen": schema.types}
    check.save(update_fields=["memory"])
    as_accepted = f"Its {counted(len(schema.types), 'column')} are as accepted."
    return verdict(
        not broken, len(broken), shorten(" ".join(c.summary for c in broken), 1000) or as_accepted
    )


def accept_schemas(incident: Incident) -> None:
    """A person who closes a drift incident has said that the new columns are meant."""
    signals = incident.proof.filter(is_signal=True).values("name")
    for check in Check.objects.filter(name__in=signals, memory__has_key="seen"):
        check.memory["accepted"] = check.memory["seen"]
        check.save(update_fields=["memory"])
