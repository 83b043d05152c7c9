"""What came before the alarm: the schema's versions, three weeks of checks, and March."""

import json
from datetime import timedelta
from typing import Any

from django.utils import timezone

from accounts.actors import COMMAND
from checks.kinds.series import Volume
from checks.models import CheckRun, MetricPoint
from checks.selectors import check_by_name, freeze
from checks.verdicts.series_history import SeriesHistory
from demo import scenario, sources, warehouse
from demo.clients import Api, wait_for
from demo.payments import agent, estate, systems
from demo.player import Player
from spellbook.settings_file.apply import apply_settings

_WEEKS = 3
_PAYMENT = {
    "payment_id": "long",
    "amount": {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
    "created_at": {"type": "long", "logicalType": "timestamp-millis"},
    "country": "string",
    "method": "string",
    "mandate_id": ["null", "string"],
}
_REFUND = {"refund_id": "long", "country": "string"}


def _register(topic: str, types: dict[str, Any], doc: str = "") -> None:
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    record = {"type": "record", "name": topic, "doc": doc, "fields": fields}
    systems.registry().add(f"{topic}-value", record)


def replay() -> None:
    systems.registry().levels |= {systems.SUBJECT: "NONE", "refunds-value": "NONE"}
    for version in range(1, 7):
        _register("payments", _PAYMENT, doc=f"Release {version}")
    _register("refunds", _REFUND | {"method": "string"})
    systems.run_sink(tasks=2)
    sources.synced("connect", "registry", "tableau", hours_ago=9.1)
    systems.run_sink(tasks=3)
    sources.synced("connect", hours_ago=9)
    _register("refunds", _REFUND | {"method": "bytes"})
    sources.synced("registry", hours_ago=4.1)
    _register("payments", _PAYMENT | {"mandate_id": ["null", "long"]})
    sources.synced("registry", hours_ago=4)
    sources.synced("connect", "registry")
    # Not yet on a schedule, so that none runs before March has been re-enacted.
    unscheduled = [check | {"every": None} for check in estate.CHECKS]
    apply_settings(COMMAND, {"checks": unscheduled, "alerts": estate.ALERTS})
    for check in estate.CHECKS:
        if check["kind"] == "volume":
            _measure_earlier_weeks(Volume.model_validate(check))


def _measure_earlier_weeks(check: Volume) -> None:
    """Judge the warehouse's rows at each time that the schedule would have, up to its last run."""
    labels, every = check.segment_by or [], timedelta(hours=estate.EVERY_HOURS)
    runs = timedelta(weeks=_WEEKS) // every
    counts = warehouse.ask(f"""
        SELECT json_agg(counted)::text FROM (
            SELECT {", ".join(["ago", *labels])}, count(*)
            FROM generate_series(1, {runs}) AS ago
            CROSS JOIN LATERAL (SELECT now() - ago * interval '{every}') AS run (at)
            JOIN analytics.fct_payments
              ON created_at BETWEEN at - interval '{estate.WINDOW_HOURS} hours' AND at
            GROUP BY {", ".join(["ago", *labels])}
        ) AS counted
    """)
    rows = [list(row.values()) for row in json.loads(counts)]
    definition, now = freeze(check_by_name(check.name)), timezone.now()
    history = SeriesHistory(definition, since=now - runs * every)
    for ago in range(runs, 0, -1):
        readings = check.readings([row[1:] for row in rows if row[0] == ago])
        verdict, _ = history.judge(now - ago * every, readings)
    MetricPoint.objects.bulk_create(history.new_points)
    CheckRun.from_outside(definition, verdict, now - every).save()


def re_enact_march(api: Api) -> None:
    """Play an earlier incident to its receipt. The log cannot be backdated, so it bears today's."""
    systems.alert(api, "refunds", "raw.refunds WHERE true", country="NL", method="iDEAL")
    incident = wait_for(lambda: api.get("/incidents")["items"], "March's incident")[0]
    proposal = api.post(f"/incidents/{incident['id']}/proposals", agent.MARCH)
    Player(scenario.current(), api, say=lambda _: None).run_to_receipt(proposal)
