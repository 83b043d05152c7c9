"""Reading Validio's API: history, missed webhooks and recoveries."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from django.test import Client
from django.utils import timezone

from accounts.actors import COMMAND
from catalog.models import Connection
from connectors.apps.validio import Window
from core.errors import Invalid
from incidents.models import Incident
from integrations.alerts.validio_recovery import latest_state
from integrations.models import Alert
from integrations.verification_status import proof_advice
from spellbook.diagnostics import connection_checks
from tests.fakes.validio import FakeValidio
from tests.integrations.test_alerts import SECRET, phases, validio

SEPA, HOUR = {"method": "SEPA", "country": "DE"}, timedelta(hours=1)


@pytest.fixture
def fake(clock, world, monkeypatch):
    with closing(FakeValidio()) as fake:
        secrets = {"HOOK": SECRET, "KEY": fake.access_key, "SECRET_KEY": fake.secret_access_key}
        for name, value in secrets.items():
            monkeypatch.setenv(name, value)
        key = {"url": fake.address, "access_key": "${KEY}", "secret_access_key": "${SECRET_KEY}"}
        fake.settings = {"name": "validio", "kind": "validio", "webhook_secret": "${HOOK}"} | key
        world.apply(connections=[fake.settings])
        yield fake


def sync(world):
    health = connection_checks.sync(COMMAND, Connection.objects.get(name="validio"))
    world.work()
    return health


def healthy_validator(fake, name="Row count", threshold="Dynamic"):
    validator = fake.add("shop.orders", name, threshold)
    for hours in range(6, 0, -1):
        validator.measure(SEPA, 100, timezone.now() - hours * HOUR)
    return validator


def post_webhook(**more):
    body, headers = validio(**more)
    return Client().post("/integrations/alerts/validio/", body, "application/json", headers=headers)


@pytest.mark.parametrize("threshold", ["Dynamic", "Fixed", "Difference"])
@pytest.mark.thorough
def test_an_alert_gets_its_history_and_a_healthy_window_after_the_fix_proves_it(
    fake, world, clock, assistant, threshold
):
    validator = healthy_validator(fake, threshold=threshold)
    sync(world)
    failure = validator.measure(SEPA, 0, timezone.now() + timedelta(microseconds=5))
    clock.shift(timedelta(seconds=30))
    post_webhook(window_end=datetime.fromisoformat(failure["endTime"]))
    assert "validio" in [health.connection.name for health in connection_checks.due()]
    assert "0 missed alerts" in sync(world).sync_report
    incident, alert = Incident.objects.get(), Alert.objects.get()
    page = world.browser("owner").get(incident.get_absolute_url())
    [chart] = page.context["charts"]
    assert (len(chart.line.split()), bool(chart.band), chart.outside.count("M")) == (7, True, 1)
    assert "sends no recovery" not in page.text
    points = assistant.monitor_metrics(metric=alert.name)["points"]["items"]
    [listed] = assistant.http.get(f"/api/v1/incidents/{incident.pk}/alerts").json()
    for history in (points, listed["history"]):
        assert [(each["value"], each["low"]) for each in history[:2]] == [(0, 80), (100, 80)]

    proposal = world.started(incident=incident, checks=[])
    failure["status"] = "RESOLVED"
    validator.measure(SEPA, 100, timezone.now() + 5 * HOUR)  # It has not ended.
    sync(world)
    assert Alert.objects.get().is_firing
    clock.shift(HOUR)
    validator.measure(SEPA, 101, timezone.now() - timedelta(minutes=1))
    sync(world)
    world.report(proposal)
    sync(world)
    assert phases() == ["verifying"]
    assert "The last came before the last step ended" in proof_advice(Incident.objects.get())
    clock.shift(HOUR)
    validator.measure(SEPA, 99, timezone.now())
    sync(world)
    assert phases() == ["verified"]
    assert all(call.data["query"].lstrip().startswith("query") for call in fake.calls)


def test_a_missed_webhook_is_caught_up_once_even_after_an_outage(fake, world, clock):
    validator, now = healthy_validator(fake), timezone.now()
    for n in range(60):
        validator.measure({"method": f"m{n}"}, 100, now - HOUR)
    over = now - 30 * HOUR  # Before Spellbook first read.
    validator.measure({"method": "m1"}, 0, over, createdAt=over.isoformat())
    assert "0 missed alerts" in sync(world).sync_report
    clock.shift(HOUR)
    validator.measure({"method": "m2"}, 0, now, backfillMode=True)
    validator.measure({"method": "m3"}, 0, now, status="NOT_AN_ANOMALY")
    validator.measure({"method": "m59"}, 3, now)
    fake.outage = fake.error("RATE_LIMITED")
    clock.shift(HOUR)
    assert "limiting the rate" in sync(world).sync_report
    fake.outage, gone = None, healthy_validator(fake, "Freshness")
    gone.measure(SEPA, 0, timezone.now())
    fake.broken.add(gone.id)
    clock.shift(HOUR)
    health = sync(world)
    assert (health.sync_outcome, "1 missed alert" in health.sync_report) == ("partial", True)
    assert (Alert.objects.get().label, phases()) == ("Row count (method=m59)", ["needs_fix"])
    late = post_webhook(segment={"method": "m59"}, value=3, window_end=now)
    assert late.json()["new"] == 0
    fake.broken.clear()
    clock.shift(HOUR)
    assert (sync(world).sync_outcome, Alert.objects.count()) == ("passed", 2)


@pytest.mark.parametrize("source", ["shop.orders", "no asset"])
def test_more_alerts_than_one_sync_reads_are_followed_in_turns(
    fake, world, clock, monkeypatch, source
):
    monkeypatch.setattr("integrations.alerts.validio_sync.ALERTS_PER_TURN", 2)
    validator, segments = fake.add(source, "Row count", "Fixed"), [{"n": f"{n}"} for n in range(5)]
    for segment in segments:
        validator.measure(segment, 0, timezone.now())
    assert "The next syncs will read 3 more alerts." in sync(world).sync_report
    clock.shift(HOUR)
    last = Alert.objects.order_by("followed_at", "pk").last()  # It has not had a turn.
    validator.measure({"n": last.segment[-1]}, 100, timezone.now())
    for _ in range(2):
        clock.shift(timedelta(minutes=5))
        sync(world)
    assert not Alert.objects.filter(followed_at=None).exists()
    assert list(Alert.objects.filter(status="recovered")) == [last]


def test_rule_9_an_edited_validator_proves_nothing(fake, world, clock):
    validator = healthy_validator(fake, threshold="Fixed")
    validator.measure(SEPA, 0, timezone.now())
    sync(world)
    clock.shift(HOUR)
    validator.updatedAt = timezone.now().isoformat()
    for _ in range(2):
        clock.shift(HOUR)
        validator.measure(SEPA, 0, timezone.now(), low=0)
        sync(world)
        assert (Alert.objects.get().status, phases()) == ("silent", ["needs_fix"])


@pytest.mark.parametrize(
    ("later", "state"),
    [
        ([], None),
        ([(45, 80, 120)], "firing"),
        ([(100, 80, 120)], "recovered"),
        ([(65, 60, 90)], "recovered"),  # As at night, before the fault.
        ([(45, 50, 120), (42, 30, 60)], None),  # The threshold has learned the fault.
        ([(42, 30, 60), (25, 30, 60), (41, 20, 60)], None),  # It then failed once more.
        ([(42, 30, 60), (25, 30, 60), (100, 20, 120)], "recovered"),
        ([(100, 80, 120), (200, 80, 120), (190, 150, 250)], None),  # A second fault, learned too.
        ([(100, 80, 120), (200, 80, 120), (100, 80, 150)], "recovered"),
        ([(100, 0, 999, True)], None),
    ],
)
def test_rule_9_a_threshold_that_adapts_or_still_learns_proves_nothing(later, state):
    start, rows = datetime(2027, 3, 1, tzinfo=UTC), [(70, 60, 90), (100, 80, 120), (40, 80, 120)]
    windows = [
        Window.model_validate(
            {"endTime": start + n * HOUR, "value": value, "isIncident": not low <= value <= high}
            | {"lowerBound": low, "upperBound": high, "isBurnIn": bool(learning)}
        )
        for n, (value, low, high, *learning) in enumerate([*rows, *later])
    ]
    assert latest_state(windows, failed_at=start + 2 * HOUR, edited_at=start) == state


def test_the_connection_says_what_is_wrong_and_repeats_no_message(fake, world, monkeypatch):
    connection = Connection.objects.get(name="validio")
    healthy_validator(fake)
    assert connection_checks.test(connection).test_report == "lists 1 validator."
    monkeypatch.setenv("KEY", "AK_wrong")
    assert connection_checks.test(connection).test_report.startswith("Validio refused the key.")
    fake.outage = fake.error("GRAPHQL_VALIDATION_FAILED")
    health = sync(world)
    assert (health.sync_outcome, "example.com" in health.sync_report) == ("failed", False)
    with pytest.raises(Invalid, match="needs url, access_key and secret_access_key"):
        world.apply(connections=[fake.settings | {"access_key": None}])
    world.apply(connections=[{"name": "validio", "kind": "validio", "webhook_secret": "${HOOK}"}])
    with pytest.raises(Invalid, match="nothing to sync"):
        sync(world)
