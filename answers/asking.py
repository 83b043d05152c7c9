"""Answering a question: compile it, check who asks, log it, and run it. No result is stored."""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple, cast
from urllib.parse import urlencode

from django.db import transaction
from django.utils import timezone

from accounts.actors import Actor
from accounts.models import Scope
from answers import permissions
from answers.health import Health, health_of
from answers.models import Metric
from answers.questions import FIRST_DAY, Question, label_of, widened
from answers.selectors import metric_by_name
from answers.sources import Dimension, MetricSource
from catalog.models import Asset
from catalog.query_permissions import responsible_people
from checks.kinds.base import as_number
from checks.monitors.budgets import budget_of, metered
from checks.monitors.privacy import MIN_LABEL_ROWS, is_personal_value
from checks.selectors import source_of
from connectors.errors import ConnectorError
from connectors.metrics import row_counts
from connectors.metrics.compiler import Compiled
from connectors.warehouses.base import Warehouse
from core.errors import Conflict, Forbidden, Invalid, Unavailable
from core.links import absolute
from core.schemas import at_field, each_at_field
from core.text import listing, printable, short_listing
from receipts import log
from receipts.proof import events

MAX_ROWS, MAX_COUNTED_ROWS = 2_000, 50_000
LEFT_OUT = (
    f"Groups that rest on fewer than {MIN_LABEL_ROWS} rows, or whose label looks personal, are "
    "left out. An owner can allow them."
)
# A question holds one of the web server's threads while the warehouse works.
_running = threading.BoundedSemaphore(4)


class Row(NamedTuple):
    period: date | None
    """Its first day. None without a grain."""
    labels: tuple[str | None, ...]
    value: Decimal | None


@dataclass(frozen=True)
class Answer:
    metric: Metric
    health: Health
    since: date | None
    until: date | None
    grain: str | None
    group_by: list[Dimension]
    rows: list[Row]
    notes: list[str]
    sql: str


class NotAllowed(Forbidden):
    """An owner could allow it."""


def ask(actor: Actor, question: Question, *, max_rows: int = MAX_ROWS) -> Answer:
    """It calls out, so no transaction may be open."""
    actor.require_contributor("ask a metric", Scope.READ)
    with at_field("metric"):
        source = MetricSource(metric_by_name(question.metric))
    if not _running.acquire(timeout=1):
        raise Unavailable("Other questions are being answered. Ask again in a moment.")
    try:
        return _Asking(actor, source, question).answer(max_rows)
    finally:
        _running.release()


class _Asking:
    def __init__(self, actor: Actor, source: MetricSource, question: Question) -> None:
        self.actor, self.source, self.question = actor, source, question
        self.metric, grains = source.metric, source.grains
        with at_field("grain"):
            if question.grain not in [*grains, *([] if self.metric.needs_grain else [None])]:
                raise Invalid(f"{self.metric} has a value for each {listing(grains, 'or')}.")
        grouped = each_at_field("group_by", question.group_by, source.dimension)
        self.group_by = list(dict.fromkeys(grouped))
        self.filtered = each_at_field(
            "filters", question.filters, lambda each: source.dimension(each.dimension)
        )
        self.dimensions = list(dict.fromkeys([*self.group_by, *self.filtered]))
        self.values = [each.labels for each in question.filters]
        today = timezone.now().date()
        self.days = question.days(today)
        since, until = self.days
        if self.metric.needs_grain and not until:  # Its time spine runs into the future.
            since, until = FIRST_DAY, today
        self.span = widened(since, until, question.grain or grains[0]) if since and until else None
        stated = self.span if any(self.days) else None
        self.since = stated.since if stated else None
        self.until = stated.until if stated else None

    def answer(self, max_rows: int) -> Answer:
        query = self._compile(self.metric.name, self.group_by)
        # First, so that someone with no permission at all has nothing sent to the warehouse.
        self._require_access(self.source.measured)
        tables = self.source.tables_read([query])
        counts = None
        if not self._require_access(tables).sees_small_groups:
            # Also by each filter's value, or two answers that differ by one would give it away.
            counts = self._compile(row_counts.PREFIX + self.metric.name, self.dimensions)
            tables = list(dict.fromkeys([*tables, *self.source.tables_read([counts])]))
            self._require_access(tables)
        if refusal := budget_of(self.source.connection).refusal:
            raise Conflict(refusal)
        self._log(tables, is_allowed=True)
        rows, counted = self._run(query, counts, max_rows)
        shown = rows if counts is None else self._large_groups(rows, counted)
        notes = []
        if any(row.value is not None for row in set(rows) - set(shown)):
            notes.append(LEFT_OUT)
        if self.span and (self.since, self.until) != self.days:
            notes.append(f"The period was widened to whole {self.span.grain}s.")
        if self.until and self.until >= timezone.now().date():
            notes.append("The period is not over, so its last value can still change.")
        return Answer(
            self.metric,
            health_of(self.metric, tables),
            self.since,
            self.until,
            self.question.grain,
            self.group_by,
            sorted(shown, key=_in_order),
            notes,
            query.sql(self.values),
        )

    def _compile(self, metric: str, group_by: Sequence[Dimension]) -> Compiled:
        return self.source.compiler.compile(
            metric,
            grain=self.question.grain,
            group_by=[each.grouping for each in group_by],
            filters=[each.grouping for each in self.filtered],
            span=self.span,
        )

    def _require_access(self, tables: Sequence[Asset]) -> permissions.Access:
        access = permissions.access_of(self.actor, self.metric, tables, self.dimensions)
        if not access.lacking:
            return access
        self._log(tables, is_allowed=False)
        people = dict.fromkeys(p.name for t in access.lacking for p in responsible_people(t))
        owners = short_listing(list(people), 5) or "an owner, once it has one,"
        names = [each.name for each in self.dimensions]
        wanted = {"dimensions": names, "grantee": _grantee(self.actor)}
        page = absolute(f"{self.metric.get_absolute_url()}?{urlencode(wanted, doseq=True)}#access")
        kinds = {"key": "is a key", "personal": "looks personal"}
        why = [f"{d.name} {kinds[d.restriction]}. " for d in self.dimensions if d.restriction]
        raise NotAllowed(
            f"{self.actor.identity()} may not ask {self.metric}, as it is now defined"
            f"{f', by {listing(names)}' if names else ''}. {''.join(why)}"
            f"It reads {short_listing([table.name for table in access.lacking], 5)}, so {owners} "
            "must allow it." + (f" A person can request that at {page}" if self.actor.agent else "")
        )

    @transaction.atomic
    def _log(self, tables: Sequence[Asset], *, is_allowed: bool) -> None:
        event = events.MetricAsked(
            metric=self.metric.full_name,
            definition=self.metric.digest,
            period=f"{self.since} to {self.until}" if self.since else "all time",
            grain=self.question.grain or "",
            group_by=[each.name for each in self.group_by],
            filtered_by=[each.name for each in self.filtered],
            tables=[table.name for table in tables],
            allowed=is_allowed,
        )
        log.append(self.metric.log_subject, self.actor.frozen(), event)

    def _run(
        self, query: Compiled, counts: Compiled | None, max_rows: int
    ) -> tuple[list[Row], list[Row]]:
        asset, warehouse = self.source.measured[0], self.source.connection.connector
        seconds = cast(Warehouse, warehouse).seconds
        found: list[list[Row]] = [[], []]
        try:
            with metered(source_of(asset), seconds) as table:
                for n, (each, limit) in enumerate([(query, max_rows), (counts, MAX_COUNTED_ROWS)]):
                    rows = table.rows(each.sql(self.values), limit + 1) if each else []
                    if len(rows) > limit:
                        raise Invalid(
                            f"The answer has over {limit:,} rows. "
                            "Choose a shorter period, a coarser grain or fewer dimensions."
                        )
                    found[n] = [self._row(row, each) for row in rows if each]
        except ConnectorError as error:
            raise Conflict(f"{self.metric} could not be measured. {error}") from None
        return found[0], found[1]

    def _row(self, row: Sequence[Any], query: Compiled) -> Row:
        *labels, value = (row[position] for position in query.positions)
        period = labels.pop(0) if self.question.grain else None
        if not isinstance(period, date | None):
            raise ConnectorError("Its time dimension is not a date or a time.")
        is_number = value is not None and math.isfinite(as_number(value))
        return Row(
            period.date() if isinstance(period, datetime) else period,
            tuple(label and printable(label) for label in map(label_of, labels)),
            Decimal(str(value) if isinstance(value, float) else value) if is_number else None,
        )

    def _large_groups(self, rows: list[Row], counts: list[Row]) -> list[Row]:
        parts: dict[object, list[Decimal]] = defaultdict(list)
        for count in counts:
            labelled = zip(self.dimensions, count.labels, strict=True)
            is_personal = any(
                is_personal_value(label or "") for each, label in labelled if not each.restriction
            )
            group = count.period, count.labels[: len(self.group_by)]
            parts[group].append(Decimal() if is_personal else count.value or Decimal())
        return [r for r in rows if min(parts[r.period, r.labels], default=0) >= MIN_LABEL_ROWS]


def _grantee(actor: Actor) -> str:
    return f"agent:{actor.agent.name}" if actor.agent else f"group:{actor.identity().email}"


def _in_order(row: Row) -> tuple[date, bool, Decimal, str]:
    """By period, and then the largest first."""
    return row.period or date.min, row.value is None, -(row.value or Decimal()), str(row.labels)
