"""After a fix: the check that would have caught it nearer the source."""

import json
from dataclasses import dataclass
from typing import Any

from catalog.models import Asset, AssetChange
from checks.kinds.value_profiles import MASK
from checks.selectors import checks
from incidents.diagnosis.context import DiagnosisContext
from receipts.proof.case_history import CaseHistory
from receipts.proof.records import Cause


@dataclass(frozen=True)
class Suggestion:
    asset: Asset
    why: str
    settings: str
    """To paste into the settings file."""


def suggest_check(history: CaseHistory) -> Suggestion | None:
    signals, cause = history.signals(), history.diagnosed_cause()
    if not signals or cause is None:
        return None
    context = DiagnosisContext(history.symptoms())
    (failing, symptom), paths = context.furthest[0], context.paths[0]
    signal = next(logged.event for logged in signals if logged.event.symptom == symptom)
    # From the cause towards the symptom, the first table that Spellbook can read.
    far_first = reversed(context.above[failing])
    toward = {up: pk for pk in far_first for up in context.parents.get(pk, []) if up != failing}
    pk = next((pk for pk, asset in context.assets.items() if asset.name == cause.asset), None)
    while pk in toward and not context.assets[pk].connection_id:
        pk = toward[pk]
    asset = context.assets.get(pk or 0)
    if asset is None or not asset.connection_id:
        return None
    path = paths.get(asset.pk) if paths else None
    column = (
        min(path.columns) if path and path.columns and len(path.columns) == 1 else symptom.column
    )
    # A check on a column that is gone could only ever fail. A schema check sees the next one go.
    shape = "schema" if _has_lost(column, cause) else symptom.shape
    rule = _rule(shape, column, signal.definition.rule)
    for check in checks().filter(asset=asset).exclude(every=None):
        if all(
            check.rule.get(field) == rule[field] for field in ("kind", "column") if field in rule
        ):
            return None
    entry = {
        "name": f"{asset.name}-{shape.replace('_', '-')}",
        "asset": asset.name,
        **rule,
        "every": "1h",
    }
    fields = ", ".join(
        f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in entry.items()
    )
    is_source = asset.name == cause.asset
    place = "the suspected source" if is_source else f"the first table after {cause.asset}"
    return Suggestion(
        asset,
        f"Nothing looks for this on a schedule on {asset}, {place}.",
        f"checks:\n  - {{{fields}}}",
    )


def _has_lost(column: str, cause: Cause) -> bool:
    kinds = [AssetChange.Kind.COLUMN_REMOVED, AssetChange.Kind.COLUMN_RENAMED]
    lost = AssetChange.objects.filter(kind__in=kinds, columns__contains=[column.lower()])
    return lost.filter(pk=cause.change or 0).exists()


def _rule(shape: str, column: str, raised_by: dict[str, Any]) -> dict[str, Any]:
    match shape:
        case "masked":
            return {"kind": "pattern", "column": column, "never_matches": MASK}
        case "duplicates" | "nulls" if column:
            kind = "unique" if shape == "duplicates" else "not_null"
            return {"kind": kind, "column": column}
        case "bad_values" if raised_by["kind"] == "pattern":
            return raised_by | {"column": column}
        case "stale":
            clock = {"column": raised_by.get("column") or "YOUR_TIME_COLUMN"}
            return {"kind": "freshness", **clock, "max_age": raised_by.get("max_age", "1d")}
        case "volume" | "missing_segment" | "mismatch":
            own = ("column", "window") if raised_by["kind"] == "volume" else ()
            kept = {name: raised_by[name] for name in ("segment_by", *own) if name in raised_by}
            return {"kind": "volume"} | kept
    return {"kind": "schema"}
