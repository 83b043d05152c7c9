from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

from django.db.models import DurationField, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce
from django.utils import timezone

from catalog.models import Asset
from catalog.selectors import asset_by_name, connection_named
from checks.kinds import cost, spec_of
from checks.kinds.series import Series
from checks.models import Check, CheckRun, ProofCheck
from connectors.base import Readable
from core.durations import format_duration
from core.errors import Invalid, NotFound, unknown
from receipts.proof.records import CheckDefinition, Source


def checks() -> QuerySet[Check]:
    """All but those removed from the settings. A retired dbt test can still get a successor."""
    listed = Check.objects.filter(Q(is_retired=False) | Q(rule__kind="reported"))
    # A monitor whose table has just lost its connection is about to be retired.
    listed = listed.exclude(rule__kind="monitor", asset__connection=None)
    return listed.select_related("asset__connection").order_by("name")


def check_by_name(name: str) -> Check:
    if check := checks().filter(name=name).first():
        return check
    raise NotFound(unknown("check", name, checks().values_list("name", flat=True)))


def data_checks_of(names: list[str]) -> list[str]:
    """A saving that breaks the data is none, so a cost check brings these into any proof."""
    costs = checks().filter(name__in=[name for name in names if name.startswith(cost.PREFIX)])
    wanted = [name for check in costs for name in check.rule.get("data_checks", [])]
    return [check.name for check in checks().filter(name__in=wanted, is_retired=False)]


def broken_checks() -> QuerySet[Check]:
    """Checks whose last run could not tell good data from bad."""
    # A table that has never been measured may not be built yet. Coverage shows it as skipped.
    never_measured = Q(monitor__isnull=False, monitor__scanned_at=None) & ~Q(monitor__skipped="")
    return checks().filter(is_blind=True).exclude(never_measured)


def source_of(asset: Asset) -> Source:
    if asset.connection is None:
        raise Invalid(
            f"“{asset}” has no connection, so nothing could run this check. "
            "Give the asset one in the settings."
        )
    connector = cast(Readable, asset.connection.connector)
    return Source(connection=connector.name, address=connector.address, table=asset.table_name)


def freeze(check: Check) -> CheckDefinition:
    spec = spec_of(check.rule)
    sources = [source_of(check.asset)] if spec.is_runnable else []
    if spec.other_asset:
        sources.append(source_of(asset_by_name(spec.other_asset)))
    return CheckDefinition(
        name=check.name, asset=check.asset.name, sources=sources, rule=check.rule
    )


def definitions_in_use(listed: Iterable[Check]) -> dict[str, list[CheckDefinition]]:
    """Each check's definition today, and then any other that an open incident still waits for."""
    found = {check.name: [freeze(check)] for check in listed}
    for proof in ProofCheck.objects.filter(name__in=found, case__status="open"):
        if proof.definition not in found[proof.name]:
            found[proof.name].append(proof.definition)
    return found


def timeout_seconds(definition: CheckDefinition) -> int:
    """Not frozen: it changes no verdict, and a check that timed out needs to be given longer."""
    listed = checks().filter(name=definition.name).first()
    connector = cast(Readable, connection_named(definition.sources[0].connection)[0].connector)
    usual = spec_of(definition.rule).gate_lifetime or connector.timeout
    return round(((listed and listed.timeout) or usual).total_seconds())


def runs_of(definition: CheckDefinition) -> QuerySet[CheckRun]:
    return CheckRun.objects.filter(name=definition.name, digest=definition.digest())


def latest_runs(
    definitions: list[CheckDefinition],
    begun_since: datetime | None = None,
    until: datetime | None = None,
) -> dict[str, CheckRun]:
    """The last finished run of each definition that has one, by its digest."""
    if not definitions:
        return {}
    names, digests = [each.name for each in definitions], [each.digest() for each in definitions]
    found = list(_latest(names, digests, begun_since or "-infinity", until or "infinity"))
    return {run.digest: run for run in found}


def _latest(
    names: list[str], digests: list[str], since: datetime | str, until: datetime | str
) -> QuerySet[CheckRun]:
    # One index lookup for each check, however long its history.
    last = """
        SELECT run.id FROM unnest(%s::text[], %s::text[]) wanted (name, digest), LATERAL (
            SELECT id FROM checks_checkrun
            WHERE name = wanted.name AND digest = wanted.digest
                AND started_at >= %s AND finished_at <= %s
            ORDER BY started_at DESC, id DESC LIMIT 1
        ) run
    """
    runs = CheckRun.objects.filter(pk__in=RawSQL(last, [names, digests, since, until]))
    return runs.annotate(longest_silence=longest_silence())


def longest_silence() -> Subquery:
    """For a query of runs: `Check.longest_silence` of each one's check."""
    silence = Coalesce(F("every") + F("every"), "learned_silence", output_field=DurationField())
    return Subquery(Check.objects.filter(name=OuterRef("name")).values_list(silence))


def is_overdue(finished_at: datetime, timeout: int, silence: timedelta | None) -> bool:
    """Whether the next result should have come by now, given the time that a run may take."""
    return bool(silence and timezone.now() > finished_at + silence + timedelta(seconds=timeout))


def _unless_overdue(run: CheckRun) -> CheckRun:
    """An overdue pass reads as no data. That is decided on reading: the workers may be down."""
    silence = vars(run)["longest_silence"]
    is_red = run.status in ("failed", "error", "no_data")
    if not is_red and run.finished_at and is_overdue(run.finished_at, run.timeout, silence):
        run.status, run.value = CheckRun.Status.NO_DATA, None
        run.summary = (
            f"It is overdue: there has been no result for over {format_duration(silence)}."
        )
    return run


def latest_run(definition: CheckDefinition) -> CheckRun | None:
    return latest_runs([definition]).get(definition.digest())


@dataclass(frozen=True)
class CheckState:
    definition: CheckDefinition
    run: CheckRun | None
    is_running: bool
    is_signal: bool = False
    muted_until: datetime | None = None
    note: str = ""

    @classmethod
    def of(cls, definition: CheckDefinition) -> "CheckState":
        return states([definition])[0]

    @property
    def is_series(self) -> bool:
        return isinstance(spec_of(self.definition.rule), Series)

    @property
    def status(self) -> str:
        return self.run.status if self.run else "not_run"

    @property
    def passed(self) -> bool:
        return self.status == CheckRun.Status.PASSED

    @property
    def expectation(self) -> str:
        return spec_of(self.definition.rule).expectation()


def states(definitions: list[CheckDefinition], until: datetime | None = None) -> list[CheckState]:
    """Each check's state now, or as it was at `until`."""
    latest = latest_runs(definitions, until=until)
    if not until:
        latest = {key: _unless_overdue(run) for key, run in latest.items()}
    names = [] if until else [each.name for each in definitions]
    unfinished = CheckRun.objects.filter(name__in=names, finished_at=None)
    running = set(unfinished.values_list("digest", flat=True))
    return [CheckState(d, latest.get(key := d.digest()), key in running) for d in definitions]


def asset_states(asset: Asset) -> list[CheckState]:
    return states([freeze(check) for check in checks().filter(asset=asset, is_retired=False)])


def last_passed_at(definition: CheckDefinition) -> datetime | None:
    """When its latest passing run began."""
    passes = runs_of(definition).filter(status=CheckRun.Status.PASSED)
    return passes.order_by("started_at").values_list("started_at", flat=True).last()
