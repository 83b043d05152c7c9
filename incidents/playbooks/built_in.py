"""The steps that Spellbook can draft for any incident, from the catalog alone."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.utils import timezone

from approvals.models import Case, CaseAsset
from approvals.step_kind import MAX_STEPS, StepDraft, StepKind
from catalog import dbt_projects, lineage
from catalog.models import Asset, Job, Level
from catalog.selectors import jobs
from core.text import LINE_LIMIT, counted, shorten
from incidents.selectors import is_cost_incident
from receipts import log
from steps.hold.kind import HoldStep
from steps.hold.models import Hold
from steps.job.kind import JobStep
from steps.job.run_step import RunStep
from steps.rebuild.kind import MAX_MODELS, RebuildStep
from steps.rebuild.selection import rebuildable

ACTS_SOON = timedelta(hours=12)
_CAUSES = (CaseAsset.Role.CAUSE, CaseAsset.Role.SUSPECT)


def holds(case: Case) -> list[HoldStep]:
    """One for each process that will soon act on the bad data, the soonest first."""
    if is_cost_incident(case):
        return []
    held = set(case.holds.filter(status=Hold.Status.HELD).values_list("asset", flat=True))
    links = dict(case.asset_links.values_list("asset", "role"))
    # A cause's readers get bad data. The cause itself, such as a loader, may not read any.
    reached = [a for a in lineage.acting_on(list(links)) if links.get(a.pk) not in _CAUSES]
    soon = timezone.now() + ACTS_SOON
    uses = [
        (at, a) for a in reached if (at := a.next_acts_at()) and at <= soon and a.pk not in held
    ]
    return [
        HoldStep(
            key=f"hold-{asset.pk}",
            kind="hold",
            title=shorten(f"Hold {asset}", LINE_LIMIT),
            asset=asset.name,
            instructions=f"It next acts at {at:%H:%M %Z} on data that this incident affects. "
            "Pause it until this incident ends.",
        )
        for at, asset in sorted(uses, key=lambda use: (use[0], use[1].pk))
    ]


def _damaged(case: Case) -> list[int]:
    skipped = Asset.objects.filter(name__in=log.history(case.log_subject).skipped())
    broken = case.asset_links.exclude(role__in=_CAUSES).values_list("asset", flat=True)
    return [*broken, *(asset.pk for asset in skipped)]


def rebuild_all(
    case: Case, after: Iterable[str] = (), own: Sequence[StepKind] = ()
) -> list[RunStep]:
    """The listed jobs, and before them the dbt models that neither they nor `own` steps write."""
    after, named = list(after), [step.job for step in own if isinstance(step, JobStep)]
    listed = rebuild(case, after, named)
    runs = [step for step in (*own, *listed) if isinstance(step, RunStep)]
    covered = [asset.pk for step in runs for asset in step.claimed_assets()]
    models: list[RunStep] = []
    for connection in dbt_projects.project_connections():
        below = lineage.at_or_below(_damaged(case))
        names = [
            asset.name
            for asset in rebuildable(below.exclude(pk__in=covered).order_by("name"), connection)
            if asset.governing_domain.level >= Level.PROPOSE
        ]
        if 0 < len(names) <= MAX_MODELS:
            key = f"rebuild-models-{connection.pk}"
            title = f"Rebuild {counted(len(names), 'model')}"
            models.append(
                RebuildStep(key=key, kind="rebuild", title=title, models=names, after=after)
            )
            after = [key]
    return [*models, *(rebuild(case, after, named) if models and listed else listed)]


def rebuild(
    case: Case,
    after: Iterable[str] = (),
    besides: Iterable[str] = (),
    *,
    damaged_from: Iterable[int] = (),
    built: Iterable[int] = (),
) -> list[JobStep]:
    """The rerunnable jobs that write what was skipped or damaged, in lineage order.

    `damaged_from` are more assets to start from, and `built` those that another step rebuilds.
    """
    below = lineage.reachable([*_damaged(case), *damaged_from])
    written = Job.writes.through.objects.filter(asset__in=below)
    damaged = set(written.values_list("asset", flat=True)).difference(built)
    usable = jobs().filter(is_rerunnable=True, writes__in=damaged).distinct()
    writes = {
        job: {asset.pk for asset in job.writes.all()}
        for job in usable.prefetch_related("writes__domain")
        # Nothing here could choose the value of a required parameter.
        if all("default" in parameter for parameter in job.parameters.values())
        and all(asset.governing_domain.level >= Level.PROPOSE for asset in job.writes.all())
    }
    chosen = _cover(writes, damaged, set(besides))
    above = lineage.ancestors({pk for job in chosen for pk in writes[job]})
    feeds = {job: {pk for own in writes[job] for pk in above[own]} - writes[job] for job in chosen}
    steps: list[JobStep] = []
    placed: list[Job] = []
    while waiting := [job for job in chosen if job not in placed]:
        # Jobs can feed each other. The one that waits for the fewest then goes first.
        job = min(waiting, key=lambda j: sum(bool(writes[o] & feeds[j]) for o in waiting))
        earlier = [
            f"rebuild-{each.pk}" for each in placed if writes[each] & (feeds[job] | writes[job])
        ]
        title = shorten(f"Run {job}", LINE_LIMIT)
        key, waits_for = f"rebuild-{job.pk}", (earlier or list(after))[-MAX_STEPS:]
        steps.append(JobStep(key=key, kind="job", title=title, job=job.name, after=waits_for))
        placed.append(job)
    return steps


def _cover(writes: dict[Job, set[int]], damaged: set[int], named: set[str]) -> list[Job]:
    """Greedily choose few jobs that cover `damaged`. Those in `named` are already steps."""
    covered = {pk for job in writes if job.name in named for pk in writes[job]}
    chosen = []
    while useful := [job for job in writes if writes[job] & damaged - covered]:
        best = min(
            useful, key=lambda j: (len(writes[j] - damaged), -len(writes[j] - covered), j.name)
        )
        chosen.append(best)
        covered |= writes[best]
    return chosen


def drafted_steps(case: Case) -> list[StepDraft]:
    """Holds first, with room left for the fix itself."""
    steps: list[StepDraft] = [*holds(case), *rebuild_all(case)]
    return steps[: MAX_STEPS - 1]
