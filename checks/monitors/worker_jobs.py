from django.core.cache import cache
from django.db import transaction

from accounts import settings_log
from accounts.actors import WORKER
from catalog.imports import import_log
from checks.monitors.actions import forget_unused_histories, sync, sync_if_needed
from checks.monitors.dbt_meta import apply_dbt_meta
from checks.monitors.scanning import claimable_monitors, scan_due_tables
from core.sweeps import ThreadLimit
from core.worker_jobs import InlineJob, QueuedJob, Stage
from receipts import log

_FOLLOWED, LOOK_ANYWAY_SECONDS = "monitors-follow-catalog", 300


@transaction.atomic
def follow_the_catalog() -> None:
    """Looking reads every asset, so it waits for an import or a change to the settings."""
    version = log.total_length([import_log.SUBJECT, settings_log.SUBJECT])
    if cache.get(_FOLLOWED) == version:
        return
    if sync_if_needed():
        apply_dbt_meta(WORKER)
    cache.set(_FOLLOWED, version, LOOK_ANYWAY_SECONDS)


JOBS = [
    InlineJob(Stage.REVIEW, follow_the_catalog),
    QueuedJob(
        Stage.WATCH,
        "scan_tables",
        scan_due_tables,
        due=lambda: claimable_monitors().exists(),
        limit=ThreadLimit(2),
    ),
    InlineJob(Stage.HOURLY, sync),  # Lineage changes the order of scans.
    InlineJob(Stage.HOURLY, forget_unused_histories),
]
