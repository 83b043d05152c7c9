"""Tools on the catalog: what an asset is, what feeds it, and what it reaches."""

from collections import Counter
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from accounts.actors import Actor
from approvals.selectors import cases
from catalog import blast_radius, changes, columns, lineage, selectors
from catalog.models import Asset, AssetChange, Level
from catalog.specs import ChangeSpec, Names
from checks.selectors import asset_states, checks
from core.sql import any_of
from core.text import Line, OptionalLine
from incidents.selectors import open_incidents
from spellbook.api.assets import AssetOut, ChangeOut
from spellbook.api.blast_radius import DownstreamOut
from spellbook.api.checks import CheckOut
from spellbook.api.incidents import IncidentOut
from spellbook.mcp.conventions import Page, Paging, paged

MAX_NAMED = 20


class AssetSearch(Paging):
    query: OptionalLine = Field("", description="Words of a name, an alias or an owner.")


def search_assets(actor: Actor, given: AssetSearch) -> Page[AssetOut]:
    """Find tables, models, jobs, dashboards and processes. Other tools take their names."""
    return paged(selectors.search_assets(given.query), given, AssetOut.of)


class AboutAsset(Paging):
    asset: Line = Field(description="Its name or an alias, such as a dbt unique_id.")


class DefinitionOut(BaseModel):
    origin: str
    key: str
    path: str
    code: str


class Explanation(AssetOut):
    description: str
    level: str = Field(description="Its domain's autonomy. Agents may propose from L2.")
    also_approves: list[str]
    table: str = Field(description="Empty if Spellbook has no connection to it.")
    next_acts_at: datetime | None
    definitions: list[DefinitionOut]
    columns: Page[columns.Column]
    checks: Page[CheckOut]
    changes: Page[ChangeOut] = Field(description="As recorded_by claims them. Newest first.")
    incidents: Page[IncidentOut]


def explain_table(actor: Actor, given: AboutAsset) -> Explanation:
    """An asset's definition, owner, columns, listed checks with their latest results, and history.

    limit and offset page each of its lists.
    """
    asset = selectors.asset_by_name(given.asset)
    definitions = asset.definitions.order_by("origin", "key").values(*DefinitionOut.model_fields)
    return Explanation(
        **dict(AssetOut.of(asset)),
        description=asset.description,
        level=Level(asset.governing_domain.level).label,
        also_approves=[owner_group.handle for owner_group in asset.also_approves.all()],
        table=asset.table_name,
        next_acts_at=asset.next_acts_at(),
        definitions=[DefinitionOut.model_validate(each) for each in definitions[:MAX_NAMED]],
        columns=paged(columns.columns_of(asset), given, lambda column: column),
        checks=paged(sorted(asset_states(asset), key=lambda s: s.passed), given, CheckOut.of),
        changes=paged(asset.changes.order_by("-happened_at", "-pk"), given, ChangeOut.of),
        incidents=paged(
            cases().filter(assets=asset).select_related("incident"), given, IncidentOut.of
        ),
    )


class RadiusQuery(AboutAsset):
    column: OptionalLine = Field("", description="Only what this column can reach.")


class Radius(BaseModel):
    asset: str
    kinds: dict[str, int] = Field(description="How many of each are reached.")
    acts_first: DownstreamOut | None = Field(description="The next to act on the data.")
    downstream: Page[DownstreamOut] = Field(description="Nearest first.")

    @classmethod
    def of(cls, asset: Asset, found: list[blast_radius.Affected], paging: Paging) -> Self:
        acting = [(each.next_acts_at, at) for at, each in enumerate(found) if each.next_acts_at]
        return cls(
            asset=asset.name,
            kinds=Counter(each.kind for each in found),
            acts_first=DownstreamOut.of(found[min(acting)[1]]) if acting else None,
            downstream=paged(found, paging, DownstreamOut.of),
        )


def blast_radius_analysis(actor: Actor, given: RadiusQuery) -> Radius:
    """Everything that the catalog lists downstream of an asset or one of its columns."""
    asset = selectors.asset_by_name(given.asset)
    return Radius.of(asset, blast_radius.blast_radius(asset, given.column), given)


class PlannedAssetChange(AboutAsset):
    kind: AssetChange.Kind = AssetChange.Kind.OTHER
    columns: Names = Field([], description="Those that it touches, by their present names.")


class Impact(BaseModel):
    radius: Radius
    basis: str
    approvers: list[str] = Field(description="Who must approve a step on the asset.")
    owners: dict[str, int] = Field(description="The most affected, with their number of assets.")
    unowned: int
    unchecked: int = Field(description="Reached assets on which no check would notice damage.")
    open_incidents: list[int] = Field(description=f"The newest {MAX_NAMED} at most.")


def assess_impact(actor: Actor, given: PlannedAssetChange) -> Impact:
    """What a change would reach if it were made, whose it is, and how much of it is unchecked.

    It records nothing. For a change that has happened, use record_change.
    """
    asset = selectors.asset_by_name(given.asset)
    # Nothing reads a new column by name, yet `select *` carries it anywhere (rule 12).
    touched = [] if given.kind == AssetChange.Kind.COLUMN_ADDED else given.columns
    affected = blast_radius.blast_radius(asset, *touched)
    reached = [each.id for each in affected]
    owners = Counter(each.owner.handle for each in affected if each.owner)
    checked = checks().filter(asset__in=any_of(reached)).order_by().values("asset").distinct()
    troubled = open_incidents().filter(asset__in=any_of([asset.pk, *reached])).order_by("-pk")
    return Impact(
        radius=Radius.of(asset, affected, given),
        basis="What those columns feed." if touched else "Everything downstream could be affected.",
        approvers=[
            owner_group.handle
            for owner_group in [asset.owner, *asset.also_approves.all()]
            if owner_group
        ],
        owners=dict(owners.most_common(MAX_NAMED)),
        unowned=len(reached) - owners.total(),
        unchecked=len(reached) - checked.count(),
        open_incidents=list(troubled.values_list("pk", flat=True)[:MAX_NAMED]),
    )


class LineageQuery(AboutAsset):
    direction: Literal["both", "upstream", "downstream"] = "both"
    column: OptionalLine = Field("", description="Follow only this column.")


class Hop(AssetOut):
    direction: Literal["upstream", "downstream"]
    path: list[str] = Field(description="A shortest one, in the order that the data flows.")
    columns: list[str] | None = Field(description="Those on the path. Null for all of them.")
    is_assumed: bool = Field(description="Column lineage is unknown on the way, so all is taken.")


def trace_cross_platform_lineage(actor: Actor, given: LineageQuery) -> Page[Hop]:
    """The paths into and out of an asset, across sources, pipelines, warehouses and BI tools."""
    asset, found = selectors.asset_by_name(given.asset), []
    for direction, is_up in (("upstream", True), ("downstream", False)):
        if given.direction in ("both", direction):
            reached = {each.asset.pk: each for each in lineage.walk(asset, is_upstream=is_up)}
            on_path = columns.narrow(asset, [given.column], reached, is_upstream=is_up)
            found += [(direction, reached, reached[pk], path) for pk, path in on_path.items()]

    def hop(
        row: tuple[str, dict[int, lineage.Reached], lineage.Reached, columns.ColumnPath],
    ) -> Hop:
        direction, reached, end, path = row
        inwards, pk = [], end.asset.pk
        while pk != asset.pk:
            inwards.append(reached[pk].asset.name)
            pk = reached[pk].parent_ids[0]
        inwards.append(asset.name)
        return Hop.model_validate(
            dict(AssetOut.of(end.asset))
            | {"direction": direction, "columns": path.names}
            | {"path": inwards if direction == "upstream" else inwards[::-1]}
            | {"is_assumed": path.is_assumed}
        )

    return paged(sorted(found, key=lambda row: row[2].depth), given, hop)


def record_change(actor: Actor, given: ChangeSpec) -> ChangeOut:
    """Record a change that has happened, such as a deploy or a new setting, as your claim.

    Diagnoses weigh it from then on. Give happened_at if it was not just now.
    """
    return ChangeOut.of(changes.record_change(actor, given))
