"""Decides which failures are one problem, by lineage and time."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models import Max, OuterRef, Subquery
from django.utils import timezone

from catalog import lineage
from catalog.models import AssetChange
from checks.kinds import spec_of
from checks.models import Check, CheckRun, ProofCheck
from checks.selectors import last_passed_at
from incidents.alerting.common_causes import alike_failures
from incidents.diagnosis.upstream.measuring import origins_of
from incidents.models import Incident
from incidents.selectors import is_about_cost
from receipts import log
from receipts.models import Entry
from receipts.proof import events

GROUPING_WINDOW = timedelta(hours=1)
# Damage takes until the next build to travel downstream.
DOWNSTREAM_WITHIN = timedelta(hours=24)
# Failures that only share an ancestor can be coincidence. They are grouped if there are this many,
# or if they cover most of the ancestor's checked descendants.
MIN_STORM_SIZE, CERTAIN_STORM_SIZE = 3, 8


@dataclass(eq=False)
class Group:
    root: int
    """The asset furthest upstream."""
    assets: set[int]
    incidents: list[Incident] = field(default_factory=list)
    """Its open incidents. The others are merged into the first."""
    new_assets: set[int] = field(default_factory=set)
    origins: set[int] = field(default_factory=set)
    """The tables in which the diagnosis has measured the same fault."""
    is_recent: bool = True
    is_untouched: bool = True


def group(runs: Mapping[int, list[CheckRun]], *, is_about_data: bool = True) -> list[Group]:
    """Put newly failing assets into groups, with the open incidents that they belong to.

    `is_about_data` is that of their checks' kinds, and only incidents of the same sort are joined.
    """
    groups, failing = _open_groups(is_about_data), set(runs)
    above = lineage.ancestors(failing | {each.root for each in groups})
    edited = _broken_after_an_edit(runs)
    for asset in sorted(failing, key=lambda pk: (len(above[pk]), pk)):
        # A late input must not hide a bad commit, which needs a diagnosis and a fix of its own.
        causes = [
            each
            for each in groups
            if asset not in edited or asset in each.assets or not _is_only_late(each, runs)
        ]
        home = _at_or_upstream(asset, causes, above[asset]) or _downstream(asset, groups, above)
        if home is None:
            groups.append(home := Group(asset, set()))
        home.assets.add(asset)
        home.new_assets.add(asset)
    _join_storms(groups, above)
    for root, assets in sorted(alike_failures(runs, above), key=lambda found: -len(found[1])):
        parts = [each for each in groups if each.root in assets and each.is_untouched]
        if len(parts) > 1:
            _combine(groups, parts, root or parts[0].root)
    return [each for each in groups if each.new_assets]


def _broken_after_an_edit(runs: Mapping[int, list[CheckRun]]) -> set[int]:
    """Assets whose SQL was edited since a check passed, which now fails for more than lateness."""
    edits = AssetChange.objects.filter(asset__in=runs, kind=AssetChange.Kind.SQL_EDITED)
    found = set()
    for asset, edited_at in edits.values_list("asset").annotate(Max("happened_at")):
        for run in runs[asset]:
            passed_at = last_passed_at(run.definition)
            if passed_at and passed_at < edited_at and _shape_of(run) != "stale":
                found.add(asset)
    return found


def _shape_of(run: CheckRun) -> str:
    return str(run.profile.get("shape") or spec_of(run.definition.rule).failure_shape)


def _is_only_late(group: Group, runs: Mapping[int, list[CheckRun]]) -> bool:
    shapes = {_shape_of(run) for asset in group.new_assets for run in runs[asset]}
    for incident in group.incidents:
        shapes |= {each.shape for each in log.history(incident.log_subject).symptoms()}
    return shapes == {"stale"}


def _open_groups(is_about_data: bool) -> list[Group]:
    # Skip reported incidents: a check passing again says nothing about what a person reported.
    now = timezone.now()
    candidates = Incident.objects.filter(
        status=Incident.Status.OPEN, opened_by_check=True, signalled_at__gte=now - DOWNSTREAM_WITHIN
    )
    candidates = candidates.filter(~is_about_cost() if is_about_data else is_about_cost())
    incidents = list(candidates.filter(error_cause="").select_related("asset").order_by("pk"))
    if not incidents:
        return []
    started = events.StepStarted.event_name
    work = [events.Proposed.event_name, events.HoldPlaced.event_name, started]
    entries = Entry.objects.filter(subject__in=[each.log_subject for each in incidents])
    done = set(entries.filter(event__in=work).values_list("subject", "event"))
    signals = ProofCheck.objects.filter(case__in=incidents, is_signal=True)
    asset_of = Subquery(Check.objects.filter(name=OuterRef("name")).values("asset"))
    signalling = defaultdict(set)
    for incident_id, asset in signals.values_list("case", asset_of):
        signalling[incident_id].add(asset)
    return [
        Group(
            root=incident.asset.pk,
            assets={incident.asset.pk, *signalling[incident.pk]},
            incidents=[incident],
            origins={each.asset_id for each in origins_of(incident) if each.is_certain}
            - signalling[incident.pk],
            is_recent=bool(
                incident.signalled_at and incident.signalled_at >= now - GROUPING_WINDOW
            ),
            is_untouched=not incident.stays_apart
            and not any((incident.log_subject, event) in done for event in work),
        )
        for incident in incidents
        # Once a step has started, what joins could never be split off again.
        if (incident.log_subject, started) not in done
    ]


def _at_or_upstream(asset: int, groups: list[Group], above: dict[int, int]) -> Group | None:
    """The nearest only. An asset that reads two broken sources must not tie those together."""
    distances = {
        each: min(found)
        for each in groups
        if (
            found := [
                above[pk]
                for pk in each.assets | each.origins
                if pk in above and (each.is_recent or pk != asset or pk in each.origins)
            ]
        )
    }
    return min(distances, key=distances.__getitem__, default=None)


def _downstream(asset: int, groups: list[Group], above: dict[int, dict[int, int]]) -> Group | None:
    """The source's alarm can come after those of what it feeds."""
    fed = [each for each in groups if each.is_recent and asset in above[each.root]]
    return _combine(groups, fed, asset) if fed else None


def _combine(groups: list[Group], parts: list[Group], root: int) -> Group:
    # One that people are working on can take in others, but is never itself merged away.
    kept, *rest = sorted(parts, key=lambda each: (each.is_untouched, not each.incidents))
    for other in (each for each in rest if each.is_untouched):
        kept.assets |= other.assets
        kept.new_assets |= other.new_assets
        kept.incidents += other.incidents
        groups.remove(other)
    kept.root = root
    return kept


def _join_storms(groups: list[Group], above: dict[int, dict[int, int]]) -> None:
    def candidates(ancestor: int) -> list[Group]:
        loose = (each for each in groups if each.is_recent and each.is_untouched)
        return [each for each in loose if ancestor in above.get(each.root, {each.root: 0})]

    counts, distance = Counter[int](), Counter[int]()
    for each in groups:
        counts.update(above[each.root].keys())
        distance.update(above[each.root])
    shared = [pk for pk, count in counts.items() if count >= MIN_STORM_SIZE]
    for ancestor in sorted(shared, key=lambda pk: (-counts[pk], distance[pk], pk)):
        parts = candidates(ancestor)
        if any(each.new_assets for each in parts) and _is_a_storm(ancestor, parts):
            _combine(groups, parts, ancestor)


def _is_a_storm(ancestor: int, parts: list[Group]) -> bool:
    if not MIN_STORM_SIZE <= len(parts) < CERTAIN_STORM_SIZE:
        return len(parts) >= CERTAIN_STORM_SIZE
    fed = Check.objects.filter(asset__in=lineage.reachable([ancestor])).exclude(asset=ancestor)
    checked = fed.values("asset").distinct().count()
    return 2 * sum(len(each.assets) for each in parts) >= checked
