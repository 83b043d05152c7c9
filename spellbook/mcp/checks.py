"""Tools that measure. Workers do the measuring, so a run is a handle until it has finished."""

from datetime import datetime
from typing import Self

from django.db import transaction
from django.db.models import Q
from pydantic import BaseModel, ConfigDict, Field, model_validator

from accounts.actors import Actor
from accounts.models import Scope
from checks import probes, pushed_metrics, queue
from checks.kinds import spec_of
from checks.models import CheckRun, MetricPoint
from checks.selectors import CheckState, check_by_name, freeze
from checks.verdicts.series_history import series_of
from core.errors import Invalid
from core.schemas import at_field, each_at_field, parse
from core.text import Line
from integrations.alerts.selectors import alerts_of, history_of
from spellbook.api.checks import CheckOut, RunOut
from spellbook.mcp.conventions import Page, Paging, WaitInput, paged

MAX_RUNS = 20


class Runs(BaseModel):
    runs: list[RunOut] = Field(description="Measured by Spellbook. Only passed means passed.")
    unfinished: list[int] = Field(description="Give these to get_check_runs.")

    @classmethod
    def awaited(cls, ids: list[int], wait_input: WaitInput) -> Self:
        found = CheckRun.objects.filter(pk__in=ids).order_by("pk")
        wait_input.wait_until(lambda: not is_measuring(ids))
        runs = [RunOut.model_validate(run) for run in found]
        return cls(runs=runs, unfinished=[run.id for run in runs if not run.finished_at])


def is_measuring(ids: list[int]) -> bool:
    """Whether any run is unfinished, or has failed and not yet reached its incident."""
    return CheckRun.objects.filter(Q(finished_at=None) | Q(awaits_signal=True), pk__in=ids).exists()


class CheckRequest(WaitInput):
    checks: list[Line] = Field([], max_length=MAX_RUNS, description="Names of listed checks.")
    probe: probes.Probe | None = Field(None, description="A built-in kind, to run once.")

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not self.checks and not self.probe:
            raise ValueError("Give checks, which explain_table lists, or a probe.")
        return self


def run_quality_check(actor: Actor, given: CheckRequest) -> Runs:
    """Run listed checks, or probe a table with a built-in kind. You get counts, never rows.

    A listed check that fails opens or joins an incident, and may page someone. A probe does not,
    and it cannot prove a fix. No SQL is taken.
    """
    listed = each_at_field("checks", given.checks, check_by_name)
    for position, check in enumerate(listed):
        with at_field("checks", position):
            if not spec_of(check.rule).is_runnable:
                raise Invalid("is run by another tool. explain_table has its latest result.")
    if given.probe:
        with at_field("probe"):
            probes.authorize(actor, given.probe)
    with transaction.atomic():
        runs = queue.run_now(actor, listed)
        if given.probe:
            with at_field("probe"):
                runs.append(probes.run_probe(actor, given.probe))
    return Runs.awaited([run.pk for run in runs], given)


class RunQuery(WaitInput):
    runs: list[int] = Field(min_length=1, max_length=MAX_RUNS + 1, description="Their ids.")


def get_check_runs(actor: Actor, given: RunQuery) -> Runs:
    """Wait for check runs that had not finished, and read their results."""
    return Runs.awaited([probes.readable_run(actor, pk).pk for pk in given.runs], given)


class MetricQuery(Paging):
    metric: Line = Field(
        description="A listed check of the kind metric, daily or volume, or a Validio alert's."
    )
    points: list[pushed_metrics.PushedPoint] = Field([], description="Leave out to only read.")


class PointOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    at: datetime
    segment: str
    value: float
    low: float | None
    high: float | None
    is_anomalous: bool


class MetricState(BaseModel):
    check: CheckOut
    points: Page[PointOut] | None = Field(description="Newest first. Needs the read scope.")


def monitor_metrics(actor: Actor, given: MetricQuery) -> MetricState:
    """Read a metric's points with the band expected of each, or record new ones and judge them.

    Recording needs the ingest scope. A newest point that is out of band opens an incident.
    """
    if given.points:
        pushed_metrics.push(
            actor, parse(pushed_metrics.Push, {"metric": given.metric, "points": given.points})
        )
    else:
        actor.require_scope("read", Scope.READ)
    with at_field("metric"):
        state = CheckState.of(freeze(check_by_name(given.metric)))
        if state.is_series:
            stored = MetricPoint.objects.filter(series=series_of(state.definition))
        elif not (stored := history_of(alerts_of([state.definition.name]))).exists():
            raise Invalid("is no metric or volume check. Use run_quality_check for it.")
    points = paged(stored.order_by("-at", "segment"), given, PointOut.model_validate)
    return MetricState(
        check=CheckOut.of(state), points=points if Scope.READ in actor.scopes else None
    )
