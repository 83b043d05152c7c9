"""Snowflake's credits, from ACCOUNT_USAGE. A day adds up to what METERING_DAILY_HISTORY billed."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import cast

from connectors.errors import ConnectorError, Unreachable
from connectors.spend.base import IdleSetting, Kind, Usage, as_decimal
from connectors.spend.hosted import HostedSpend, between, literal
from connectors.spend.settings import DEFAULT_CURRENCY
from connectors.warehouses.base import table_of
from connectors.warehouses.snowflake import SnowflakeConnection, SnowflakeReader
from core.periods import midnight

VIEWS = "snowflake.account_usage"
UNIT = "credit"
SHORT_SUSPEND_SECONDS = 60  # Each resume is billed for a minute anyway.
LONGEST_QUERY = timedelta(days=2)
_COMPUTE, _ACCELERATION = "WAREHOUSE_METERING", "QUERY_ACCELERATION"
_TAGS = """CASE WHEN query_tag = 'spellbook' THEN 'application=spellbook'
    ELSE COALESCE(query_tag, '') END AS q_tags"""


class SnowflakeSpend(HostedSpend):
    delay = timedelta(hours=8)
    keeps = timedelta(days=360)
    grant = (
        "Grant its role the database roles SNOWFLAKE.USAGE_VIEWER, SNOWFLAKE.GOVERNANCE_VIEWER "
        "and SNOWFLAKE.OBJECT_VIEWER."
    )

    def __init__(self, connection: SnowflakeConnection) -> None:
        super().__init__(connection)
        self._price = connection.price_per_credit
        self._currency = connection.currency or DEFAULT_CURRENCY

    def extract(self, text: str, pattern: str) -> str:
        return f"COALESCE(REGEXP_SUBSTR({text}, '{pattern}', 1, 1, 'e', 1), '')"

    @cached_property
    def _has_adaptive_warehouses(self) -> bool:
        """Some regions lack the view. Its credits are then metered, and unattributed."""
        try:
            return bool(self.rows(f"SELECT 1 FROM {VIEWS}.query_metering_history LIMIT 1"))
        except Unreachable:
            raise
        except ConnectorError:
            return False

    def queries(self, start: datetime, end: datetime) -> str:
        # A procedure's statements have no comment of their own, so the call's is used.
        columns = "COALESCE(root_query_id, query_id) AS id, warehouse_name, user_name, query_tag"
        period = between("start_time", start, end)
        billed = f"""
            SELECT {columns}, start_time AS began, '{_COMPUTE}' AS service,
                credits_attributed_compute AS credits
            FROM {VIEWS}.query_attribution_history WHERE {period}
            UNION ALL
            SELECT {columns}, start_time, '{_ACCELERATION}', credits_used_query_acceleration
            FROM {VIEWS}.query_attribution_history
            WHERE {period} AND credits_used_query_acceleration > 0
        """
        # Attribution lacks a query that failed at once, and may lack one that has only just ended.
        # Its build would look cheap.
        is_unfinished = f"""UPPER(execution_status) <> 'SUCCESS'
            OR end_time > {literal(datetime.now(UTC) - self.delay)}"""
        billed += f"""
            UNION ALL
            SELECT query_id, warehouse_name, user_name, query_tag, start_time, '{_COMPUTE}', 0
            FROM {VIEWS}.query_history WHERE {period} AND ({is_unfinished})
        """
        if self._has_adaptive_warehouses:
            billed += f"""
                UNION ALL
                SELECT {columns}, GREATEST(query_start_time, query_metering_hour), '{_COMPUTE}',
                    credits_used_compute
                FROM {VIEWS}.query_metering_history
                WHERE {between("query_metering_hour", start, end)}
            """
        return f"""
            SELECT DATE_TRUNC('day', began) AS q_period, began AS q_start,
                COALESCE(warehouse_name, '') AS q_warehouse, COALESCE(user_name, '') AS q_user,
                id AS q_id, COALESCE(query_text, '') AS q_text, {_TAGS},
                {self.extract("query_tag", "^([A-Za-z_][A-Za-z0-9_.]*)$")} AS q_label,
                COALESCE(CAST(session_id AS VARCHAR), '') AS q_run,
                CASE WHEN {is_unfinished} THEN 1 ELSE 0 END AS q_failed,
                service AS q_unit, credits AS q_amount
            FROM ({billed}) b LEFT JOIN (
                SELECT query_id, query_text, session_id, execution_status, end_time
                FROM {VIEWS}.query_history WHERE {between("start_time", start - LONGEST_QUERY, end)}
            ) h ON h.query_id = b.id
        """

    def texts(self, since: datetime) -> str:
        return f"""
            SELECT COALESCE(query_text, '') AS q_text, {_TAGS}
            FROM {VIEWS}.query_history WHERE start_time >= {literal(since)}
            UNION ALL
            SELECT COALESCE(view_definition, ''), '' FROM {VIEWS}.views WHERE deleted IS NULL
        """

    def usage(self, start: date, end: date, query_ids: Collection[str]) -> Iterator[Usage]:
        # What has been accounted for, by day and service, and of compute by day and warehouse.
        by_service: dict[tuple[date, str], Decimal] = defaultdict(Decimal)
        by_warehouse: dict[tuple[date, str], Decimal] = defaultdict(Decimal)
        for piece in self.groups(start, end, query_ids):
            for group in piece:
                day, credits = group.period.date(), group.quantity
                by_service[day, group.unit] += credits
                by_warehouse[day, group.warehouse] += credits if group.unit == _COMPUTE else 0
                yield group.usage(credits, UNIT, self._price, self._currency)
        for day, warehouse, metered, idle in self._metered(start, end):
            rest = metered - idle - by_warehouse[day, warehouse]
            by_service[day, _COMPUTE] += idle + rest
            yield self._line(day, idle, "idle", warehouse=warehouse)
            yield self._line(day, rest, "unknown", warehouse=warehouse)
        for day, service, compute, billed in self._billed(start, end):
            yield self._line(day, billed - compute, "cloud_services")
            rest = compute - by_service[day, service]
            if service in (_COMPUTE, _ACCELERATION):
                yield self._line(day, rest, "unknown")
            else:
                yield self._line(day, rest, "service", service.replace("_", " ").capitalize())

    def _metered(self, start: date, end: date) -> Iterator[tuple[date, str, Decimal, Decimal]]:
        """An hour whose queries are not attributed yet has no idle time, as far as is known."""
        query = f"""
            SELECT DATE_TRUNC('day', start_time), warehouse_name, SUM(credits_used_compute),
                SUM(credits_used_compute - credits_attributed_compute_queries)
            FROM {VIEWS}.warehouse_metering_history
            WHERE {between("start_time", midnight(start), midnight(end))} GROUP BY 1, 2
        """
        for day, warehouse, metered, idle in self.rows(query):
            yield day.date(), warehouse or "", as_decimal(metered), as_decimal(idle)

    def _billed(self, start: date, end: date) -> Iterator[tuple[date, str, Decimal, Decimal]]:
        """What is billed beyond compute is cloud services, less their daily allowance."""
        query = f"""
            SELECT usage_date, service_type, SUM(credits_used_compute), SUM(credits_billed)
            FROM {VIEWS}.metering_daily_history
            WHERE usage_date >= '{start}' AND usage_date < '{end}' GROUP BY 1, 2
        """
        for day, service, compute, billed in self.rows(query):
            yield day, service, as_decimal(compute), as_decimal(billed)

    def _line(
        self, day: date, credits: Decimal, kind: Kind, service: str = "", warehouse: str = ""
    ) -> Usage:
        price, currency = self._price, self._currency
        return Usage(midnight(day), credits, UNIT, price, currency, kind, warehouse, service)

    def idle_setting(self, warehouse: str) -> IdleSetting | None:
        reader = cast(SnowflakeReader, self.reader)
        with reader.calling(), reader.session.cursor() as cursor:
            rows = cursor.execute("SHOW WAREHOUSES").fetchall()
            names = [column[0] for column in cursor.description]
        listed = (dict(zip(names, row, strict=True)) for row in rows)
        found = next((each for each in listed if each["name"] == warehouse), None)
        # One that cannot resume by itself would stop its queries.
        if found is None or str(found["auto_resume"]).lower() != "true":
            return None
        seconds = int(found["auto_suspend"] or 0)
        if 0 < seconds <= 2 * SHORT_SUSPEND_SECONDS:
            return None
        alter = f"ALTER WAREHOUSE {table_of([warehouse]).sql('snowflake')} SET AUTO_SUSPEND ="
        change, undo = (
            f"Run in Snowflake:\n\n{alter} {n}" for n in (SHORT_SUSPEND_SECONDS, seconds)
        )
        return IdleSetting(seconds or None, SHORT_SUSPEND_SECONDS, change, undo)
