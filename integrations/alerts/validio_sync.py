"""Reads Validio for what its webhooks lack: missed alerts, recoveries, and segments' history."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import cast
from urllib.parse import quote

from django.db import OperationalError
from django.db.models import F, Q, QuerySet
from django.utils import timezone
from pydantic import TypeAdapter

from approvals.models import Case
from catalog.models import Health
from catalog.sync.sync_runs import RETRY_WITHIN, explain
from checks.models import MetricPoint, ProofCheck
from connectors.apps.validio import (
    SYNC_EVERY,
    Incident,
    Segment,
    Validator,
    Validio,
    ValidioConnection,
    Window,
)
from connectors.errors import ConnectorError, Refused, Unreachable
from connectors.transport.addresses import resolve_address
from core.text import counted, shorten
from integrations.alerts.intake import key_of, receive
from integrations.alerts.notices import MAX_ALERTS, Notice, Word, severity_named
from integrations.alerts.validio_recovery import latest_state
from integrations.models import Alert

# An incident is listed by its window, which can end long before Validio measures it.
LOOK_BACK = timedelta(days=7)
OVERLAP = timedelta(minutes=10)
HISTORY = timedelta(days=14)
FOLLOWED_FOR = timedelta(days=30)
ALERTS_PER_TURN, MAX_POINTS = 200, 700
_DEALT_WITH = ("RESOLVED", "NOT_AN_ANOMALY")
_word = TypeAdapter(Word).validate_python


def poll(lease: QuerySet[Health]) -> None:
    """The caller holds the connection's lease."""
    health, began = lease.select_related("connection").get(), timezone.now()
    config = cast(ValidioConnection, health.connection.connector)
    pause, read = config.sync_every or SYNC_EVERY, {}
    try:
        with Validio(config) as validio:
            sync = _Sync(health, validio, resolve_address(config.url or ""), began)
            report = sync.run()
        outcome = Health.Outcome.PARTIAL if sync.gaps else Health.Outcome.PASSED
        # After a gap, the next sync looks for missed alerts as far back as this one did.
        read = {"read_at": began} | ({} if sync.gaps else {"whole_at": began})
    except OperationalError:
        raise
    except Exception as error:
        report, outcome, pause = explain(error), Health.Outcome.FAILED, min(pause, RETRY_WITHIN)
    now = timezone.now()
    lease.update(**read, synced_at=now, sync_outcome=outcome, sync_report=report)
    lease.filter(sync_due_at=health.sync_due_at).update(sync_due_at=now + pause)


class _Sync:
    def __init__(self, health: Health, validio: Validio, address: str, now: datetime) -> None:
        self.connection, self.validio, self.address = health.connection, validio, address
        self.now, self.last_read = now, health.whole_at
        self.start = max((self.last_read or now) - LOOK_BACK, now - FOLLOWED_FOR)
        self.gaps: list[str] = []
        self.notes: list[str] = []  # What another try would not mend.
        self._segments: dict[str, list[Segment]] = {}

    def run(self) -> str:
        validators = {each.id: each for each in self.validio.validators(self.start, self.now)}
        missed = 0
        for validator in validators.values():
            with self._carrying_on(validator):
                missed += self._catch_up(validator)
        for rule, alerts in self._followed().items():
            if rule in validators:
                with self._carrying_on(validators[rule]):
                    self._follow(validators[rule], alerts)
            else:
                self.notes.append(f"It no longer lists {_named(alerts[0].title)}.")
            self._end_turn(alerts)  # Also of those that cannot be read, or they would stay first.
        found = f"Read {counted(len(validators), 'validator')}"
        found += f", and found {counted(missed, 'missed alert')}."
        return " ".join([found, *[*self.gaps, *self.notes][:5]])

    @contextmanager
    def _carrying_on(self, validator: Validator) -> Iterator[None]:
        try:
            yield
        except (Refused, Unreachable):
            raise
        except ConnectorError as error:
            self.gaps.append(f"{_named(validator.name)} was not read. {error}")

    def _catch_up(self, validator: Validator) -> int:
        """Each incident group's newest incident counts as its webhook would have."""
        newest: dict[str, Incident] = {}
        for each in sorted(validator.incidents, key=lambda incident: incident.end_time):
            is_new = not self.last_read or each.created_at > self.last_read - OVERLAP
            if is_new and not each.backfill_mode and each.status not in _DEALT_WITH:
                newest[each.group.id] = each
        if not (wanted := {each.id: each for each in newest.values()}):
            return 0
        segments, notices = self._segments_of(validator), []
        for name, segment in self.validio.segments_of_incidents(
            validator, segments, self.start, self.now
        ):
            if (incident := wanted.pop(name, None)) and self._is_news(validator, segment, incident):
                notices.append(self._notice(validator, segment, incident))
            if not wanted:
                break
        if wanted:
            self.notes.append(
                f"An incident of {_named(validator.name)} is in none of its segments."
            )
        batches = (notices[n : n + MAX_ALERTS] for n in range(0, len(notices), MAX_ALERTS))
        return sum(cast(int, receive(self.connection, batch)["new"]) for batch in batches)

    def _is_news(self, validator: Validator, segment: Segment, incident: Incident) -> bool:
        """The first sync raises only what still fails, so that it does not replay a week."""
        if self.last_read:
            return True
        windows = self.validio.history(validator, segment, incident.end_time - HISTORY, self.now)
        return bool(windows) and windows[-1].is_incident

    def _followed(self) -> dict[str, list[Alert]]:
        """The alerts whose turn it is, by validator.

        Those that an incident waits for take turns apart from the others that fire, so that
        neither can keep the other from being read.
        """
        proofs = ProofCheck.objects.filter(case__status=Case.Status.OPEN).values("name")
        firing = Q(status=Alert.Status.FIRING, at__gte=self.now - FOLLOWED_FOR)
        awaited = Q(name__in=proofs) | (firing & Q(counts_as__name__in=proofs))
        alerts = self.connection.alerts.order_by(F("followed_at").asc(nulls_first=True), "-at")
        by_rule, waiting = defaultdict(list), 0
        for queue in (alerts.filter(awaited), alerts.filter(firing).exclude(awaited)):
            waiting += max(0, queue.count() - ALERTS_PER_TURN)
            for alert in queue[:ALERTS_PER_TURN]:
                by_rule[alert.labels[0].removeprefix("rule=")].append(alert)
        if waiting:
            self.notes.append(f"The next syncs will read {counted(waiting, 'more alert')}.")
        return by_rule

    def _end_turn(self, alerts: list[Alert]) -> None:
        Alert.objects.filter(pk__in=[each.pk for each in alerts]).update(followed_at=self.now)

    def _follow(self, validator: Validator, alerts: list[Alert]) -> None:
        by_key = {
            key_of(self._notice(validator, segment)): segment
            for segment in self._segments_of(validator)
        }
        for alert in (each for each in alerts if each.key in by_key):
            segment, failed_at = by_key[alert.key], _last_failure(alert)
            windows = self.validio.history(validator, segment, failed_at - HISTORY, self.now)
            _store_history(alert, windows)
            status = latest_state(windows, failed_at, validator.updated_at)
            if status and not status == alert.status == Alert.Status.SILENT:
                notice = self._notice(validator, segment, windows[-1])
                about = {} if status == "firing" else {"failed_at": failed_at.isoformat()}
                link, severity = alert.link or notice.link, notice.severity or alert.severity
                news = replace(notice, status=status, about=about, link=link, severity=severity)
                receive(self.connection, [news])
            self._end_turn([alert])  # If Validio limits the rate, the next sync goes on from here.

    def _segments_of(self, validator: Validator) -> list[Segment]:
        segmentation = validator.source_config.segmentation.id
        if segmentation not in self._segments:
            self._segments[segmentation] = self.validio.segments(validator)
        return self._segments[segmentation]

    def _notice(
        self, validator: Validator, segment: Segment, window: Incident | Window | None = None
    ) -> Notice:
        """As the webhook's, so that both are the same alert."""
        source = validator.source_config.source
        name = _word(source.name or source.id)
        return Notice(
            rule=_word(validator.id),
            title=_word(validator.name or validator.id),
            status="firing",
            at=(window.end_time if window else self.now).replace(microsecond=0),
            segment={_word(each.field): _word(each.value) for each in segment.fields},
            labels=[("source", name)],
            asset=name,
            severity=severity_named((window and window.severity) or ""),
            value=window.value if window else None,
            link=f"{self.address}/sources/{quote(source.id)}/validators/{quote(validator.id)}",
        )


def _named(title: str) -> str:
    return f"“{shorten(_word(title), 80)}”"


def _last_failure(alert: Alert) -> datetime:
    failed_at = alert.about.get("failed_at")
    return datetime.fromisoformat(failed_at) if failed_at else alert.at


def _store_history(alert: Alert, windows: list[Window]) -> None:
    points = {
        each.end_time: MetricPoint(
            series=alert.history_series,
            segment=alert.segment,
            at=each.end_time,
            value=each.value or 0,
            low=each.limits[0],
            high=each.limits[1],
            is_anomalous=each.is_incident,
        )
        for each in windows[-MAX_POINTS:]
    }
    MetricPoint.objects.bulk_create(
        points.values(),
        update_conflicts=True,
        update_fields=["value", "low", "high", "is_anomalous"],
        unique_fields=["series", "at", "segment"],
    )
