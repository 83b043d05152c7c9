"""A model that is rebuilt far more often than the monitors see its sources change."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal

from django.db.models import Count, Q

from catalog import lineage
from catalog.dbt_projects import dbt_definitions
from catalog.models import Asset
from checks.monitors import history
from checks.monitors.selectors import monitor_of
from checks.selectors import freeze
from connectors.spend.base import SpendSource
from core.periods import midnight
from core.text import counted, short_listing
from receipts.proof.volatile_sql import volatile_word
from spend.models import BuildCost, Ledger, Saving
from spend.savings.ideas import Idea, Window
from spend.savings.measuring import passing_data_checks

DAYS = 14
MIN_FACTOR = 4
MIN_SCANS_A_DAY = 3
# Monitors remember changes that come close together as two, so more than this may be any number.
MAX_CHANGES_A_DAY = 1.25


def find(ledger: Ledger, source: SpendSource, least: Decimal) -> Iterator[Idea]:
    if (window := Window.last(DAYS, ledger)) is None:
        return
    costs = window.monthly("asset", Q(asset__isnull=False))
    period = (midnight(window.start), midnight(window.end))
    built = BuildCost.objects.filter(ledger=ledger, started_at__range=period, has_failed=False)
    counts = built.values_list("asset", "user").annotate(builds=Count("run", distinct=True))
    # The user who builds it most comes last, and so is the one that counts.
    frequent = counts.filter(builds__gte=MIN_FACTOR * DAYS).order_by("builds")
    for pk, builds in {pk: builds for pk, _, builds in frequent}.items():
        sources = _sources(pk) if costs.get(pk, 0) >= least else []
        seen = [_changes(each, window) for each in sources]
        if not sources or None in seen:
            continue
        changes = sum(filter(None, seen))
        needed = max(1, round(changes / DAYS))
        if builds >= MIN_FACTOR * needed * DAYS:
            yield _idea(Asset.objects.get(pk=pk), sources, builds, changes, needed)


def _sources(asset: int) -> list[Asset]:
    """The first tables upstream that dbt does not build. Empty if any model reads the clock."""
    parents = lineage.parents_above([asset])
    models = dbt_definitions().filter(asset__in=[asset, *parents], key__startswith="model.")
    code = {each.asset_id: each for each in models}
    reached = lineage.distances(asset, {pk: parents.get(pk, []) for pk in code})
    for model in (code[pk] for pk in reached if pk in code):
        sql = model.compiled_sql
        if not sql or volatile_word(sql) or "run_started_at" in model.code:
            return []
    return list(
        Asset.objects.filter(pk__in=reached.keys() - code.keys() - {asset}).order_by("name")
    )


def _changes(table: Asset, window: Window) -> int | None:
    """None unless its monitors watched it throughout, and could count them."""
    if (monitor := monitor_of(table)) is None or monitor.listed_check.is_retired:
        return None
    start, end = midnight(window.start), midnight(window.end)
    learned = history.load(freeze(monitor.listed_check))
    days = ((window.start + timedelta(days=n)).isoformat() for n in range(window.days))
    if learned is None or any(learned.passes.get(day, 0) < MIN_SCANS_A_DAY for day in days):
        return None
    changes = sum(start.timestamp() <= at < end.timestamp() for at in learned.cadence.arrivals)
    return changes if changes <= MAX_CHANGES_A_DAY * window.days else None


def _idea(asset: Asset, sources: list[Asset], builds: int, changes: int, needed: int) -> Idea:
    named = short_listing([each.name for each in sources], 5)
    often = "once" if needed == 1 else counted(needed, "time")
    usual = counted(round(builds / DAYS), "time")
    return Idea(
        Saving.Kind.TOO_OFTEN,
        asset,
        title=f"Build {asset} {often} a day",
        cause=f"{asset} is built {usual} a day, far more often than its sources change.",
        evidence=[
            f"In {DAYS} days it was built {counted(builds, 'time')}.",
            f"In those days the monitors saw {counted(changes, 'change')} in {named}.",
            "Neither it nor a model on the way reads the clock.",
        ],
        step={
            "kind": "manual",
            "instructions": f"Leave {asset} out of the job that builds it {usual} a day, with "
            f"dbt's --exclude. Build it {often} a day, after {named} is loaded.",
            "undo": f"Put {asset} back in the job that built it {usual} a day.",
        },
        share=1 - Decimal(needed * DAYS) / builds,
        data_checks=passing_data_checks([asset.pk]),
    )
