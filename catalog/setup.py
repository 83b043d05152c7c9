"""Creating and changing connections, domains and assets."""

from typing import Any

from django.utils import timezone

from accounts.actors import Actor
from accounts.selectors import party_by_handle
from accounts.settings_log import Described, changing
from catalog.imports.adoption import adopt_imported
from catalog.models import DEFAULT_DOMAIN, Alias, Asset, Connection, Domain, Edge, Health
from catalog.selectors import asset_by_name, assets, connection_by_name, domain_by_name
from catalog.specs import AssetSpec, DomainSpec
from connectors.registry import READABLE_KINDS
from core.durations import format_duration
from core.errors import Invalid
from core.schemas import at_field, each_at_field

_IMPORTS_MAY_FILL = ("kind", "description", "owner", "domain", "acts_at")


def save_connection(actor: Actor, config: dict[str, Any]) -> None:
    """`config` is a connection's whole definition, already checked against its kind."""
    actor.require_admin("change connections")
    name, kind = config["name"], config["kind"]
    stored = Connection.objects.filter(name=name)
    with changing(actor, "connection", name, stored.values_list("config", flat=True).first):
        with at_field("kind"):
            if other := stored.exclude(kind=kind).first():
                raise Invalid(f"“{name}” is a {other.kind} connection. Give this one another name.")
        if not stored.filter(config=config).exists():
            saved, _ = stored.update_or_create(name=name, defaults={"kind": kind, "config": config})
            now = timezone.now()
            # A test of other settings says nothing about these.
            afresh = {"test_outcome": "", "test_report": "", "tested_at": None, "test_due_at": now}
            afresh["sync_due_at"] = now if "sync_every" in config else None
            Health.objects.update_or_create(connection=saved, defaults=afresh)


def save_domain(actor: Actor, spec: DomainSpec) -> None:
    actor.require_admin("change domains")
    with changing(actor, "domain", spec.name, lambda: describe_domain(spec.name)):
        domain, _ = Domain.objects.get_or_create(name=spec.name)
        if spec.gives("autonomy"):
            domain.level = int(spec.autonomy[1])
        for field in ("answer_within", "approval_lasts", "channel", "page_from"):
            if spec.gives(field):
                setattr(domain, field, getattr(spec, field) or "")
        for field in ("undo_lasts", "unasked_per_hour"):
            if spec.gives(field):
                setattr(domain, field, getattr(spec, field))
        if spec.gives("escalate_to"):
            chain = each_at_field("escalate_to", spec.escalate_to, party_by_handle)
            domain.chain = [party.pk for party in dict.fromkeys(chain)]
        if spec.gives("page"):
            with at_field("page"):
                domain.page = connection_by_name(spec.page, "pagerduty") if spec.page else None
        domain.save()


def describe_domain(name: str) -> Described:
    domain = Domain.objects.filter(name=name).first()
    if domain is None:
        return None
    return {
        "autonomy": f"L{domain.level}",
        "answer_within": format_duration(domain.answer_within),
        "approval_lasts": format_duration(domain.approval_lasts),
        "undo_lasts": format_duration(domain.undo_lasts),
        "unasked_per_hour": domain.unasked_per_hour,
        "escalate_to": [party.handle for party in domain.chain_parties()],
        "channel": domain.channel,
        "page": domain.page.name if domain.page else "",
        "page_from": domain.page_from,
    }


def save_asset(actor: Actor, spec: AssetSpec) -> None:
    """Everything but its lineage, which can name assets that do not exist yet."""
    actor.require_admin("change assets")
    with changing(actor, "asset", spec.name, lambda: describe_asset(spec.name)):
        adopt_imported(spec)
        with at_field("name"):
            if alias := Alias.objects.filter(name=spec.name).first():
                raise Invalid(f"“{spec.name}” is already an alias of “{alias.asset}”.")
        asset, _ = Asset.objects.get_or_create(name=spec.name)
        for field in ("kind", "description", "table", "acts_at"):
            if spec.gives(field):
                setattr(asset, field, getattr(spec, field) or "")
        _set_references(asset, spec)
        asset.is_declared = True
        asset.stated = sorted({*asset.stated, *filter(spec.gives, _IMPORTS_MAY_FILL)})
        asset.save()
        if spec.gives("also_approves"):
            parties = each_at_field("also_approves", spec.also_approves, party_by_handle)
            asset.also_approves.set(parties)
        if spec.gives("aliases"):
            asset.aliases.filter(is_imported=False).exclude(name__in=spec.aliases).delete()
            each_at_field("aliases", spec.aliases, lambda name: _add_alias(asset, name))


def _set_references(asset: Asset, spec: AssetSpec) -> None:
    for field, find in (
        ("domain", lambda name: None if name == DEFAULT_DOMAIN else domain_by_name(name)),
        ("owner", party_by_handle),
        ("connection", lambda name: connection_by_name(name, *READABLE_KINDS)),
    ):
        if spec.gives(field):
            with at_field(field):
                name = getattr(spec, field)
                setattr(asset, field, find(name) if name else None)
    with at_field("table"):
        if asset.table and not asset.connection:
            raise Invalid("needs a connection to look for the table in.")


def _add_alias(asset: Asset, name: str) -> None:
    if Asset.objects.filter(name=name).exists():
        raise Invalid(f"“{name}” is already an asset's name.")
    alias, _ = Alias.objects.get_or_create(name=name, defaults={"asset": asset})
    if alias.asset != asset:
        raise Invalid(f"“{name}” is already an alias of “{alias.asset}”.")


def describe_asset(name: str) -> Described:
    asset = assets().filter(name=name).first()
    if asset is None:
        return None
    return {
        "kind": asset.kind,
        "description": asset.description,
        "aliases": sorted(asset.aliases.values_list("name", flat=True)),
        "domain": asset.domain.name if asset.domain else "",
        "owner": asset.owner.handle if asset.owner else "",
        "also_approves": sorted(asset.also_approves.values_list("handle", flat=True)),
        "connection": asset.connection.name if asset.connection else "",
        "table": asset.table,
        "acts_at": asset.acts_at,
    }


# For each field: which end of the edge is the asset, and which is the one that it names.
_ENDS = {"reads": ("downstream", "upstream"), "writes": ("upstream", "downstream")}


def save_lineage(actor: Actor, spec: AssetSpec) -> None:
    actor.require_admin("change lineage")
    given = [field for field in _ENDS if spec.gives(field)]
    if not given:
        return
    asset = asset_by_name(spec.name)
    with changing(actor, "lineage", spec.name, lambda: describe_lineage(asset)):
        for field in given:
            own, other = _ENDS[field]
            named = set(each_at_field(field, getattr(spec, field), asset_by_name))
            stated = Edge.objects.filter(origin=field, **{own: asset})
            stated.exclude(**{f"{other}__in": named}).delete()
            Edge.objects.bulk_create(
                [Edge(origin=field, **{own: asset, other: end}) for end in named],
                ignore_conflicts=True,
            )


def describe_lineage(asset: Asset) -> Described:
    return {
        field: sorted(
            Edge.objects.filter(origin=field, **{own: asset}).values_list(
                f"{other}__name", flat=True
            )
        )
        for field, (own, other) in _ENDS.items()
    }
