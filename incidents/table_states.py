"""The state of every table at once, from what each monitor noted of its last scan.

`coverage.health_of` gives the same states with their reasons, but is too slow for a whole estate.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Literal, cast, get_args

from django.utils import timezone

from catalog.models import Connection
from connectors.registry import WAREHOUSE_KINDS
from connectors.warehouses.base import Warehouse
from core.sql import execute

State = Literal["failing", "skipped", "waiting", "unwatched", "off", "healthy"]
STATES: tuple[State, ...] = get_args(State)
"""Those that need attention come first."""

_STATES = """
    WITH warehouse AS (
        SELECT * FROM unnest(%(ids)s::bigint[], %(on)s::bool[], %(addresses)s::text[],
            %(timeouts)s::interval[]) AS given (id, is_on, address, timeout)
    ), monitor AS NOT MATERIALIZED (
        SELECT asset_id, is_off, is_retired, is_blind, every, timeout,
            skipped <> '' AS is_skipped, status, source, scanned_at
        FROM checks_monitor JOIN checks_check AS listed ON listed.id = listed_check_id
    ), tables AS (
        SELECT asset.id, asset.name, connection_id, scanned_at, CASE
            WHEN asset.id = ANY(%(in_incidents)s) THEN 'failing'
            WHEN warehouse.id IS NULL THEN 'unwatched'
            WHEN NOT is_on THEN 'off'
            WHEN live.asset_id IS NULL THEN CASE
                WHEN asset.id IN (SELECT asset_id FROM monitor WHERE is_off) THEN 'off'
                WHEN asset.id IN (SELECT asset_id FROM monitor WHERE is_retired) THEN 'unwatched'
                ELSE 'waiting'
            END
            WHEN is_blind THEN 'skipped'
            WHEN status = '' OR source <> address || ' ' || coalesce(nullif("table", ''), name)
                THEN CASE WHEN is_skipped THEN 'skipped' ELSE 'waiting' END
            WHEN status = 'failed' THEN 'failing'
            WHEN status = 'passed' AND NOT is_skipped
                AND %(now)s <= scanned_at + 2 * every + coalesce(live.timeout, warehouse.timeout)
                THEN 'healthy'
            ELSE 'skipped'
        END AS state
        FROM catalog_asset AS asset
        LEFT JOIN warehouse ON warehouse.id = connection_id
        LEFT JOIN monitor AS live ON live.asset_id = asset.id AND NOT is_retired
        WHERE (
            kind IN ('table', 'view') OR live.asset_id IS NOT NULL
            OR asset.id IN (SELECT asset_id FROM monitor WHERE is_retired)
        ) AND (
            (is_declared AND NOT is_abandoned)
            OR asset.id IN (SELECT asset_id FROM catalog_definition)
        )
    )
    SELECT state, array_agg(id ORDER BY name COLLATE "C"), array_agg(connection_id), max(scanned_at)
    FROM tables GROUP BY state
"""


@dataclass(frozen=True)
class TableStates:
    ids: dict[State, list[int]]
    """Of the tables in each state, by name. One that was dropped from its project is left out."""
    by_connection: Counter[int]
    last_scan: datetime | None

    @property
    def counts(self) -> dict[State, int]:
        return {state: len(ids) for state, ids in self.ids.items()}

    def listed(self, state: str | None = None) -> list[int]:
        """Those in one state, or else all in the order of `STATES`."""
        return list(chain.from_iterable(self.ids[each] for each in STATES if state in (None, each)))


def table_states(in_incidents: list[int]) -> TableStates:
    """Those assets are failing, whatever their monitors say."""
    connections = list(Connection.objects.filter(kind__in=WAREHOUSE_KINDS))
    warehouses = [cast(Warehouse, each.connector) for each in connections]
    rows = execute(
        _STATES,
        ids=[each.pk for each in connections],
        on=[each.monitors == "on" for each in warehouses],
        addresses=[each.address for each in warehouses],
        timeouts=[each.timeout for each in warehouses],
        in_incidents=in_incidents,
        now=timezone.now(),
    )
    return TableStates(
        ids={state: [] for state in STATES} | {state: ids for state, ids, _, _ in rows},
        by_connection=Counter(chain.from_iterable(bound for _, _, bound, _ in rows)),
        last_scan=max(filter(None, (scanned_at for *_, scanned_at in rows)), default=None),
    )
