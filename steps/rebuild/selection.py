"""Which of a dbt project's nodes a rebuild selects, as the catalog knows them."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from django.db.models import Q, QuerySet

from catalog import dbt_projects
from catalog.asset_setup import asset_finder
from catalog.models import Asset, Connection, Definition
from connectors.dbt.manifest import EPHEMERAL
from core import graphs
from core.errors import Invalid, NotFound
from core.schemas import each_at_field

_VIEWS = ("view", "materialized_view")


@dataclass(frozen=True)
class Selection:
    connection: Connection
    nodes: list[Definition]
    """All that it builds."""
    runs: str


def rebuildable(assets: Iterable[Asset], connection: Connection) -> list[Asset]:
    """Those that a rebuild on this connection can name: its project's models and seeds."""
    assets = list(assets)
    built = _buildable().filter(asset__in=assets, origin=dbt_projects.origin_of(connection))
    ids = set(built.values_list("asset", flat=True))
    return [asset for asset in assets if asset.pk in ids]


def select(names: Sequence[str], *, downstream: bool, full_refresh: bool) -> Selection:
    find = asset_finder(names)
    named = each_at_field("models", names, lambda name: _node_named(name, find))
    if len(origins := sorted({node.origin for node in named})) > 1:
        raise Invalid(f"Its models are in {' and '.join(origins)}. Give each project its own step.")
    if not (connection := dbt_projects.connection_for_origin(origins[0])):
        raise Invalid(
            f"The project {origins[0]} has no connection that can build it. "
            "An admin can run `spellbook init` on its folder."
        )
    project = dbt_projects.dbt_definitions().filter(origin=origins[0])
    project = project.only("key", "asset", "form", "path", "parents", "adapter")
    below = _below(named, list(project), only_views=not downstream)
    # PostgreSQL drops the views that read a table which dbt replaces.
    reached = below if downstream or named[0].adapter == "postgres" else []
    nodes = [node for node in {*named, *reached} if _is_buildable(node)]
    files = Counter(PurePosixPath(node.path).name for node in project if _is_buildable(node))
    selectors = sorted(
        {_selector(node, files) + "+" * downstream for node in (named if downstream else nodes)}
    )
    # Tests are left to the verification, and snapshots are never rebuilt.
    has_seeds = any(node.key.startswith("seed.") for node in named)
    command = "build --resource-type model --resource-type seed" if has_seeds else "run"
    options = " --full-refresh" * full_refresh
    return Selection(connection, nodes, f"{command} --select {shlex.join(selectors)}{options}")


def _buildable() -> QuerySet[Definition]:
    built = Q(key__startswith="model.") | Q(key__startswith="seed.")
    return dbt_projects.dbt_definitions().filter(built).exclude(form=EPHEMERAL)


def _is_buildable(node: Definition) -> bool:
    return node.key.startswith(("model.", "seed.")) and node.form != EPHEMERAL


def _node_named(name: str, find: Callable[[str], Asset]) -> Definition:
    """By its asset's name, or by its own in dbt."""
    try:
        asset = find(name)
    except NotFound:
        if len(found := _buildable().filter(key__endswith=f".{name}")[:2]) != 1:
            raise
        return found[0]
    if node := _buildable().filter(asset=asset).order_by("origin", "key").first():
        return node
    raise Invalid(
        f"{asset} is not a table that dbt builds from a model or a seed. "
        "Sources, snapshots and ephemeral models cannot be rebuilt."
    )


def _below(
    named: list[Definition], project: list[Definition], *, only_views: bool
) -> list[Definition]:
    followed = {n.key: n for n in project if not only_views or n.form in (*_VIEWS, EPHEMERAL)}
    children = graphs.children_of({key: node.parents for key, node in followed.items()})
    below = graphs.reachable((node.key for node in named), children.__getitem__)
    return [followed[key] for key in below]


def _selector(node: Definition, files: Counter[str]) -> str:
    """By its file, since its bare name would also select a folder or a package of that name."""
    file = PurePosixPath(node.path).name
    package = f"package:{node.key.split('.')[1]}," if files[file] > 1 else ""
    return f"{package}file:{file}"
