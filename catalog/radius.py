"""The whole blast radius of an asset, or of some of its columns."""

from collections import defaultdict
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from accounts.models import Party
from catalog import columns, lineage
from catalog.models import Alias, Asset
from catalog.schedules import next_time
from core.prepared import any_of


class Affected(NamedTuple):
    """Not a model, because there can be a hundred thousand of them."""

    id: int
    name: str
    aliases: list[str]
    kind: str
    owner: Party | None
    depth: int
    next_acts_at: datetime | None
    path: columns.ColumnPath


def blast_radius(asset: Asset, *column_names: str) -> list[Affected]:
    """Nearest first. With columns, only what those can reach."""
    depths = lineage.depths(asset)
    paths = columns.narrow(asset, column_names, depths)
    reached, aliases = any_of(list(paths)), defaultdict(list)
    for pk, name in Alias.objects.filter(asset__in=reached).values_list("asset", "name"):
        aliases[pk].append(name)
    listed = Asset.objects.filter(pk__in=reached)
    rows = list(listed.values_list("pk", "name", "kind", "owner", "acts_at"))
    owners = Party.objects.in_bulk({row[3] for row in rows} - {None})
    times = {acts_at: next_time(acts_at) for acts_at in {row[4] for row in rows}}
    found = [
        Affected(
            pk, name, sorted(aliases[pk]), kind, owners.get(owner), depths[pk], times[at], paths[pk]
        )
        for pk, name, kind, owner, at in rows
    ]
    return sorted(found, key=attrgetter("depth", "name"))
