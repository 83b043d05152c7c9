"""Judges a table's columns against those last accepted, and records what changed."""

from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import WORKER, Actor
from catalog.models import AssetChange
from catalog.schemas import schema_changes
from catalog.selectors import asset_by_name
from checks.kinds.base import TABLE_MISSING, Schema, Verdict, verdict
from checks.models import Check, ProofCheck
from core.text import counted, shorten
from receipts import log
from receipts.proof import events
from receipts.proof.records import CheckDefinition


def judge(definition: CheckDefinition, schema: Schema) -> Verdict:
    check = Check.objects.select_for_update(no_key=True).get(name=definition.name)
    # By table, so that pointing the check elsewhere leaves an open incident's columns as they were.
    table, types = definition.sources[0].table, schema.types
    if not types and table not in check.memory:
        return Verdict("error", None, f"The warehouse has no table “{table}”.", TABLE_MISSING)
    known = check.memory.get(table, {"accepted": types, "seen": types})
    asset = asset_by_name(definition.asset)
    for change in schema_changes(known["seen"], types) if types and known["seen"] else []:
        change.asset, change.happened_at, change.recorded_by = asset, timezone.now(), check.name
        change.save()
        log.append(asset.log_subject, WORKER.frozen(), change.as_event())
    changes = schema_changes(known["accepted"], types)
    broken = [each.summary for each in changes if each.kind != AssetChange.Kind.COLUMN_ADDED]
    check.memory[table] = {"accepted": known["accepted"] if broken else types, "seen": types}
    check.save(update_fields=["memory"])
    if not types:
        return verdict(False, len(broken), f"The table {table} is gone.")
    as_accepted = f"Its {counted(len(types), 'column')} are as accepted."
    return verdict(not broken, len(broken), shorten(" ".join(broken), 1000) or as_accepted)


def accept_schemas(actor: Actor, proof_checks: QuerySet[ProofCheck]) -> None:
    """A person who closes a drift incident has said that the new columns are meant."""
    for proof in proof_checks.filter(is_signal=True, frozen__rule__kind="schema"):
        accept_schema(actor, proof.definition)


def accept_schema(actor: Actor, definition: CheckDefinition) -> None:
    check = Check.objects.select_for_update(no_key=True).get(name=definition.name)
    if known := check.memory.get(definition.sources[0].table):
        known["accepted"] = known["seen"]
        check.save(update_fields=["memory"])
        event = events.SchemaAccepted(check=check.name, columns=known["seen"])
        log.append(check.asset.log_subject, actor.frozen(), event)
