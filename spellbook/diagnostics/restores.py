"""What `doctor` says of restores: the steps in doubt, and changes that the record has lost."""

from collections.abc import Iterator

from django.db.models import Max, Min

from approvals.execution import restores
from approvals.models import Step, Stop
from catalog.models import Connection
from connectors.sql_changes.history import Marker, changes_since
from connectors.warehouses.postgres import PostgresConnection
from core.errors import SpellbookError
from core.text import counted, short_listing
from receipts.models import Entry

MAX_NAMED = 10


def findings() -> Iterator[tuple[str, str]]:
    """Each with its remedy, which is empty if nothing needs doing."""
    restores.catch_up()
    if lost := restores.unacknowledged_restore():
        yield (
            f"The database was restored, and knows nothing from {lost[0]:%F %R} "
            f"to {lost[1]:%F %R} UTC.",
            "Have an admin go through the list on the stop's page, and then lift the stop.",
        )
    in_doubt = list(restores.steps_in_doubt())
    if recognised := [_step(each.step) for each in in_doubt if each.is_recognised]:
        named = short_listing(recognised, MAX_NAMED)
        yield f"If these ran after the backup, they will not run again: {named}.", ""
    others = [_step(each.step) for each in in_doubt if not each.is_recognised]
    if others and not restores.last_restore():
        named = short_listing(others, MAX_NAMED)
        yield f"These were waiting at the upgrade, so their owners are asked again: {named}.", ""
    elif others:
        yield (
            f"Nothing can tell whether these ran after the backup: "
            f"{short_listing(others, MAX_NAMED)}.",
            "Check before approving or doing each, and withdraw it if it was done.",
        )
    yield from _unrecorded_changes()


def _unrecorded_changes() -> Iterator[tuple[str, str]]:
    """This also shows a restore that left no sign in the database, as from a disk's snapshot."""
    lifted = Stop.objects.aggregate(at=Max("lifted_at"))["at"]
    since = lifted or Entry.objects.aggregate(at=Min("at"))["at"]
    seen: set[str] = set()
    for connection in Connection.objects.filter(kind="postgres").order_by("name"):
        config = PostgresConnection(**connection.config)
        if not since or not config.write_url:
            continue
        try:
            markers = [each for each in changes_since(config, since) if each.attempt not in seen]
        except SpellbookError as error:
            text = f"The changes made through “{connection.name}” could not be read. {error}"
            yield text, "Check its write_url."
            continue
        attempts = [each.attempt for each in markers]
        seen.update(attempts)
        known = set(Step.objects.filter(attempt__in=attempts).values_list("attempt", flat=True))
        if unknown := [_change(each) for each in markers if each.attempt not in known]:
            yield (
                f"“{connection.name}” holds {counted(len(unknown), 'change')} that Spellbook made "
                f"and this database has no record of: {short_listing(unknown, MAX_NAMED)}.",
                "A restore lost them, or another installation writes there. Do not propose them "
                "again. They are listed until an admin next lifts the stop.",
            )


def _step(step: Step) -> str:
    return f"“{step.title}” in {step.proposal.case}"


def _change(marker: Marker) -> str:
    table = f" of {marker.table}" if marker.table else ""
    return f"{counted(marker.rows, 'row')}{table} at {marker.at:%F %T %Z}"
