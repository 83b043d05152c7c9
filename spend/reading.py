"""The worker's job: read each priced connection's spend, and act on what it shows."""

import logging
import time
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from catalog.models import Connection
from connectors.errors import ConnectorError
from connectors.spend.aws import AwsSpend
from connectors.spend.base import SpendSource
from connectors.spend.bigquery import BigQuerySpend
from connectors.spend.databricks import DatabricksSpend
from connectors.spend.settings import PRICES, SPEND_SETTINGS
from connectors.spend.snowflake import SnowflakeSpend
from core import leases
from core.errors import SpellbookError
from core.periods import midnight
from spend import storage
from spend.attribution import Attribution
from spend.models import KEEP_DETAIL, DbtTiming, Ledger
from spend.postgres import PostgresSpend
from spend.savings import jumps, measuring, review

logger = logging.getLogger(__name__)
FIRST_READ = timedelta(days=90)
MAX_QUERY_IDS = 10_000
"""For one query of a warehouse's history, which has to stay under a megabyte."""
DAY = timedelta(days=1)
_HOSTED: dict[str, Any] = {
    "snowflake": SnowflakeSpend,
    "bigquery": BigQuerySpend,
    "databricks": DatabricksSpend,
    "aws_costs": AwsSpend,
}
IS_PRICED = Q(config__has_any_keys=[*PRICES, "spend"]) | Q(kind="aws_costs")


def source_of(ledger: Ledger) -> SpendSource:
    connector: Any = ledger.connection.connector
    if connector.kind == "postgres":
        return PostgresSpend(ledger, connector)
    source: SpendSource = _HOSTED[connector.kind](connector)
    return source


def due() -> QuerySet[Connection]:
    """To be read, or to have its totals moved on to a new day."""
    now = timezone.now()
    is_outdated = (
        Q(ledger__due_at__lte=now)
        | ~Q(ledger__config=F("config"))
        | Q(ledger__totals_on=None)
        | Q(ledger__totals_on__lt=now.date())
    )
    wanted = Q(IS_PRICED, ledger=None) | Q(is_outdated, ledger__isnull=False)
    return Connection.objects.filter(wanted).exclude(ledger__lease_until__gt=now)


def work_on_one() -> bool:
    """Return False if nothing was due."""
    return any(_work_on(connection) for connection in due())


def read_now(reread_days: int = 0) -> None:
    """Without the workers: read what is due, and what costs nothing to read."""
    for connection in Connection.objects.filter(IS_PRICED | Q(ledger__isnull=False)):
        is_wanted = bool(reread_days) or connection.kind == "postgres"
        while not _work_on(connection, is_wanted=is_wanted, reread_days=reread_days):
            time.sleep(0.2)  # A worker has it.


def _work_on(connection: Connection, *, is_wanted: bool = False, reread_days: int = 0) -> bool:
    """Return False if another worker has it."""
    row = Ledger.objects.filter(pk=Ledger.objects.get_or_create(connection=connection)[0].pk)
    if not leases.take(row):
        return False
    try:
        with leases.renewing(row):
            ledger = row.select_related("connection").get()
            is_priced = Connection.objects.filter(IS_PRICED, pk=connection.pk).exists()
            is_due = ledger.due_at is None or ledger.due_at <= timezone.now()
            if not is_priced:
                row.update(config=ledger.connection.config, due_at=None)
            elif is_wanted or is_due or ledger.config != ledger.connection.config:
                _attempt(ledger, reread_days)
            if ledger.totals_on != timezone.now().date():
                storage.refresh_totals(ledger)
    finally:
        row.update(lease_until=None)
    return True


def _attempt(ledger: Ledger, reread_days: int) -> None:
    source = source_of(ledger)
    # Booked first, so that a crash cannot repeat calls that cost money.
    ledger.config, ledger.due_at = ledger.connection.config, timezone.now() + source.read_every
    ledger.save(update_fields=["config", "due_at"])
    try:
        with source.opened():
            _read(ledger, source, reread_days)
            measuring.measure_savings(ledger)
            jumps.find_jumps(ledger, source.noise)
            review.look_for_savings(ledger, source)
        ledger.error = ""
    except SpellbookError as error:
        ledger.error = str(error)
    except Exception as error:
        # Its text could quote a query, so only its type is kept (rule 13).
        logger.error(
            "Reading the spend of %s raised %s", ledger.connection.name, type(error).__name__
        )
        ledger.error = f"Spellbook met an unexpected {type(error).__name__}."
    ledger.notes = source.notes
    ledger.save(update_fields=["error", "notes"])


def _read(ledger: Ledger, source: SpendSource, reread_days: int) -> None:
    began, account = timezone.now(), f"{ledger.connection.kind} {source.account()}"
    others = Ledger.objects.filter(account=account).exclude(pk=ledger.pk).exclude(first_day=None)
    if other := others.exclude(due_at=None).select_related("connection").first():
        raise ConnectorError(
            f"“{other.connection.name}” reads the same bill, which must not count twice. "
            "Keep the price on that connection only."
        )
    ledger.account = account
    ledger.save(update_fields=["account"])
    prices = {name: value for name, value in ledger.config.items() if name in SPEND_SETTINGS}
    # At a new price, a mistyped one is mended, and recent builds are still compared like for like.
    days = max(reread_days, KEEP_DETAIL.days if prices != ledger.prices else 0)
    attribution = Attribution(ledger)
    # A connection that has handed its price over keeps the days that it read.
    taken = filter(None, others.values_list("read_until", flat=True))
    start = max([_first_day_to_read(ledger, source, days), *taken])
    for first, end, nodes in _windows(ledger, source, start, began.date() + DAY):
        used = source.usage(first, end, nodes.keys())
        storage.replace_days(ledger, first, end, used, attribution, nodes)
        ledger.note_read(start, end)
    ledger.prices, ledger.read_at, ledger.settled_at = prices, began, began - source.delay
    ledger.save(update_fields=["prices", "read_at", "settled_at"])


def _first_day_to_read(ledger: Ledger, source: SpendSource, reread_days: int) -> date:
    now = timezone.now()
    starts = [storage.first_of(reread_days, now.date()) if reread_days else None]
    if ledger.read_at:
        starts += [(ledger.read_at - source.restates_for).date()]
        starts += [source.first_restated_day(ledger.read_at)]
    else:
        starts += [(now - FIRST_READ).date()]
    # A day that the source no longer has, or never had, must not be stored as costing nothing.
    known = min(filter(None, [source.first_day() or date.min, ledger.first_day]))
    return max(min(filter(None, starts)), (now - source.keeps).date(), known)


def _windows(
    ledger: Ledger, source: SpendSource, start: date, end: date
) -> Iterator[tuple[date, date, dict[str, str]]]:
    """Each with dbt's nodes by query id. Of a day that has too many, the slowest are taken."""
    timings = DbtTiming.objects.filter(asset__connection=ledger.connection_id).exclude(query_id="")
    while start < end:
        for days in (source.days_per_read, 1):
            until = min(end, start + days * DAY)
            its = timings.filter(ended_at__gte=midnight(start), started_at__lt=midnight(until))
            found = list(its.order_by("-seconds").values_list("query_id", "node")[:MAX_QUERY_IDS])
            if len(found) < MAX_QUERY_IDS:
                break
        yield start, until, dict(found)
        start = until
