"""Prometheus Alertmanager's batches. Grafana sends the same, with a little more."""

from typing import Literal

from pydantic import AwareDatetime, Field

from core.schemas import parse
from integrations.alerts.notices import Address, Body, Notice, Word, severity_named

_NOT_A_SEGMENT = ("alertname", "asset", "severity", "grafana_folder")


class _Annotations(Body):
    # Set when Grafana ends an alert for another reason than good data, such as a paused rule.
    grafana_state_reason: Word = ""


class _Alert(Body):
    status: Literal["firing", "resolved"]
    labels: dict[Word, Word] = Field(max_length=100)
    annotations: _Annotations | None = None
    startsAt: AwareDatetime
    endsAt: AwareDatetime | None = None
    generatorURL: Address = ""


class _Batch(Body):
    alerts: list[_Alert] = Field(max_length=10_000)


def read(data: object) -> list[Notice]:
    return [_notice(alert) for alert in parse(_Batch, data).alerts]


def _notice(alert: _Alert) -> Notice:
    labels = {name: value for name, value in alert.labels.items() if not name.startswith("__")}
    name, is_over = labels.get("alertname") or "Unnamed alert", alert.status == "resolved"
    is_unexplained = not (alert.annotations and alert.annotations.grafana_state_reason)
    return Notice(
        rule=name,
        title=name,
        status="firing" if not is_over else "recovered" if is_unexplained else "silent",
        at=max(alert.startsAt, alert.endsAt or alert.startsAt) if is_over else alert.startsAt,
        identity=alert.labels,
        segment={name: value for name, value in labels.items() if name not in _NOT_A_SEGMENT},
        labels=[(name, labels[name]) for name in _NOT_A_SEGMENT if name in labels],
        asset=labels.get("asset", ""),
        severity=severity_named(labels.get("severity", "")),
        link=alert.generatorURL,
    )
