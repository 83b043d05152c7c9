"""Weighs each candidate cause on its evidence.

Points are roughly log-odds: each piece of evidence adds or takes away, and says so in a sentence.
benchmarks/estate measures how often the result is right.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from catalog import lineage
from catalog.models import AssetChange
from core.durations import format_duration
from core.text import listing, shorten
from incidents.diagnosis import commits
from incidents.diagnosis.candidates import (
    FURTHEST_FAILING,
    LIKELY_FROM,
    LIKELY_LEAD,
    POSSIBLE_FROM,
    Candidate,
)
from incidents.diagnosis.connector_evidence import ConnectorEvidence, loses_rows
from incidents.diagnosis.context import DiagnosisContext
from incidents.diagnosis.upstream.origins import Origin
from incidents.diagnosis.upstream.weighing import weigh_origins
from receipts.proof.records import Cause, Symptom

MAX_SHOWN = 3
# A change is often recorded a little after it took effect.
RECORDED_LATE = timedelta(minutes=10)
Kind = AssetChange.Kind

_LABELS = {
    "duplicates": "duplicates",
    "nulls": "nulls",
    "masked": "masked values",
    "bad_values": "unexpected values",
    "stale": "stale data",
    "volume": "a shift in volume",
    "missing_segment": "a missing segment",
    "schema": "changed columns",
    "mismatch": "a mismatch",
    "build_error": "a failed build",
    "cost": "a higher cost",
}
_LOST_COLUMN = {"nulls", "build_error", "schema"}
_CAN_CAUSE: dict[str, set[str]] = {
    Kind.COLUMN_REMOVED: _LOST_COLUMN,
    Kind.COLUMN_RENAMED: _LOST_COLUMN,
    Kind.COLUMN_RETYPED: _LOST_COLUMN | {"bad_values", "missing_segment", "mismatch"},
    Kind.COLUMN_ADDED: set(),
    Kind.SQL_EDITED: set(_LABELS) - {"stale"},
    Kind.STOPPED: {"stale", "volume", "missing_segment", "mismatch"},
}
_WORDS = {
    "masked": r"mask|redact|anonymi[sz]|obfuscat|tokeni[sz]|\bpii\b",
    "duplicates": r"\bjoin|retr(y|ie)|replay|backfill|dedup|upsert",
    "stale": r"schedul|paus|disabl|credential|password|expir|cron",
    "volume": r"filter|sampl|exclud|\bwhere\b",
    "missing_segment": r"filter|exclud|\bschema\b",
    "nulls": r"renam|\bdrop|remov|replac",
}


def rank(
    symptoms: list[Symptom],
    trials: commits.Trials = commits.NO_TRIALS,
    origins: Sequence[Origin] = (),
) -> list[Cause]:
    """The causes worth showing, best first. None at all means that no cause was found."""
    if not symptoms:
        return []
    context = DiagnosisContext(symptoms)
    evidence = ConnectorEvidence(context)
    changes = list(filter(None, (_best_score(context, evidence, c) for c in context.changes())))
    found = [
        *changes,
        *_stopped_connectors(context, evidence, changes),
        *_stopped_assets(context),
        *_shared_sources(context),
    ]
    commits.weigh_trials(found, trials)
    found += weigh_origins(context, origins, found)
    ranked = sorted((c for c in found if c.points >= POSSIBLE_FROM), key=lambda c: -c.points)
    ranked = commits.one_for_each_commit(ranked)
    rivals = (each.points for each in ranked[1:] if not _is_same_edit(each, ranked[0]))
    rival = next(rivals, POSSIBLE_FROM)
    is_clear = bool(ranked) and ranked[0].points >= max(LIKELY_FROM, rival + LIKELY_LEAD)
    return [
        Cause(
            title=each.title,
            asset=context.assets[each.asset_id].name,
            change=each.change.pk if each.change else None,
            confidence="likely" if is_clear and each is ranked[0] else "possible",
            supporting=each.supporting,
            against=each.against,
            evidence=each.evidence,
            commit=commits.commit_of(each),
            code=commits.describe(each, found, trials),
        )
        for each in ranked[:MAX_SHOWN]
    ]


def _is_same_edit(one: Candidate, other: Candidate) -> bool:
    """A merge, which has a link, and the next dbt manifest both tell of one edit."""
    edits = [
        c.change for c in (one, other) if c.change and c.change.kind == AssetChange.Kind.SQL_EDITED
    ]
    return one.asset_id == other.asset_id and {bool(edit.link) for edit in edits} == {True, False}


def _best_score(
    context: DiagnosisContext, evidence: ConnectorEvidence, change: AssetChange
) -> Candidate | None:
    causes = (_score(context, evidence, change, nth) for nth in range(len(context.furthest)))
    return max(filter(None, causes), key=lambda cause: cause.points, default=None)


def _score(
    context: DiagnosisContext, evidence: ConnectorEvidence, change: AssetChange, nth: int
) -> Candidate | None:
    """Score `change` as the cause of one of the furthest symptoms."""
    pk, symptom = context.furthest[nth]
    if change.asset_id not in context.above[pk]:
        return None
    symptom = commits.symptom_for(change, symptom)
    onset = symptom.began_at or symptom.failed_at
    is_late = change.happened_at > onset + RECORDED_LATE
    if is_late and not (change.happened_after and change.happened_after < onset):
        return None
    asset = context.assets[change.asset_id]
    cause = Candidate(
        shorten(f"{asset}: {' '.join(change.summary.split())}", 400), asset.pk, change
    )
    if commits.weigh_if_unbuilt(cause, change, symptom):
        pass
    elif is_late and change.happened_after:
        gap = _span(change.happened_at, change.happened_after)
        cause.weigh(1.5, f"It came between two syncs, {gap} apart, and so did the trouble.")
    else:
        _weigh_time(cause, change.happened_at, symptom)
    _weigh_place(cause, context, pk)
    _weigh_column(cause, context, change, nth)
    if not _weigh_connectors(cause, evidence, change, pk, symptom.shape):
        _weigh_shape(cause, change, symptom)
    _weigh_clean_checks(cause, context, change, nth)
    return cause


def _span(later: datetime, earlier: datetime) -> str:
    return format_duration(abs(later - earlier), parts=2)


def _weigh_time(cause: Candidate, at: datetime, symptom: Symptom) -> None:
    began, passed = symptom.began_at, symptom.last_passed_at
    if began and began - at <= timedelta(minutes=30):
        cause.weigh(5, f"The first bad row was written within {_span(began, at)} of it.")
    elif began:
        hours = (began - at) / timedelta(hours=1)
        points = 1.5 if hours <= 3 else -1 if hours <= 24 else -3
        cause.weigh(points, f"The first bad row was written {_span(began, at)} after it.")
    elif at > symptom.failed_at:
        cause.weigh(
            0, f"It was recorded {_span(at, symptom.failed_at)} after the alarm, perhaps late."
        )
    elif passed and at >= passed:
        # The shorter the gap, the less likely that an unrelated change fell into it.
        gap = symptom.failed_at - passed
        points = 4.5 if gap <= timedelta(hours=3) else 4 if gap <= timedelta(hours=12) else 3
        cause.weigh(points, "It came between the check's last pass and its first failure.")
    elif passed:
        points = -0.5 if passed - at <= timedelta(hours=3) else -3
        cause.weigh(points, f"The check still passed {_span(passed, at)} after it.")
    else:
        points = 1.5 if symptom.failed_at - at <= timedelta(days=1) else -1
        cause.weigh(points, f"It came {_span(symptom.failed_at, at)} before the alarm.")


def _weigh_place(cause: Candidate, context: DiagnosisContext, failing: int) -> None:
    depth, name = context.above[failing][cause.asset_id], context.assets[failing].name
    if not depth:
        cause.weigh(1.5, FURTHEST_FAILING.format(name))
    elif depth == 1:
        cause.weigh(1, f"{context.assets[cause.asset_id]} feeds {name} directly.")
    else:
        cause.weigh(0, f"{context.assets[cause.asset_id]} is {depth} steps upstream of {name}.")
    explained, total = context.explained_by(cause.asset_id), len(context.above)
    if explained < total:
        cause.weigh(
            -4 * (1 - explained / total),
            f"It is upstream of only {explained} of the {total} failing assets.",
        )
    elif len({pk for pk, _ in context.furthest}) > 1:
        cause.weigh(
            1.5, f"It is upstream of all {total} failing assets, which do not all feed each other."
        )


def _weigh_column(
    cause: Candidate, context: DiagnosisContext, change: AssetChange, nth: int
) -> None:
    column, paths = context.furthest[nth][1].column, context.paths[nth]
    if paths is None:
        return
    path, touched = paths.get(change.asset_id), listing(change.columns)
    if path is None:
        cause.weigh(-6, f"Nothing in that asset feeds {column}.")
    elif not change.columns:
        return
    elif path.columns is not None:
        if path.columns.intersection(change.columns):
            cause.weigh(2.5, f"It touched {touched}, on the path to {column}.")
        else:
            cause.weigh(-5, f"It touched only {touched}, off the path to {column}.")
    elif column.lower() in change.columns:
        cause.weigh(
            2, f"It touched a column that is also named {column}. Column lineage is unknown here."
        )
    else:
        cause.weigh(-0.5, f"Column lineage is unknown here, so nothing ties {touched} to {column}.")


def _weigh_connectors(
    cause: Candidate, evidence: ConnectorEvidence, change: AssetChange, failing: int, shape: str
) -> bool:
    """Return whether they account for the symptom's shape."""
    can_break = bool(change.columns) and change.kind != Kind.COLUMN_ADDED
    for position, sentence in enumerate(evidence.written(change, failing)):
        cause.weigh(1 if can_break and not position else 0, sentence)
    on_the_way = evidence.between(change.asset_id, failing)
    for seen in on_the_way:
        cause.weigh(0, evidence.describe(seen))
    is_lost = can_break and any(loses_rows(seen, shape) for seen in on_the_way)
    if is_lost:
        cause.weigh(2.5, f"Records that no longer fit do not arrive, which fits {_LABELS[shape]}.")
    return is_lost


def _weigh_shape(cause: Candidate, change: AssetChange, symptom: Symptom) -> None:
    label = _LABELS.get(symptom.shape)
    if label is None:
        return
    detail = f" {symptom.detail}" if symptom.detail else ""
    kind = Kind.SQL_EDITED if commits.code_of(change) else change.kind  # A seed is code too.
    if kind in _CAN_CAUSE:
        if symptom.shape in _CAN_CAUSE[kind]:
            cause.weigh(1.5, f"Such a change can cause {label}.{detail}")
        else:
            cause.weigh(-4, f"Such a change does not usually cause {label}.")
    elif word := re.search(
        rf"\w*(?:{_WORDS.get(symptom.shape, '$^')})\w*", change.summary, re.IGNORECASE
    ):
        cause.weigh(2.5, f"It says “{word[0]}”, which fits {label}.{detail}")
    else:
        cause.weigh(-1, f"Nothing in its description points to {label}.")


def _weigh_clean_checks(
    cause: Candidate, context: DiagnosisContext, change: AssetChange, nth: int
) -> None:
    """The same check passing between the change and the symptom clears the change."""
    pk, symptom = context.furthest[nth]
    if symptom.shape == "build_error":
        return  # A model that builds can still break those that read it.
    for seen in context.upstream_results:
        is_alike = seen.shape == symptom.shape and (
            seen.shape == "stale" or seen.column == symptom.column.lower()
        )
        is_since = seen.at >= max(change.happened_at, symptom.failed_at - timedelta(hours=1))
        is_between = seen.asset_id != pk and seen.asset_id in context.above[pk]
        if (
            seen.passed
            and is_alike
            and is_since
            and is_between
            and context.only_reaches_through(change.asset_id, seen.asset_id, pk)
        ):
            cause.weigh(-4, f"{seen.name} has passed since, on {context.assets[seen.asset_id]}.")
            return


def _stopped_connectors(
    context: DiagnosisContext, evidence: ConnectorEvidence, rest: list[Candidate]
) -> list[Candidate]:
    """A connector that is down is a cause, also when no sync saw it go down."""
    already_recorded = {
        c.asset_id
        for c in rest
        if c.change and c.change.kind == Kind.STOPPED and c.points >= POSSIBLE_FROM
    }
    causes = []
    for seen in evidence.seen:
        fits = [
            pk
            for pk, symptom in context.furthest
            if seen.asset_id in context.above[pk] and loses_rows(seen, symptom.shape)
        ]
        if fits and seen.state.is_stopped and seen.asset_id not in already_recorded:
            cause = Candidate(f"{context.assets[seen.asset_id]} has stopped", seen.asset_id)
            cause.weigh(7 if seen.is_current else 3, evidence.describe(seen))
            _weigh_place(cause, context, fits[0])
            causes.append(cause)
    return causes


def _stopped_assets(context: DiagnosisContext) -> list[Candidate]:
    """A late or failed asset is a cause in itself. Why it stopped may lie outside the catalog."""
    verbs = {"stale": "is late", "build_error": "failed to build", "schema": "changed its columns"}
    failing = {(pk, symptom.shape): symptom.detail for pk, symptom in context.symptoms}
    # A monitor that fails upstream, and is not among the symptoms, is about another fault.
    upstream = [s for s in context.upstream_results if not s.passed and not s.is_monitor]
    failing |= {(s.asset_id, s.shape): s.summary for s in upstream}
    total, causes = len(context.above), []
    for (pk, shape), summary in failing.items():
        others = {other for other, _ in failing if other != pk}
        if shape not in verbs or others.intersection(lineage.distances(pk, context.parents)):
            continue
        if shape != "build_error" and (pk, "build_error") in failing:
            continue  # A model that did not build is also late, or missing.
        asset, explained = context.assets[pk], context.explained_by(pk)
        cause = Candidate(f"{asset} {verbs[shape]}", pk)
        cause.weigh(4, f"Nothing upstream of it fails. {summary}".strip())
        if shape == "stale" and pk not in context.parents:
            cause.weigh(3.5, "It is a source, so the delay began before the catalog's first asset.")
        if explained < total:
            cause.weigh(-4 * (1 - explained / total), "Some failing assets do not read from it.")
        elif explained > 1:
            cause.weigh(0.5, f"All {explained} failing assets are it, or read from it.")
        causes.append(cause)
    return causes


def _shared_sources(context: DiagnosisContext) -> list[Candidate]:
    """Assets that do not feed each other are seldom late together, unless what they share is."""
    late = {pk for pk, symptom in context.furthest if symptom.shape == "stale"}
    if len(late) < 2:
        return []
    checked = {seen.asset_id for seen in context.upstream_results if seen.shape == "stale"}
    sources = sorted(context.assets.keys() - context.parents.keys() - checked)
    shared = [pk for pk in sources if context.explained_by(pk) == len(context.above)]
    causes = [Candidate(f"{context.assets[pk]} is probably late", pk) for pk in shared]
    for cause in causes:
        cause.weigh(5, f"It is a source of all {len(context.above)} late assets.")
        cause.weigh(-0.5, "Nothing checks its freshness.")
        if len(causes) > 1:
            cause.weigh(-1, f"They share {len(causes)} sources.")
    return causes
