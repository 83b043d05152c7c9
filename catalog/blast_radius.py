"""The whole blast radius of an asset, or of some of its columns."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from accounts.models import OwnerGroup
from catalog import columns, lineage
from catalog.models import Asset
from catalog.schedules import next_time
from catalog.selectors import asset_by_name
from connectors.reviews.readers import Reader
from core.errors import NotFound
from core.sql import execute

# A join takes a third of the time of an array of aliases in each row.
_DESCRIBE = """
    SELECT asset.id, asset.name, alias.name, kind, owner_id, acts_at
    FROM catalog_asset asset LEFT JOIN catalog_alias alias ON alias.asset_id = asset.id
    WHERE asset.id = ANY(%s::bigint[])
"""


class Affected(NamedTuple):
    """Not a model, because there can be a hundred thousand of them."""

    id: int
    name: str
    aliases: list[str]
    kind: str
    owner: OwnerGroup | None
    depth: int
    next_acts_at: datetime | None
    path: columns.ColumnPath


def blast_radius(asset: Asset, *column_names: str) -> list[Affected]:
    """Nearest first. With columns, only what those can reach."""
    return list(nearest_affected(asset, column_names)[0])


def nearest_affected(
    asset: Asset, column_names: Iterable[str], limit: int | None = None
) -> tuple[Iterator[Affected], int]:
    """The first `limit` of the blast radius, and how many there are in all."""
    depths = lineage.depths(asset)
    paths = columns.narrow(asset, column_names, depths)
    wanted = list(paths)
    if limit and limit < len(wanted):
        wanted = [pk for pk in wanted if depths[pk] <= depths[wanted[limit - 1]]]
    rows = execute(_DESCRIBE, lineage.id_array(wanted))
    # Two stable sorts take half the time of one by pairs.
    rows.sort(key=itemgetter(1))
    rows.sort(key=lambda row: depths[row[0]])
    return islice(_affected(rows, depths, paths), limit), len(paths)


def _affected(
    rows: list[tuple[Any, ...]], depths: dict[int, int], paths: dict[int, columns.ColumnPath]
) -> Iterator[Affected]:
    """Join the rows of each asset, which has one for each alias."""
    owners = OwnerGroup.objects.in_bulk({row[4] for row in rows} - {None})
    times = {acts_at: next_time(acts_at) for acts_at in {row[5] for row in rows}}
    for pk, group in groupby(rows, key=itemgetter(0)):
        (_, name, alias, kind, owner, at), *more = group
        aliases = [] if alias is None else [alias]
        if more:
            aliases = sorted(aliases + [row[2] for row in more])
        yield Affected(pk, name, aliases, kind, owners.get(owner), depths[pk], times[at], paths[pk])


def readers_of(name: str) -> list[Reader]:
    """For a review. Empty if no asset has that name or alias."""
    try:
        found = blast_radius(asset_by_name(name))
    except NotFound:
        return []
    return [
        Reader(
            each.name,
            each.owner.handle if each.owner else "",
            each.next_acts_at.isoformat() if each.next_acts_at else "",
        )
        for each in found
    ]
