"""PostgreSQL keeps no history of queries, so Spellbook keeps its own: timings and samples."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db import transaction
from django.db.models import Min
from django.utils import timezone

from checks.models import ScanUsage
from connectors.errors import ConnectorError
from connectors.spend import postgres
from connectors.spend.base import OWN_TOOL, SpendSource, Usage
from connectors.spend.settings import DEFAULT_CURRENCY
from connectors.warehouses.postgres import PostgresConnection, locate
from core.periods import midnight
from core.times import CLOCK_DRIFT
from receipts.proof.encoding import digest
from spend.attribution import assets_by_node
from spend.models import (
    KEEP_DETAIL,
    DbtTiming,
    Ledger,
    StatementCounters,
    StatementTime,
    TableMention,
)
from spend.savings.unused import table_names

UNIT = "hour"
_ONLY_DBT = "Only dbt's reported runs and Spellbook's scans are counted."


class PostgresSpend(SpendSource):
    read_every = timedelta(hours=1)
    delay = timedelta(0)
    restates_for = timedelta(days=1)
    keeps = KEEP_DETAIL - timedelta(days=5)
    noise = Decimal(1) / 3600  # dbt's timings include its own work.

    def __init__(self, ledger: Ledger, connection: PostgresConnection) -> None:
        super().__init__()
        self._ledger, self._connection = ledger, connection
        self._timings = DbtTiming.objects.filter(asset__connection=ledger.connection_id)

    def account(self) -> str:
        place = locate(self._connection.url)
        # An address can be a secret.
        return digest(list(place[:3])) if place.database else self._connection.url

    def first_day(self) -> date:
        """Earlier days were never measured."""
        first = self._timings.aggregate(at=Min("started_at"))["at"] or timezone.now()
        return first.date()

    def first_restated_day(self, since: datetime) -> date | None:
        late = self._timings.filter(recorded_at__gte=since - CLOCK_DRIFT)
        first: datetime | None = late.aggregate(at=Min("started_at"))["at"]
        return first.date() if first else None

    @contextmanager
    def opened(self) -> Iterator[None]:
        stored = StatementCounters.objects.filter(ledger=self._ledger)
        try:
            first = self._sample(stored.first()).first_read_at
            self.notes.append(f"Queries other than dbt's are counted from {first:%F %R} UTC.")
        except postgres.NoStatements as error:
            stored.delete()
            self.notes.append(f"{_ONLY_DBT} To count every query, {error}")
        except ConnectorError as error:
            self.notes.append(f"{_ONLY_DBT} Other queries could not be read. {error}")
        yield

    def _sample(self, last: StatementCounters | None) -> StatementCounters:
        if last and not self._ledger.account.endswith(self.account()):  # It is another server now.
            last.delete()
            last = None
        counters = postgres.Counters.model_validate(last.counters) if last else None
        names = set(table_names(self._ledger).values())
        with self._connection.reader(self._connection.seconds) as reader:
            found = postgres.read_statements(reader, counters, names)
        now, ledger = timezone.now(), self._ledger
        with transaction.atomic():
            rows = StatementCounters.objects.select_for_update().filter(ledger=ledger)
            current = rows.first() or StatementCounters(
                ledger=ledger, read_at=now, first_read_at=now
            )
            if current.pk and (last is None or current.read_at != last.read_at):
                return current  # A worker that took over has already counted this time.
            StatementTime.objects.bulk_create(
                StatementTime(
                    ledger=ledger, since=current.read_at, until=now, seconds=spent, **by._asdict()
                )
                for by, spent in found.seconds.items()
            )
            TableMention.objects.bulk_create(
                (
                    TableMention(ledger=ledger, name=n, node=by, seen_at=now)
                    for n, by in found.mentions
                ),
                update_conflicts=True,
                unique_fields=["ledger", "name", "node"],
                update_fields=["seen_at"],
            )
            if not found.is_complete:
                current.complete_since = now
            current.counters, current.read_at = found.counters.model_dump(mode="json"), now
            current.save()
        return current

    def usage(self, start: date, end: date, query_ids: Collection[str]) -> Iterator[Usage]:
        period = (midnight(start), midnight(end) - timedelta.resolution)
        for timing in self._timings.filter(started_at__range=period).iterator():
            build = {"node": timing.node, "run": str(timing.pk), "has_failed": timing.has_failed}
            yield self._used(timing.started_at, timing.seconds, **build)
        scans = ScanUsage.objects.filter(connection=self._ledger.connection_id)
        own = defaultdict(
            float, scans.filter(day__gte=start, day__lt=end).values_list("day", "seconds")
        )
        samples = StatementTime.objects.filter(ledger=self._ledger, until__range=period)
        assets = assets_by_node()
        for until, together in groupby(samples.order_by("until"), attrgetter("until")):
            sample = list(together)
            yield from self._unreported([s for s in sample if s.tool == postgres.DBT], assets)
            for each in (each for each in sample if each.tool != postgres.DBT):
                own[until.date()] -= each.seconds if each.tool == OWN_TOOL else 0
                yield self._used(until, each.seconds, tool=each.tool, user=each.user)
        for day, uncounted in own.items():
            if uncounted > 0:
                yield self._used(midnight(day), uncounted, tool=OWN_TOOL)

    def _unreported(self, sample: list[StatementTime], assets: dict[str, int]) -> Iterator[Usage]:
        """Of dbt's statements. By asset, since two tests of a column can share one entry."""
        if not sample:
            return
        since, until = sample[0].since - CLOCK_DRIFT, sample[0].until
        timed: dict[int | str, float] = defaultdict(float)
        near = self._timings.filter(started_at__lte=until + CLOCK_DRIFT, ended_at__gte=since)
        for asset, seconds in near.values_list("asset", "seconds"):
            timed[asset] += seconds
        counted: dict[int | str | None, float] = defaultdict(float)
        nodes: dict[int | str | None, str] = {}
        for each in sorted(sample, key=attrgetter("seconds")):
            key = assets.get(each.node, each.node or None)
            counted[key] += each.seconds
            nodes[key] = each.node
        for key, seconds in postgres.beyond_timings(counted, timed).items():
            yield self._used(until, seconds, node=nodes[key], tool=postgres.DBT)

    def _used(self, at: datetime, seconds: float, **about: Any) -> Usage:
        price, currency = self._connection.price_per_hour, self._connection.currency
        hours = Decimal(str(seconds)) / 3600
        return Usage(at, hours, UNIT, price, currency or DEFAULT_CURRENCY, **about)

    def mentions(self, names: Collection[str], since: datetime) -> set[tuple[str, str]] | None:
        complete = StatementCounters.objects.filter(
            ledger=self._ledger,
            complete_since__lte=since,
            read_at__gte=timezone.now() - self.read_every,
        )
        if not complete.exists():
            return None
        with self._connection.reader(self._connection.seconds) as reader:
            viewed = postgres.tables_under_views(reader)
        seen = TableMention.objects.filter(ledger=self._ledger, name__in=names, seen_at__gte=since)
        # Only whole words are noted, so any other name may have been read.
        unsure = {name for name in names if name in viewed or not re.fullmatch(r"\w+", name)}
        return {*seen.values_list("name", "node"), *((name, "") for name in unsure)}
