"""The payment company's settings, in the shape of a settings file."""

from datetime import UTC, datetime
from typing import Any

from demo.company import company

PLATFORM, TREASURY = "platform@example.com", "treasury@example.com"
WINDOW_HOURS, EVERY_HOURS = 3, 6

_VOLUME = {
    "asset": "fct_payments",
    "kind": "volume",
    "column": "created_at",
    "window": f"{WINDOW_HOURS}h",
    "every": f"{EVERY_HOURS}h",
}
CHECKS: list[dict[str, Any]] = [
    {"name": "payments-in-all", **_VOLUME},
    {"name": "payments-by-route", **_VOLUME, "segment_by": ["country", "method"]},
    {"name": "none-missing", "asset": "raw.payments", "kind": "parity", "other": "ledger.payments"},
    {"name": "none-doubled", "asset": "raw.payments", "kind": "unique", "column": "payment_id"},
    {
        "name": "treasury-total",
        "asset": "treasury_funding",
        "kind": "parity",
        "other": "ledger.payments",
        "compare": "sum",
        "column": "amount",
    },
    {"name": "all-refunds", "asset": "raw.refunds", "kind": "parity", "other": "ledger.refunds"},
]
# Validio sends no recovery, so each of its alerts counts through a check.
ALERTS = [
    {"name": source, "connection": "validio", "when": {"source": source}, "check": check}
    for source, check in [("treasury_funding", "treasury-total"), ("refunds", "all-refunds")]
]


def _where_it_is_dawn() -> str:
    """The zone in which it is now between 05:00 and 06:00, so that 08:30 is always near."""
    return f"Etc/GMT{(datetime.now(UTC).hour - 5 + 12) % 24 - 12:+d}"


def _asset(name: str, kind: str, **more: Any) -> dict[str, Any]:
    return {"name": name, "kind": kind, "domain": "payments", "owner": PLATFORM} | more


def _model(name: str, reads: str) -> dict[str, Any]:
    return _asset(name, "model", reads=reads, connection="warehouse", table=f"analytics.{name}")


def _stream(topic: str) -> list[dict[str, Any]]:
    return [
        _asset(f"ledger.{topic}", "table", connection="warehouse", description="The source."),
        _asset(f"{topic}-producer", "app", reads=f"ledger.{topic}"),
        _asset(topic, "topic", reads=f"{topic}-producer"),
        _asset(f"raw.{topic}", "table", connection="warehouse"),
    ]


def settings() -> dict[str, Any]:
    owners = {PLATFORM: "Platform owner", TREASURY: "Treasury lead"}
    return company("payments", owners) | {
        # Kafka Connect supplies the sink and what it writes, and Tableau what the workbook reads.
        "ownership": [
            {"name": "kafka", "namespace": "connect", "owner": PLATFORM, "domain": "payments"}
        ],
        "assets": [
            *_stream("payments"),
            *_stream("refunds"),
            _model("fct_payments", reads="raw.payments"),
            _model("treasury_funding", reads="fct_payments"),
            _asset(
                "SEPA pre-funding",
                "workbook",
                owner=TREASURY,
                description="Treasury reads it at 08:30, to pre-fund the day’s SEPA payouts.",
                acts_at=f"08:30 {_where_it_is_dawn()}",
            ),
        ],
        "jobs": [
            {
                "name": "rebuild-hours",
                "description": "Runs dbt for every hour from `since` on.",
                "connection": "prefect",
                "runs": "dbt-payments/backfill",
                "writes": ["fct_payments", "treasury_funding"],
                "parameters": {"since": {"type": "timestamp"}},
                "rerunnable": True,
            }
        ],
        "checks": CHECKS,
    }
