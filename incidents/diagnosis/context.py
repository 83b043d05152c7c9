"""Gathers what is known upstream of the symptoms."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from approvals.models import CaseAsset
from catalog import lineage
from catalog.columns import ColumnPath, follow_columns
from catalog.models import Asset, AssetChange
from catalog.selectors import asset_by_name
from checks.kinds import spec_of
from checks.monitors.selectors import is_monitor
from checks.selectors import checks, freeze, latest_runs
from core.sql import any_of
from incidents.models import Incident
from receipts.proof.case_history import CaseHistory
from receipts.proof.records import Symptom

LOOK_BACK = timedelta(days=7)
MAX_WALKED = 8
MAX_CHANGES = 2000


def symptoms_of(incident: Incident, history: CaseHistory) -> list[Symptom]:
    """Those of its checks or, with none, one for each asset that a person reported."""
    reported = incident.asset_links.filter(role=CaseAsset.Role.REPORTED).order_by("pk")
    return history.symptoms() or [
        Symptom(asset=name, shape="other", failed_at=incident.opened_at)
        for name in reported.values_list("asset__name", flat=True)
    ]


@dataclass(frozen=True)
class UpstreamResult:
    """The latest result of a check upstream."""

    asset_id: int
    name: str
    shape: str
    column: str
    passed: bool
    summary: str
    at: datetime
    is_monitor: bool


class DiagnosisContext:
    def __init__(self, symptoms: list[Symptom]) -> None:
        # By alias too: the settings can rename an imported asset after it has failed.
        named = {name: asset_by_name(name) for name in {each.asset for each in symptoms}}
        self.symptoms = [(named[each.asset].pk, each) for each in symptoms]
        failing = {pk for pk, _ in self.symptoms}
        self.parents = lineage.parents_above(failing)
        self.above = {pk: lineage.distances(pk, self.parents) for pk in failing}
        self._upstream = any_of(list({pk for above in self.above.values() for pk in above}))
        self.assets = {each.pk: each for each in Asset.objects.filter(pk__in=self._upstream)}

    @cached_property
    def furthest(self) -> list[tuple[int, Symptom]]:
        """Symptoms with no failing asset upstream. Those with a start time or column come first."""
        failing = set(self.above)

        def is_first(pk: int) -> bool:  # In a cycle, all are.
            return all(pk in self.above[other] for other in failing & self.above[pk].keys())

        first = [(pk, symptom) for pk, symptom in self.symptoms if is_first(pk)]
        first.sort(key=lambda each: (not each[1].began_at, not each[1].column))
        return first[:MAX_WALKED]

    @cached_property
    def paths(self) -> list[dict[int, ColumnPath] | None]:
        """For each furthest symptom that names a column, what that column is made from."""
        return [
            follow_columns(self.assets[pk], [each.column], is_upstream=True)
            if each.column
            else None
            for pk, each in self.furthest
        ]

    def changes(self) -> list[AssetChange]:
        earliest = min(symptom.began_at or symptom.failed_at for _, symptom in self.symptoms)
        found = AssetChange.objects.filter(
            asset__in=self._upstream, happened_at__gte=earliest - LOOK_BACK
        )
        found = found.select_related("code__commit__project")
        return list(found.order_by("-happened_at", "pk")[:MAX_CHANGES])

    @cached_property
    def upstream_results(self) -> list[UpstreamResult]:
        listed = [(check, freeze(check)) for check in checks().filter(asset__in=self._upstream)]
        latest, found = latest_runs([definition for _, definition in listed]), []
        for check, definition in listed:
            run = latest.get(definition.digest())
            if run and run.started_at and run.status in ("passed", "failed"):
                found.append(
                    UpstreamResult(
                        check.asset_id,
                        check.name,
                        spec_of(check.rule).failure_shape,
                        check.rule.get("column", "").lower(),
                        run.passed,
                        run.summary,
                        run.started_at,
                        is_monitor(definition),
                    )
                )
        return found

    def explained_by(self, asset_id: int) -> int:
        """How many of the failing assets are this one, or read from it."""
        return sum(asset_id in ancestors for ancestors in self.above.values())

    def only_reaches_through(self, source: int, gate: int, failing: int) -> bool:
        """Whether every way from `source` to `failing` passes `gate`."""
        return source == gate or source not in lineage.distances(failing, self.parents | {gate: []})
