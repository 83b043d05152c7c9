"""A model that is built, but that nothing reads. It is disabled, and its table is left in place."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

from django.db.models import Q, QuerySet

from approvals.step_kind import Fields
from catalog.dbt_projects import ORIGIN_PREFIX, dbt_definitions
from catalog.models import DbtTest, Definition
from connectors.errors import ConnectorError
from connectors.spend.base import SpendSource
from core.periods import midnight
from incidents.drafting.project_files import ProjectFiles
from spend.attribution import assets_by_node
from spend.models import Kind, Ledger, Saving
from spend.savings.ideas import Idea, Window
from spend.savings.measuring import passing_data_checks

DAYS = 35
"""Longer than any month, so that a monthly report's read is seen."""
MIN_DAYS_BUILT = 20
MAX_SEARCHED = 50
DISABLED = "{{ config(enabled=false) }}"


def _models(ledger: Ledger) -> QuerySet[Definition]:
    models = dbt_definitions().filter(key__startswith="model.", form__in=["table", "incremental"])
    return models.filter(asset__connection=ledger.connection_id).exclude(table_name="")


def table_names(ledger: Ledger) -> dict[str, str]:
    """By model, as a query would have it."""
    tables = _models(ledger).values_list("key", "table_name")
    return {key: table.rpartition(".")[2].lower() for key, table in tables}


def find(ledger: Ledger, source: SpendSource, least: Decimal) -> Iterator[Idea]:
    if (window := Window.last(DAYS, ledger)) is None:
        return
    costs = window.monthly("asset", Q(kind=Kind.MODEL), min_days=MIN_DAYS_BUILT)
    costly = [asset for asset, cost in costs.items() if asset and cost >= least]
    leaves = _models(ledger).filter(asset__in=costly, asset__outgoing=None, asset__acts_at="")
    costliest = sorted(leaves.select_related("asset"), key=lambda each: -costs[each.asset_id])
    models = [each for each in costliest if not _is_read_by_a_test(each)][:MAX_SEARCHED]
    if not models:
        return
    names, assets = table_names(ledger), assets_by_node()
    mentions = source.mentions({names[each.key] for each in models}, midnight(window.start))
    if mentions is None:
        return
    for model in models:
        readers = {assets.get(node) for name, node in mentions if name == names[model.key]}
        # Its own builds must be there, or else the history is not that of its queries.
        if readers == {model.asset_id}:
            yield _idea(model, window)


def _is_read_by_a_test(model: Definition) -> bool:
    """Disabling the model would silently disable another model's test."""
    return DbtTest.objects.filter(parents__contains=[model.key]).exclude(subject=model.key).exists()


def _idea(model: Definition, window: Window) -> Idea:
    asset = model.asset
    inputs = list(asset.incoming.values_list("upstream", flat=True))
    return Idea(
        Saving.Kind.UNUSED,
        asset,
        title=f"Stop building {asset}",
        cause=f"{asset} is built on most days, and nothing reads it.",
        evidence=[
            "The catalog has no model, exposure or dashboard downstream of it.",
            f"No view names it, nor any query since {window.start} but its own builds and tests.",
            "Reads through a replica, a data share, another account or project, or a Databricks "
            "cluster would not have been seen.",
            "Its table stays in place, and stops being updated.",
        ],
        step=_disabling(model),
        share=Decimal(1),
        data_checks=passing_data_checks(inputs, downstream=False),
    )


def _disabling(model: Definition) -> Fields:
    is_own = model.key.split(".")[1] == model.origin.removeprefix(ORIGIN_PREFIX)
    with suppress(ConnectorError):
        files = ProjectFiles(model.asset)
        code = files.read(model.path) if is_own and model.path.endswith(".sql") else None
        # A later setting would win, and a byte order mark has to stay first.
        if code and "enabled" not in code and not code.startswith("\ufeff"):
            ending = "\r\n" if "\r\n" in code else "\n"
            return {"kind": "diff", "diff": files.diff(model.path, code, DISABLED + ending + code)}
    return {
        "kind": "manual",
        "instructions": f"In the dbt project, set `enabled: false` on {model.key}.",
        "undo": f"Take that setting off {model.key}, and build it.",
    }
