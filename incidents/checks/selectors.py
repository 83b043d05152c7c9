from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast

from django.db.models import OuterRef, QuerySet, Subquery

from catalog.models import Asset, Connection
from catalog.selectors import asset_by_name
from connectors.base import Readable
from core.errors import Invalid, NotFound, unknown
from incidents.checks.kinds import spec_of
from incidents.models import Check, CheckRun, Incident, ProofCheck
from receipts.proof.records import CheckDefinition, Source


def checks() -> QuerySet[Check]:
    return Check.objects.select_related("asset__connection").order_by("name")


def check_by_name(name: str) -> Check:
    if check := checks().filter(name=name).first():
        return check
    raise NotFound(unknown("check", name, Check.objects.values_list("name", flat=True)))


def broken_checks() -> QuerySet[Check]:
    """Checks whose last run could not tell good data from bad."""
    return checks().filter(is_blind=True)


def source_of(asset: Asset) -> Source:
    if asset.connection is None:
        raise Invalid(f"“{asset}” has no connection, so nothing could run this check.")
    connector = cast(Readable, asset.connection.connector)
    return Source(connection=connector.name, address=connector.address, table=asset.table_name)


def freeze(check: Check) -> CheckDefinition:
    sources = [source_of(check.asset)] if spec_of(check.rule).is_runnable else []
    if "other" in check.rule:
        sources.append(source_of(asset_by_name(check.rule["other"])))
    return CheckDefinition(
        name=check.name, asset=check.asset.name, sources=sources, rule=check.rule
    )


def definitions_in_use(listed: Iterable[Check]) -> dict[str, list[CheckDefinition]]:
    """Each check's definition today, and then any other that an open incident still waits for."""
    found = {check.name: [freeze(check)] for check in listed}
    for proof in ProofCheck.objects.filter(name__in=found, incident__status=Incident.Status.OPEN):
        if proof.definition not in found[proof.name]:
            found[proof.name].append(proof.definition)
    return found


def timeout_seconds(definition: CheckDefinition) -> int:
    """Not frozen: it changes no verdict, and a check that timed out needs to be given longer."""
    own = Check.objects.filter(name=definition.name).values_list("timeout", flat=True).first()
    connector = Connection.objects.get(name=definition.sources[0].connection).connector
    return round((own or cast(Readable, connector).timeout).total_seconds())


def runs_of(definition: CheckDefinition) -> QuerySet[CheckRun]:
    return CheckRun.objects.filter(name=definition.name, digest=definition.digest())


def _runs(definitions: list[CheckDefinition]) -> QuerySet[CheckRun]:
    digests = [each.digest() for each in definitions]
    return CheckRun.objects.filter(name__in=[each.name for each in definitions], digest__in=digests)


def latest_runs(
    definitions: list[CheckDefinition],
    begun_since: datetime | None = None,
    until: datetime | None = None,
) -> dict[str, CheckRun]:
    """The last finished run of each definition that has one, by its digest."""
    finished = _runs(definitions).exclude(finished_at=None)
    if begun_since:
        finished = finished.filter(started_at__gte=begun_since)
    if until:
        finished = finished.filter(finished_at__lte=until)
    # One index lookup for each check, however long its history.
    last = finished.filter(name=OuterRef("name")).order_by("-started_at", "-pk").values("pk")[:1]
    listed = Check.objects.filter(name__in=[each.name for each in definitions])
    return {
        run.digest: run
        for run in CheckRun.objects.filter(pk__in=listed.values_list(Subquery(last)))
    }


def latest_run(definition: CheckDefinition) -> CheckRun | None:
    return latest_runs([definition]).get(definition.digest())


@dataclass(frozen=True)
class CheckState:
    definition: CheckDefinition
    run: CheckRun | None
    is_running: bool
    is_signal: bool = False

    @classmethod
    def of(cls, definition: CheckDefinition) -> "CheckState":
        return states([definition])[0]

    @property
    def is_series(self) -> bool:
        return self.definition.rule["kind"] in ("metric", "volume")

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
    unfinished = _runs([] if until else definitions).filter(finished_at=None)
    running = set(unfinished.values_list("name", flat=True))
    return [
        CheckState(each, latest.get(each.digest()), each.name in running) for each in definitions
    ]


def proof_states(incident: Incident) -> list[CheckState]:
    proof = list(incident.proof.all())
    found = states([check.definition for check in proof], incident.ended_at)
    return [
        replace(state, is_signal=check.is_signal) for state, check in zip(found, proof, strict=True)
    ]


def asset_states(asset: Asset) -> list[CheckState]:
    return states([freeze(check) for check in checks().filter(asset=asset)])
