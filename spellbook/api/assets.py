from datetime import datetime
from typing import Self

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from catalog import changes
from catalog.models import DEFAULT_DOMAIN, Asset, AssetChange
from catalog.selectors import asset_by_name, search_assets
from catalog.specs import ChangeSpec
from core.links import absolute
from core.text import OptionalLine
from spellbook.api.blast_radius import BlastRadius
from spellbook.api.conventions import ApiRequest, Page, Paging, idempotent, paged

router = Router(tags=["catalog"])


class AssetOut(BaseModel):
    name: str
    kind: str
    domain: str
    owner: str | None
    url: str

    @classmethod
    def of(cls, asset: Asset) -> Self:
        return cls(
            name=asset.name,
            kind=asset.kind,
            domain=asset.domain.name if asset.domain else DEFAULT_DOMAIN,
            owner=asset.owner.handle if asset.owner else None,
            url=absolute(asset.get_absolute_url()),
        )


class ChangeOut(BaseModel):
    id: int
    asset: str
    summary: str
    link: str
    happened_at: datetime
    recorded_by: str
    kind: AssetChange.Kind
    columns: list[str]

    @classmethod
    def of(cls, change: AssetChange) -> Self:
        return cls(id=change.pk, recorded_by=change.recorded_by, **change.as_event().model_dump())


class AssetFilter(Paging):
    q: OptionalLine = ""


class RadiusFilter(BaseModel):
    asset: str
    column: str = Field("", description="Only what this column can reach.")
    # No default, because a script that missed a cut would take the rest for safe (rule 12).
    limit: int | None = Field(None, ge=1, description="Only this many, the nearest.")


class ChangeFilter(Paging):
    upstream_of: str


@router.get("/assets", response=Page[AssetOut])
def list_assets(request: ApiRequest, query: Query[AssetFilter]) -> Page[AssetOut]:
    """Search the catalog."""
    return paged(request, search_assets(query.q), query, AssetOut.of)


@router.get("/blast-radius", response=BlastRadius)
def get_blast_radius(request: ApiRequest, query: Query[RadiusFilter]) -> HttpResponse:
    """What is downstream. It can be many megabytes, unless `limit` keeps only the nearest."""
    radius = BlastRadius.of(asset_by_name(query.asset), query.column, query.limit)
    # Ninja would copy it into dictionaries first, which takes half as long again.
    return HttpResponse(radius.model_dump_json(), content_type="application/json; charset=utf-8")


@router.get("/changes", response=Page[ChangeOut])
def list_changes(request: ApiRequest, query: Query[ChangeFilter]) -> Page[ChangeOut]:
    """The last seven days' changes to an asset and to whatever feeds it, newest first."""
    found = changes.recent_changes_upstream(asset_by_name(query.upstream_of))
    return paged(request, found, query, ChangeOut.of)


@router.post("/changes", response={201: ChangeOut})
@idempotent(201)
def record_change(request: ApiRequest, change: ChangeSpec) -> ChangeOut:
    """Record a change that has happened, such as a deploy. Diagnoses weigh it."""
    return ChangeOut.of(changes.record_change(request.auth, change))
