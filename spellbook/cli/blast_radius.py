from argparse import Namespace

from catalog.selectors import asset_by_name
from spellbook.api.blast_radius import BlastRadius, DownstreamOut


def blast_radius(arguments: Namespace) -> None:
    radius = BlastRadius.of(asset_by_name(arguments.asset), arguments.column)
    if arguments.json:
        print(radius.model_dump_json(indent=2))
        return
    for each in radius.downstream:
        reach = f": {_reach(each)}" if radius.column else ""
        name = each.name.removesuffix(f" ({each.kind})")
        print(f"{each.depth}  {name} ({each.kind}, {each.owner or 'no owner'}){reach}")
    if not radius.downstream:
        origin = f"{radius.column} in {radius.asset}" if radius.column else radius.asset
        print(f"The catalog lists nothing that reads from {origin}.")


def _reach(downstream: DownstreamOut) -> str:
    if downstream.columns:
        return ", ".join(downstream.columns)
    if downstream.is_assumed:
        return "all of it is assumed, because column lineage is unknown on the way here"
    return "every column, because a filter, join or grouping depends on it"
