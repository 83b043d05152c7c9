"""What the drafters know of an incident."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from catalog import dbt_projects
from catalog.models import Asset, Definition
from catalog.selectors import asset_by_name
from checks.monitors.budgets import budget_of, metered
from checks.monitors.selectors import is_monitor
from checks.selectors import asset_states, source_of
from checks.tables import Table
from connectors.errors import ConnectorError
from connectors.warehouses.base import Warehouse
from incidents.drafting.fixes import OverBudget
from incidents.models import Incident
from receipts import log
from receipts.proof.evidence import Period
from receipts.proof.records import Cause, CheckDefinition, Precedent

QUERY_SECONDS = 120
AnyEvidence = TypeVar("AnyEvidence")


class DraftingContext:
    def __init__(self, incident: Incident) -> None:
        self.incident, self.history = incident, log.history(incident.log_subject)
        diagnosis = self.history.diagnosis()
        self.causes: list[Cause] = diagnosis.causes if diagnosis else []
        self.precedents: list[Precedent] = diagnosis.precedents if diagnosis else []
        self.symptoms = self.history.symptoms()
        self.measured = next((cause for cause in self.causes if cause.evidence), None)
        """The cause on the first table that shows the fault, if the diagnosis found one."""

    @cached_property
    def source(self) -> Asset | None:
        """That table, if something other than dbt fills it."""
        asset = asset_by_name(self.measured.asset) if self.measured else None
        return asset if asset and is_source(asset) else None

    def at_source(self, kind: type[AnyEvidence]) -> list[AnyEvidence]:
        found = self.measured.evidence if self.measured and self.source else []
        return [each for each in found if isinstance(each, kind)]

    def failing_checks(self, asset: Asset) -> list[CheckDefinition]:
        """Its monitors, and the incident's own. Another check may fail for another reason."""
        failing = (state.definition for state in asset_states(asset) if state.status == "failed")
        return [each for each in failing if is_monitor(each) or each.name in self.history.proof]

    @cached_property
    def unbuilt(self) -> list[Asset]:
        """The models that failed to build, and those that were skipped."""
        failed = [each.asset for each in self.symptoms if each.shape == "build_error"]
        return list(dict.fromkeys(map(asset_by_name, [*failed, *self.history.skipped()])))

    @property
    def only_builds_failed(self) -> bool:
        """A model that was not built is also stale, or missing."""
        unbuilt = {asset.name for asset in self.unbuilt}
        return bool(unbuilt) and all(
            each.asset in unbuilt and each.shape in ("build_error", "stale", "schema")
            for each in self.symptoms
        )


def built_definition(asset: Asset) -> Definition | None:
    """Of the dbt model, seed or snapshot that it is."""
    return dbt_projects.built_definitions().filter(asset=asset).order_by("key").first()


def is_source(asset: Asset) -> bool:
    return bool(asset.connection_id) and built_definition(asset) is None


@contextmanager
def table_of(asset: Asset) -> Iterator[Table]:
    """Opened with the role that reads. Raises OverBudget once today's budget is spent."""
    if not asset.connection or not isinstance(asset.connection.connector, Warehouse):
        raise ConnectorError(f"{asset} is not bound to a table in a warehouse.")
    if refusal := budget_of(asset.connection).refusal:
        raise OverBudget(refusal)
    with metered(source_of(asset), QUERY_SECONDS) as table:
        yield table


def in_words(period: Period) -> str:
    start, end = (f"{at:%Y-%m-%d %H:%M}" for at in (period.start, period.end))
    return f"{period.column} is from {start} until before {end} UTC"


def spanning(periods: list[Period | None]) -> Period | None:
    """None unless all are known, and by the same column."""
    known = [each for each in periods if each]
    if len(known) < len(periods) or len({each.column for each in known}) != 1:
        return None
    start, end = min(each.start for each in known), max(each.end for each in known)
    return Period(column=known[0].column, start=start, end=end)
