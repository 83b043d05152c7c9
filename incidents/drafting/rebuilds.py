"""The steps that rebuild what a fault reached, once it is repaired."""

import shlex
from collections import defaultdict
from dataclasses import dataclass, field

from approvals.proposals import levels
from approvals.step_kind import Fields
from catalog import dbt_projects, lineage
from catalog.models import Asset, Definition
from connectors.dbt.edits.model_sql import Relation, identifier
from core.text import counted, short_listing
from incidents.drafting import incremental_models
from incidents.drafting.context import DraftingContext, table_of
from incidents.drafting.fixes import Fix
from incidents.drafting.incremental_models import PeriodRefresh
from incidents.drafting.sql_steps import sql_name, sql_step
from incidents.playbooks import built_in

MAX_NAMED = 3


@dataclass
class Rebuild:
    steps: list[Fields] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    built: list[int] = field(default_factory=list)
    """The ids of the assets that dbt builds in those steps."""


def plan(context: DraftingContext, fix: Fix, after: list[str]) -> Rebuild:
    """It covers the origin, each model that failed or was skipped, and all that reads them.

    Raises Refused if that would lose rows.
    """
    roots = [asset.pk for asset in (*(fix.edited or [fix.origin]), *context.unbuilt)]
    rebuild = of_models(roots, fix, after)
    after = [rebuild.steps[-1]["key"]] if rebuild.steps else after
    built = list(rebuild.built)
    if fix.steps:  # A job that loads it could bring the fault back.
        built.append(fix.origin.pk)
    jobs = built_in.rebuild(context.incident, after, damaged_from=roots, built=built)
    rebuild.steps += [step.model_dump(mode="json", exclude_unset=True) for step in jobs]
    for step in rebuild.steps:
        if {each["key"] for each in rebuild.steps}.isdisjoint(step["after"]):
            step["gates"] = fix.gates
    return rebuild


def of_models(roots: list[int], fix: Fix, after: list[str]) -> Rebuild:
    """The steps for the dbt models among those assets, and downstream of them."""
    defined = dbt_projects.dbt_definitions().filter(asset__in=lineage.reachable(roots))
    rebuild, by_project = Rebuild(), defaultdict(list)
    for each in defined.select_related("asset__domain", "asset__connection").order_by(
        "depth", "key"
    ):
        resource = each.key.partition(".")[0]
        if resource == "snapshot":
            rebuild.notes.append(
                f"The snapshot {each.asset} is not rebuilt. It keeps whatever it has recorded."
            )
        elif resource in ("model", "seed") and each.form != "ephemeral":
            by_project[each.origin].append(each)
    for origin in _in_order(by_project):
        if dbt_projects.connection_for_origin(origin):
            _add_project(rebuild, by_project[origin], fix, after)
            after = [rebuild.steps[-1]["key"]]
        else:
            del by_project[origin]
    rebuild.built = [each.asset_id for models in by_project.values() for each in models]
    return rebuild


def _in_order(by_project: dict[str, list[Definition]]) -> list[str]:
    """A project that reads another's models comes after it."""
    ids = {origin: {each.asset_id for each in models} for origin, models in by_project.items()}
    above = lineage.ancestors(set().union(*ids.values())) if len(ids) > 1 else {}

    def read_projects(origin: str) -> int:
        read = {pk for own in ids[origin] for pk in above.get(own, ())}
        return sum(not read.isdisjoint(theirs) for other, theirs in ids.items() if other != origin)

    return sorted(ids, key=lambda origin: (read_projects(origin), origin))


def _add_project(rebuild: Rebuild, models: list[Definition], fix: Fix, after: list[str]) -> None:
    incremental = [each for each in models if each.form == "incremental" and fix.has_wrong_rows]
    refreshes = {each: incremental_models.period_refresh(each, fix) for each in incremental}
    # One dbt command refreshes all of its incremental models in full, or none.
    reasons = {each: found for each, found in refreshes.items() if isinstance(found, str)}
    for each in incremental if reasons else []:
        incremental_models.require_no_lost_history(each)
        why = reasons.get(each, f"it is built together with {next(iter(reasons)).asset}")
        rebuild.notes.append(f"{each.asset} needs a full refresh, because {why}.")
    periods = [] if reasons else [r for r in refreshes.values() if isinstance(r, PeriodRefresh)]
    clearing = [_clear_period(each) | {"after": after} for each in periods]
    rebuild.notes += [
        f"{each.asset} is incremental, so only its rows from {each.since} on are built again."
        for each in periods
    ]
    number = sum(step["key"].startswith("rebuild") for step in rebuild.steps)
    common = {
        "key": f"rebuild.{number + 1}" if number else "rebuild",
        "after": [step["key"] for step in clearing] or after,
    }
    rebuild.steps += [*clearing, _build(models, is_full_refresh=bool(reasons)) | common]


def _clear_period(refresh: PeriodRefresh) -> Fields:
    with table_of(refresh.asset) as table:
        name, column = sql_name(table), identifier(refresh.column, table.reader.dialect)
    title = f"Clear {refresh.asset} from {refresh.since} on, for the rebuild to fill"
    statement = f"DELETE FROM {name} WHERE {column} >= '{refresh.since}'"
    step = sql_step(f"clear-{refresh.asset.pk}", title, refresh.asset, statement)
    # Scheduled builds add rows while the step waits, and the rebuild puts them all back.
    return step | {"row_limit": 10 ** len(str(3 * refresh.rows))}


def _build(models: list[Definition], *, is_full_refresh: bool) -> Fields:
    assets: list[Asset] = list(dict.fromkeys(each.asset for each in models))
    more = f" and {counted(len(assets) - 1, 'more model')}" if assets[1:] else ""
    title = f"Rebuild {assets[0]}{more}"
    if not levels.why_not_run(assets):
        names = [asset.name for asset in assets]
        return {"kind": "rebuild", "title": title, "models": names, "full_refresh": is_full_refresh}
    selected = [Relation.of(each.key).name for each in models]
    command = ["dbt", "build", "--select", *selected, *["--full-refresh"] * is_full_refresh]
    step = {"kind": "manual", "title": title, "asset": assets[0].name}
    step["instructions"] = f"Run this in the dbt project:\n\n{shlex.join(command)}"
    if is_full_refresh:
        refreshed = [each.asset.name for each in models if each.form == "incremental"]
        replaced = short_listing(refreshed, MAX_NAMED)
        return step | {"irreversible": f"A full refresh replaces every row of {replaced}."}
    return step | {"undo": "Run the same command again, once the steps before it are undone."}
