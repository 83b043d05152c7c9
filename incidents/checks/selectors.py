from dataclasses import dataclass
from datetime import datetime

from django.db.models import OuterRef, QuerySet, Subquery

from catalog.models import Asset, Connection
from connectors.postgres import PostgresConnection
from core.errors import Invalid, NotFound, unknown
from incidents.checks.kinds import spec_of
from incidents.models import Check, CheckRun, Incident
from receipts.proof.records import CheckDefinition


def checks() -> QuerySet[Check]:
    return Check.objects.select_related("asset__connection").order_by("name")


def check_by_name(name: str) -> Check:
    if check := checks().filter(name=name).first():
        return check
    raise NotFound(unknown("check", name, Check.objects.values_list("name", flat=True)))


def broken_checks() -> QuerySet[Check]:
    """Checks whose last run could not tell good data from bad."""
    finished = CheckRun.objects.filter(name=OuterRef("name")).exclude(finished_at=None)
    latest = Subquery(finished.order_by("-started_at").values("status")[:1])
    blind = [CheckRun.Status.ERROR, CheckRun.Status.NO_DATA]
    return checks().alias(latest=latest).filter(latest__in=blind)


def freeze(check: Check) -> CheckDefinition:
    connection = check.asset.connection
    if connection is None:
        raise Invalid(f"“{check.asset}” has no connection, so “{check.name}” could not run.")
    return CheckDefinition(
        name=check.name,
        asset=check.asset.name,
        connection=connection.name,
        address=connection.config["url"],
        table=check.asset.table_name,
        rule=check.rule,
    )


def timeout_seconds(definition: CheckDefinition) -> int:
    """Not frozen: it changes no verdict, and a check that timed out needs to be given longer."""
    own = Check.objects.values_list("timeout", flat=True).get(name=definition.name)
    config = Connection.objects.get(name=definition.connection).config
    return round((own or PostgresConnection(**config).timeout).total_seconds())


def runs_of(definition: CheckDefinition) -> QuerySet[CheckRun]:
    return CheckRun.objects.filter(name=definition.name, digest=definition.digest())


def latest_run(definition: CheckDefinition, begun_since: datetime | None = None) -> CheckRun | None:
    finished = runs_of(definition).exclude(finished_at=None)
    if begun_since:
        finished = finished.filter(started_at__gte=begun_since)
    return finished.order_by("-started_at", "-pk").first()


@dataclass(frozen=True)
class CheckState:
    definition: CheckDefinition
    run: CheckRun | None
    is_running: bool
    is_signal: bool = False

    @classmethod
    def of(
        cls, definition: CheckDefinition, until: datetime | None = None, *, is_signal: bool = False
    ) -> "CheckState":
        """The check's state now, or as it was at `until`."""
        if until:
            then = runs_of(definition).filter(finished_at__lte=until).order_by("-started_at")
            return cls(definition, then.first(), False, is_signal)
        is_running = runs_of(definition).filter(finished_at=None).exists()
        return cls(definition, latest_run(definition), is_running, is_signal)

    @property
    def status(self) -> str:
        return self.run.status if self.run else "not_run"

    @property
    def passed(self) -> bool:
        return self.status == CheckRun.Status.PASSED

    @property
    def expectation(self) -> str:
        return spec_of(self.definition).expectation()


def proof_states(incident: Incident) -> list[CheckState]:
    return [
        CheckState.of(proof.definition, incident.ended_at, is_signal=proof.is_signal)
        for proof in incident.proof.all()
    ]


def asset_states(asset: Asset) -> list[CheckState]:
    return [CheckState.of(freeze(check)) for check in checks().filter(asset=asset)]
