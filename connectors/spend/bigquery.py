"""BigQuery's query jobs in one project and region, from INFORMATION_SCHEMA.JOBS."""

import re
from collections.abc import Collection, Iterator
from datetime import date, datetime, timedelta

from connectors.errors import ConnectorError
from connectors.spend.base import Usage
from connectors.spend.hosted import HostedSpend, between, literal
from connectors.spend.settings import DEFAULT_CURRENCY
from connectors.warehouses.bigquery import BigQueryConnection

LONGEST_SCRIPT = timedelta(days=1)
TIB, SLOT_HOUR, HIDDEN = "TiB", "slot-hour", "job with hidden bytes"
_PER_UNIT = {TIB: 2**40, SLOT_HOUR: 3_600_000, HIDDEN: 1}
_TAGS = """COALESCE((
    SELECT STRING_AGG(CONCAT(l.key, '=', l.value), ' ') FROM UNNEST(j.labels) l
), '')"""


class BigQuerySpend(HostedSpend):
    delay = timedelta(hours=1)
    restates_for = timedelta(days=1)  # A job is dated by its start, and billed at its end.
    keeps = timedelta(days=175)
    grant = (
        "Grant its service account BigQuery Resource Viewer (bigquery.jobs.listAll) on the project."
    )

    def __init__(self, connection: BigQueryConnection) -> None:
        super().__init__(connection)
        self._connection, self._currency = connection, connection.currency or DEFAULT_CURRENCY
        self._prices = {TIB: connection.price_per_tib, SLOT_HOUR: connection.price_per_slot_hour}
        if connection.price_per_slot_hour:
            self.notes.append("Reservations are an estimate: slots that stood idle are left out.")

    def account(self) -> str:
        return f"{self._connection.address} {self._connection.location}".lower()

    @property
    def _jobs(self) -> str:
        location = self._connection.location or ""
        if not re.fullmatch(r"[\w-]+", location):
            raise ConnectorError("Its jobs are listed by region. Give it a location, such as EU.")
        return f"`region-{location.lower()}`.INFORMATION_SCHEMA.JOBS"

    def extract(self, text: str, pattern: str) -> str:
        return f"COALESCE(REGEXP_EXTRACT({text}, '{pattern}'), '')"

    def queries(self, start: datetime, end: datetime) -> str:
        """A script repeats its statements' totals, so it gives them only its comment and its id."""
        # A row-level policy blanks the bytes. So does a failure, which is not billed.
        is_hidden = (
            "j.total_bytes_billed IS NULL AND j.error_result IS NULL AND j.cache_hit IS NOT TRUE"
        )
        return f"""
            SELECT t.*, {self.extract("CONCAT(' ', q_tags)", " node_id=([^ ]+)")} AS q_label,
                {self.extract("q_tags", "dbt_invocation_id=([^ ]+)")} AS q_run
            FROM (
                SELECT TIMESTAMP_TRUNC(j.creation_time, DAY) AS q_period,
                    j.creation_time AS q_start,
                    COALESCE(j.reservation_id, 'on demand') AS q_warehouse,
                    COALESCE(j.user_email, '') AS q_user,
                    COALESCE(j.parent_job_id, j.job_id) AS q_id,
                    COALESCE(s.query, j.query, '') AS q_text, {_TAGS} AS q_tags,
                    CASE WHEN j.state = 'DONE' AND j.error_result IS NULL THEN 0 ELSE 1 END
                        AS q_failed,
                    CASE WHEN j.reservation_id IS NOT NULL THEN '{SLOT_HOUR}'
                        WHEN {is_hidden} THEN '{HIDDEN}' ELSE '{TIB}' END AS q_unit,
                    CASE WHEN j.state <> 'DONE' THEN 0
                        WHEN j.reservation_id IS NOT NULL THEN j.total_slot_ms
                        WHEN {is_hidden} THEN 1 ELSE j.total_bytes_billed END AS q_amount
                FROM {self._jobs} j LEFT JOIN (
                    SELECT job_id, query FROM {self._jobs} WHERE statement_type = 'SCRIPT'
                    AND {between("creation_time", start - LONGEST_SCRIPT, end)}
                ) s ON s.job_id = j.parent_job_id
                WHERE {between("j.creation_time", start, end)}
                    AND j.job_type = 'QUERY' AND COALESCE(j.statement_type, '') <> 'SCRIPT'
            ) t
        """

    def texts(self, since: datetime) -> str:
        """`referenced_tables` sees through views and wildcards, and has an export's table."""
        return f"""
            SELECT COALESCE(s.query, j.query, '') AS q_text, CONCAT({_TAGS}, ' ', COALESCE((
                SELECT STRING_AGG(r.table_id, ' ') FROM UNNEST(j.referenced_tables) r
            ), '')) AS q_tags
            FROM {self._jobs} j LEFT JOIN (
                SELECT job_id, query FROM {self._jobs} WHERE statement_type = 'SCRIPT'
                AND creation_time >= {literal(since - LONGEST_SCRIPT)}
            ) s ON s.job_id = j.parent_job_id
            WHERE j.creation_time >= {literal(since)}
        """

    def usage(self, start: date, end: date, query_ids: Collection[str]) -> Iterator[Usage]:
        for piece in self.groups(start, end, query_ids):
            for group in piece:
                quantity = group.quantity / _PER_UNIT[group.unit]
                price = self._prices.get(group.unit)
                yield group.usage(quantity, group.unit, price, self._currency)
