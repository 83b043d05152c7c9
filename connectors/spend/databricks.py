"""Databricks' usage at list prices. Each warehouse's hour is shared out by its queries' work."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta

from connectors.spend.base import IdleSetting, Usage, as_decimal
from connectors.spend.hosted import HostedSpend, QueryGroup, between, literal
from connectors.spend.settings import DEFAULT_CURRENCY
from connectors.warehouses.databricks import DatabricksConnection
from core.periods import midnight

SHORT_STOP_MINUTES = 10  # The least that every type of warehouse allows.
LONGEST_QUERY = timedelta(days=2)
_TAGS = """CONCAT('application=', COALESCE(try_element_at(query_tags, 'application'), ''),
    ' client=', COALESCE(client_application, ''))"""


class DatabricksSpend(HostedSpend):
    delay = timedelta(hours=12)
    keeps = timedelta(days=360)
    grant = (
        "Grant its principal USE CATALOG on system, and USE SCHEMA and SELECT on system.billing, "
        "system.query and system.compute."
    )

    def __init__(self, connection: DatabricksConnection) -> None:
        super().__init__(connection)
        self.notes.append(
            "It is an estimate: list prices, with each warehouse's hour shared out by task time."
        )

    def account(self) -> str:
        """Every workspace lists its whole account's usage."""
        found = self.rows("SELECT account_id FROM system.billing.usage LIMIT 1")
        return str(found[0][0]) if found else super().account()

    def extract(self, text: str, pattern: str) -> str:
        return f"COALESCE(regexp_extract({text}, '{pattern}', 1), '')"

    def queries(self, start: datetime, end: datetime) -> str:
        """A query's task time is divided among the billed hours in which it ran."""
        overlap = """unix_millis(LEAST(q.end_time, h.began + INTERVAL 1 HOUR))
            - unix_millis(GREATEST(q.start_time, h.began))"""
        return f"""
            SELECT h.began AS q_period, GREATEST(q.start_time, h.began) AS q_start,
                h.warehouse_id AS q_warehouse, COALESCE(q.executed_by, '') AS q_user,
                q.statement_id AS q_id, COALESCE(q.statement_text, '') AS q_text, {_TAGS} AS q_tags,
                COALESCE(try_element_at(query_tags, '@@dbt_model_name'), '') AS q_label,
                '' AS q_run,
                CASE WHEN q.execution_status = 'FINISHED' THEN 0 ELSE 1 END AS q_failed,
                '' AS q_unit, CAST(q.total_task_duration_ms AS DOUBLE) * ({overlap})
                    / GREATEST(unix_millis(q.end_time) - unix_millis(q.start_time), 1) AS q_amount
            FROM (
                SELECT DISTINCT date_trunc('HOUR', usage_start_time) AS began,
                    usage_metadata.warehouse_id AS warehouse_id
                FROM system.billing.usage WHERE {between("usage_start_time", start, end)}
            ) h JOIN system.query.history q ON q.compute.warehouse_id = h.warehouse_id
                AND q.start_time < h.began + INTERVAL 1 HOUR AND q.end_time > h.began
            WHERE {between("q.start_time", start - LONGEST_QUERY, end)}
        """

    def texts(self, since: datetime) -> str:
        return f"""
            SELECT COALESCE(statement_text, '') AS q_text, {_TAGS} AS q_tags
            FROM system.query.history WHERE start_time >= {literal(since)}
            UNION ALL
            SELECT COALESCE(view_definition, ''), '' FROM system.information_schema.views
        """

    def mentions(self, names: Collection[str], since: datetime) -> set[tuple[str, str]]:
        """A customer-managed key blanks the text, and such a query may have read anything."""
        blank = f"""
            SELECT 1 FROM system.query.history WHERE start_time >= {literal(since)}
            AND COALESCE(statement_text, '') IN ('', '<REDACTED>') LIMIT 1
        """
        return (
            {(name, "") for name in names} if self.rows(blank) else super().mentions(names, since)
        )

    def usage(self, start: date, end: date, query_ids: Collection[str]) -> Iterator[Usage]:
        unshared, has_queries = self._billed(start, end), set()
        for piece in self.groups(start, end, query_ids):
            by_hour: dict[tuple[datetime, str], list[QueryGroup]] = defaultdict(list)
            for group in piece:
                has_queries.add(group.warehouse)
                by_hour[group.period, group.warehouse].append(group)
            for hour, groups in by_hour.items():
                for line in unshared.pop(hour, []):
                    yield from _shared(line, groups)
        for (_, warehouse), lines in unshared.items():
            for line in lines:
                if warehouse:  # The history has no query at all of another region's warehouse.
                    line = replace(line, kind="idle" if warehouse in has_queries else "unknown")
                yield line

    def _billed(self, start: date, end: date) -> dict[tuple[datetime, str], list[Usage]]:
        """By hour and warehouse. A retraction is negative, so corrections add up."""
        query = f"""
            SELECT date_trunc('HOUR', u.usage_start_time),
                COALESCE(u.usage_metadata.warehouse_id, ''), u.billing_origin_product, u.sku_name,
                CAST(p.pricing.effective_list.default AS STRING),
                CAST(SUM(u.usage_quantity) AS STRING)
            FROM system.billing.usage u LEFT JOIN system.billing.list_prices p
                ON p.sku_name = u.sku_name AND p.cloud = u.cloud AND p.usage_unit = u.usage_unit
                AND p.currency_code = '{DEFAULT_CURRENCY}'
                AND p.price_start_time <= u.usage_start_time
                AND (p.price_end_time IS NULL OR u.usage_start_time < p.price_end_time)
            WHERE {between("u.usage_start_time", midnight(start), midnight(end))}
            GROUP BY 1, 2, 3, 4, 5
        """
        found = defaultdict(list)
        for hour, warehouse, product, sku, listed, quantity in self.rows(query):
            price = None if listed is None else as_decimal(listed)
            service = "" if warehouse else (product or "").replace("_", " ").capitalize()
            line = Usage(hour, as_decimal(quantity), sku, price, DEFAULT_CURRENCY, "service")
            found[hour, warehouse].append(replace(line, warehouse=warehouse, service=service))
        return found

    def first_restated_day(self, since: datetime) -> date | None:
        query = f"""
            SELECT MIN(usage_start_time) FROM system.billing.usage
            WHERE ingestion_date >= '{since.date()}'
        """
        [(earliest,)] = self.rows(query)
        return earliest.date() if earliest else None

    def idle_setting(self, warehouse: str) -> IdleSetting | None:
        if not re.fullmatch(r"\w+", warehouse):
            return None
        query = f"""
            SELECT auto_stop_minutes FROM system.compute.warehouses
            WHERE warehouse_id = '{warehouse}' ORDER BY change_time DESC LIMIT 1
        """
        for (minutes,) in self.rows(query):
            if not minutes or minutes > SHORT_STOP_MINUTES:
                edit = f"In Databricks, edit the SQL warehouse {warehouse}, and"
                change = f"{edit} set Auto stop to {SHORT_STOP_MINUTES} minutes."
                undo = f"set Auto stop to {minutes} minutes" if minutes else "turn Auto stop off"
                seconds = minutes * 60 if minutes else None
                return IdleSetting(seconds, SHORT_STOP_MINUTES * 60, change, f"{edit} {undo}.")
        return None


def _shared(line: Usage, groups: list[QueryGroup]) -> Iterator[Usage]:
    """Queries that were answered from a cache did no work, and get no share."""
    work = sum(group.quantity for group in groups)
    if not work:
        yield replace(line, kind="unknown")
        return
    for group in groups:
        share = line.quantity * group.quantity / work
        yield group.usage(share, line.unit, line.price, line.currency)
