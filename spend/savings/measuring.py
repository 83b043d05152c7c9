"""A saving's check: listing it, judging it by the spend that has been read, and retiring it.

A result is dated by the first spend that it measures. So, like a dbt test's, it verifies a fix only
if all of that spend came after the last step (rule 9).
"""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from approvals.verification.verification import last_step_end
from catalog import lineage
from catalog.models import Severity
from checks.kinds import spec_of
from checks.kinds.base import Verdict, no_data, verdict
from checks.kinds.cost import Cost
from checks.models import Check, CheckRun, ProofCheck
from checks.selectors import checks, definitions_in_use, freeze, latest_runs
from core.locks import lock
from core.periods import midnight
from core.wake import wake
from incidents.actions import SIGNALS_LOCK
from spend.models import DailyCost, DayTotal, Kind, Ledger, Saving
from spend.money import in_words
from spend.savings.builds import recent_builds

MONTH = Decimal(30)
WEEK = timedelta(days=7)
MIN_DAYS_WITH_BUILDS = 4
"""Of a week. With fewer, dbt may only have stopped reporting."""
MAX_DATA_CHECKS = 50
# A saving is worth an owner's time if a month of it reaches either.
MIN_AMOUNT, MIN_SHARE = Decimal(10), Decimal("0.05")


def least_worth_saving(ledger: Ledger) -> Decimal:
    """In a month."""
    today = timezone.now().date()
    since = max(today - 4 * WEEK, ledger.first_day or today)
    spent = DayTotal.objects.filter(ledger=ledger, day__gte=since).aggregate(Sum("cost"))
    monthly = (spent["cost__sum"] or 0) * MONTH / ((today - since).days + 1)
    return max(min(MIN_AMOUNT, MIN_SHARE * monthly), Decimal("0.01"))


def passing_data_checks(asset_ids: list[int], *, downstream: bool = True) -> list[str]:
    """Those that Spellbook or dbt can run again. The assets' own come first."""
    reached = lineage.reachable(asset_ids) if downstream else asset_ids
    listed = checks().filter(asset__in=reached, is_retired=False)
    usable = [c for c in listed if c.name.startswith("test.") or spec_of(c.rule).is_runnable]
    usable.sort(key=lambda check: check.asset_id not in asset_ids)
    latest = latest_runs(frozen := [freeze(check) for check in usable])
    passing = [each.name for each in frozen if (run := latest.get(each.digest())) and run.passed]
    return passing[:MAX_DATA_CHECKS]


def rule_for(**fields: Any) -> dict[str, Any]:
    amounts = {
        name: round(fields[name], 9) for name in ("before", "at_most", "per_month", "estimate")
    }
    limit = in_words(amounts["at_most"], fields["currency"])
    title = f"{fields.pop('subject')} costs at most {limit} a {fields['per']}"
    return Cost(name="-", asset="-", kind="cost", title=title, **(fields | amounts)).rule()


def list_check(saving: Saving) -> Check:
    saving.is_measured = True
    saving.save()
    return Check.objects.create(
        name=saving.check_name, asset=saving.asset, rule=saving.rule, severity=Severity.LOW
    )


def judge(spec: Cost, cost: Decimal) -> Verdict:
    now, before, estimate, saved = (
        in_words(amount, spec.currency)
        for amount in (cost, spec.before, spec.estimate, (spec.before - cost) * spec.per_month)
    )
    summary = f"It cost {now} a {spec.per}"
    if cost <= spec.at_most:
        summary += f", down from {before}. That saves {saved} a month. The estimate was {estimate}."
    else:
        summary += f". Bringing that down would save an estimated {estimate} a month."
    return verdict(cost <= spec.at_most, float(cost), summary)


def record(check: Check, found: Verdict, at: datetime, *, is_alarm: bool = False) -> None:
    """A restated bill gives a second result for the same spend, which replaces the first."""
    for definition in definitions_in_use([check])[check.name]:
        known = CheckRun.objects.filter(name=check.name, digest=definition.digest(), started_at=at)
        last = known.order_by("pk").last()
        if last is None or (last.status, last.summary) != (found.status, found.summary):
            run = CheckRun.from_outside(definition, found, at)
            run.awaits_signal = is_alarm
            run.profile = {"detail": found.summary} if is_alarm else {}
            run.save()
            wake()


def daily_lines(saving: Saving, start: date, end: date) -> QuerySet[DailyCost]:
    is_idle = saving.kind == Saving.Kind.IDLE
    its = Q(kind=Kind.IDLE, warehouse=saving.warehouse) if is_idle else Q(asset=saving.asset_id)
    return DailyCost.objects.filter(its, ledger=saving.ledger_id, day__gte=start, day__lt=end)


def measure_savings(ledger: Ledger) -> None:
    retire_ended()
    for saving in ledger.savings.filter(is_measured=True).select_related("case"):
        found = (
            _last_build(ledger, saving)
            if saving.spec.per == "build"
            else _last_week(ledger, saving)
        )
        if found:
            with transaction.atomic():
                record(Check.objects.get(name=saving.check_name), *found)


def _last_build(ledger: Ledger, saving: Saving) -> tuple[Verdict, datetime] | None:
    since = {"started_at__gt": saving.began_at}
    for _, builds in recent_builds(ledger, asset=saving.asset_id, user=saving.user, **since):
        if builds:
            return judge(saving.spec, builds[-1].cost(saving.spec.prices)), builds[-1].started_at
    return None


def _last_week(ledger: Ledger, saving: Saving) -> tuple[Verdict, datetime] | None:
    """Seven whole days, so that a quiet weekend proves nothing."""
    assert ledger.settled_at
    end, spec = ledger.settled_at.date(), saving.spec
    start = end - WEEK
    changed_at = last_step_end(saving.case) if saving.case else None
    if not ledger.has_read(start) or (changed_at and midnight(start) < changed_at):
        return None
    week = DailyCost.objects.filter(ledger=ledger, day__gte=start, day__lt=end)
    built_on = week.filter(kind=Kind.MODEL).values("day").distinct()
    if saving.kind != Saving.Kind.IDLE and built_on.count() < MIN_DAYS_WITH_BUILDS:
        return no_data("Too few dbt builds were seen that week to tell."), midnight(start)
    if saving.kind == Saving.Kind.IDLE and _has_unexplained_day(week, saving.warehouse):
        return no_data("Its idle time is not known for every day that week."), midnight(start)
    lines = daily_lines(saving, start, end).values_list("unit", "quantity", "price")
    used = [(quantity, spec.prices.get(unit, price)) for unit, quantity, price in lines]
    if any(price is None for _, price in used):
        return no_data("Some of its usage has no price."), midnight(start)
    cost = sum((quantity * price for quantity, price in used if price), Decimal(0))
    return judge(spec, cost / WEEK.days), midnight(start)


def _has_unexplained_day(lines: QuerySet[DailyCost], warehouse: str) -> bool:
    """A day that was billed with no query and no idle time on record may have been all idle."""
    its = lines.filter(warehouse=warehouse)
    return its.exclude(day__in=its.exclude(kind=Kind.UNKNOWN).values("day")).exists()


def retire_ended() -> None:
    """Stop measuring what no open case rests on."""
    measured = {each.check_name: each for each in Saving.objects.filter(is_measured=True)}
    if not measured or not (ended := measured.keys() - _in_use(measured)):
        return
    with transaction.atomic():
        lock(SIGNALS_LOCK)  # A signal may be moving from one incident to another.
        for name in ended - _in_use(ended):
            # It may have been split off, or merged, since it began.
            last = ProofCheck.objects.filter(name=name).order_by("case__ended_at").last()
            case = last.case_id if last else measured[name].case_id
            stored = Saving.objects.filter(pk=measured[name].pk)
            stored.update(is_measured=False, ended_at=timezone.now(), case=case)
            Check.objects.filter(name=name).update(is_retired=True)


def _in_use(names: Iterable[str]) -> set[str]:
    proofs = ProofCheck.objects.filter(name__in=list(names), case__status="open")
    alarms = CheckRun.objects.filter(name__in=list(names), awaits_signal=True)
    return set(proofs.values_list("name", flat=True).union(alarms.values_list("name", flat=True)))
