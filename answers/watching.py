"""A watched metric is a `daily` check. No import changes the SQL that its owners saw."""

from typing import cast

from accounts import settings_log
from accounts.actors import Actor
from answers.models import Metric
from answers.sources import MetricSource
from catalog.models import Asset
from catalog.query_permissions import deciders_of
from checks import setup
from checks.kinds.daily import Daily
from checks.models import Check
from checks.selectors import checks
from connectors.metrics.compiler import Compiled
from connectors.warehouses.base import Warehouse
from core.errors import Conflict, Forbidden
from core.schemas import parse


def daily_query(source: MetricSource) -> Compiled:
    if "day" not in source.grains:
        raise Conflict(f"{source.metric} has no value for each day, so it cannot be watched.")
    return source.compiler.compile(source.metric.name, grain="day")


def check_sql(metric: Metric, query: Compiled) -> str:
    """Its first line says which definition it was compiled from."""
    columns = f"metric_time__day AS day, {metric.name} AS value"
    return f"{_heading(metric)}SELECT {columns} FROM (\n{query.sql()}\n) AS metric"


def _heading(metric: Metric) -> str:
    return f"-- {metric.name}, definition {metric.digest[:16]}\n"


def check_of(metric: Metric) -> Check | None:
    return checks().filter(name=metric.check_name).first()


def is_outdated(metric: Metric, check: Check) -> bool:
    return not check.rule.get("sql", "").startswith(_heading(metric))


def watch(actor: Actor, metric: Metric, asset: Asset, sql: str) -> None:
    """The owners of all that `sql` reads have agreed. What an admin tuned in the check stays."""
    name = metric.check_name
    warehouse = cast(Warehouse, asset.connection and asset.connection.connector)
    with (
        settings_log.locked(),
        settings_log.changing(actor, "check", [name], setup.describe_checks),
    ):
        stored = setup.describe_checks([name]).get(name, {})
        kept = {key: stored[key] for key in _TUNED if stored.get(key, "") != ""}
        values = {"kind": "daily", "name": name, "asset": asset.name, "sql": sql}
        every = {"every": warehouse.scan_interval} if warehouse else {}
        setup.save_checks(actor, [parse(Daily, every | kept | values)])


_TUNED = ("every", "timeout", "severity", "min", "max")


def stop_watching(actor: Actor, metric: Metric) -> None:
    person, name = actor.require_decider("stop watching a metric"), metric.check_name
    with (
        settings_log.locked(),
        settings_log.changing(actor, "check", [name], setup.describe_checks),
    ):
        if check := check_of(metric):
            # Not the owner that dbt names, or an import could have an alarm turned off.
            if person not in deciders_of(check.asset):
                raise Forbidden(f"Only an owner of {check.asset} can stop watching {metric}.")
            setup.remove_check(name)
