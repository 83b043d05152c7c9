"""The blast radius as JSON. The command prints it too, so this imports nothing of the API."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field

from catalog import blast_radius
from catalog.models import Asset


# Not a model: validating a hundred thousand of them would take longer than finding them.
@dataclass(slots=True)
class DownstreamOut:
    name: str
    aliases: list[str]
    kind: str
    owner: str | None
    depth: int
    next_acts_at: datetime | None
    columns: Annotated[
        list[str] | None, Field(description="Those that are reached. Null for all of them.")
    ]
    is_assumed: Annotated[
        bool, Field(description="Column lineage is unknown on the way, so all is taken.")
    ]

    @classmethod
    def of(cls, affected: blast_radius.Affected) -> Self:
        _, name, aliases, kind, owner, depth, next_acts_at, path = affected
        handle = owner.handle if owner else None
        return cls(name, aliases, kind, handle, depth, next_acts_at, path.names, path.is_assumed)


class BlastRadius(BaseModel):
    asset: str
    column: str | None
    total: int = Field(description="How many assets are reached, whatever `limit` leaves out.")
    downstream: list[DownstreamOut] = Field(description="Nearest first.")

    @classmethod
    def of(cls, asset: Asset, column: str = "", limit: int | None = None) -> Self:
        found, total = blast_radius.nearest_affected(asset, [column], limit)
        return cls(
            asset=asset.name,
            column=column.lower() or None,
            total=total,
            downstream=[DownstreamOut.of(each) for each in found],
        )
