"""Rolling usage up by day and by build. Days are replaced whole, so a read can be repeated."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import Case, F, Q, QuerySet, Sum, TextField, Value, When
from django.utils import timezone

from catalog.imports import bulk
from connectors.spend.base import Usage
from core.periods import midnight
from core.text import printable
from spend.attribution import Attribution
from spend.models import (
    KEEP_DAYS,
    KEEP_DETAIL,
    PERIODS,
    BuildCost,
    DailyCost,
    DayTotal,
    Kind,
    Ledger,
    PeriodCost,
    StatementTime,
    TableMention,
)

LINE_FIELDS = ("kind", "asset_id", "name", "warehouse", "currency")
TOTAL_FIELDS = ("ledger_id", *LINE_FIELDS, "unit", "quantity", "cost", "previous", "change")
_DAILY_FIELDS = ("ledger_id", "day", *LINE_FIELDS, "unit", "price", "quantity", "cost")
_BUILD_FIELDS = (
    *("ledger_id", "asset_id", "node", "run", "user", "currency", "unit", "price"),
    *("started_at", "quantity", "has_failed"),
)


def replace_days(
    ledger: Ledger,
    start: date,
    end: date,
    used: Iterable[Usage],
    attribution: Attribution,
    nodes_by_query: Mapping[str, str],
) -> None:
    """`used` may call out, so it is read to its end before the transaction begins."""
    lines: dict[tuple[Any, ...], Decimal] = defaultdict(Decimal)
    builds: dict[tuple[Any, ...], list[Any]] = {}
    recent = timezone.now() - KEEP_DETAIL
    for each in used:
        kind, asset, name, node = attribution.of(each, nodes_by_query)
        day, priced = each.at.date(), (each.currency, each.unit, each.price)
        lines[day, kind, asset, name, each.warehouse, *priced] += each.quantity
        if kind == Kind.MODEL and asset and each.run and each.at > recent:
            key = (day, asset, node, printable(each.run), printable(each.user), *priced)
            at, quantity, has_failed = builds.get(key, (each.at, 0, False))
            builds[key] = [
                min(at, each.at),
                quantity + each.quantity,
                has_failed or each.has_failed,
            ]
    with transaction.atomic():
        # A worker that lost its lease must not add its rows to those of the one that took over.
        Ledger.objects.select_for_update(no_key=True).get(pk=ledger.pk)
        _replace_lines(ledger, start, end, lines)
        period = {"started_at__gte": midnight(start), "started_at__lt": midnight(end)}
        BuildCost.objects.filter(ledger=ledger, **period).delete()
        rows = ((ledger.pk, *key[1:], *build) for key, build in builds.items())
        bulk.insert_values(BuildCost, _BUILD_FIELDS, rows)
        ledger.totals_on = None
        ledger.save(update_fields=["totals_on"])


def _replace_lines(
    ledger: Ledger, start: date, end: date, lines: Mapping[tuple[Any, ...], Decimal]
) -> None:
    days = {"ledger": ledger, "day__gte": start, "day__lt": end}
    DailyCost.objects.filter(**days).delete()
    rows = (
        (ledger.pk, *key, quantity, None if key[-1] is None else quantity * key[-1])
        for key, quantity in lines.items()
        if quantity and start <= key[0] < end
    )
    bulk.insert_values(DailyCost, _DAILY_FIELDS, rows)
    DayTotal.objects.filter(**days).delete()
    priced = DailyCost.objects.filter(**days).exclude(cost=None)
    totals = priced.values_list("day", "currency").annotate(Sum("cost"))
    bulk.insert([DayTotal(ledger=ledger, day=d, currency=c, cost=cost) for d, c, cost in totals])


def first_of(days: int, today: date) -> date:
    """A period ends with today."""
    return today - timedelta(days=days - 1)


def period_totals(ledger: Ledger, days: int, today: date) -> QuerySet[Any, Any]:
    """Tuples of `TOTAL_FIELDS`. Only a line with no price has its unit."""
    since = first_of(days, today)
    is_current = Q(day__gte=since)
    # An unfinished day would look like a fall, so it is left out, and so is its day before.
    end = max(since, ledger.whole_until(today))
    whole = Sum("cost", filter=is_current & Q(day__lt=end), default=0)
    same_days_before = Sum("cost", filter=Q(day__lt=end - timedelta(days=days)), default=0)
    lines = DailyCost.objects.filter(ledger=ledger, day__gte=first_of(2 * days, today))
    return (
        lines.annotate(
            unpriced=Case(
                When(price=None, then=F("unit")), default=Value(""), output_field=TextField()
            )
        )
        .values_list("ledger", *LINE_FIELDS, "unpriced")
        .annotate(
            used=Sum("quantity", filter=is_current, default=0),
            current=Sum("cost", filter=is_current),
            previous=Sum("cost", filter=~is_current),
            change=whole - same_days_before,
        )
    )


@transaction.atomic
def refresh_totals(ledger: Ledger) -> None:
    Ledger.objects.select_for_update(no_key=True).get(pk=ledger.pk)
    ledger.totals_on = timezone.now().date()
    PeriodCost.objects.filter(ledger=ledger).delete()
    for days in PERIODS:
        totals = [(days, *row) for row in period_totals(ledger, days, ledger.totals_on)]
        bulk.insert_values(PeriodCost, ("days", *TOTAL_FIELDS), totals)
    ledger.save(update_fields=["totals_on"])


def forget_old_spend() -> None:
    now = timezone.now()
    oldest = (now - KEEP_DAYS).date()
    for ledger in Ledger.objects.all():
        DailyCost.objects.filter(ledger=ledger, day__lt=oldest).delete()
        DayTotal.objects.filter(ledger=ledger, day__lt=oldest).delete()
        BuildCost.objects.filter(ledger=ledger, started_at__lt=now - KEEP_DETAIL).delete()
        StatementTime.objects.filter(ledger=ledger, until__lt=now - KEEP_DETAIL).delete()
        TableMention.objects.filter(ledger=ledger, seen_at__lt=now - KEEP_DETAIL).delete()
    Ledger.objects.filter(first_day__lt=oldest).update(first_day=oldest)
