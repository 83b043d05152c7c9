import hashlib
import hmac
import json
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from accounts.settings_edits import Edit, save_edits
from approvals.cases.endings import close_unverified
from catalog.selectors import asset_by_name
from checks.models import CheckRun
from checks.mutes import mute
from checks.selectors import broken_checks, check_by_name
from core.errors import Invalid
from demo.fakes.validio import validator_incident
from incidents.models import Incident
from integrations.alerts.retention import forget_old_alerts
from integrations.alerts.senders import SENDERS
from integrations.models import Alert, AlertRule
from receipts import log
from tests.world import together

SECRET = "a-long-shared-secret"
BEARER = {"Authorization": f"Bearer {SECRET}"}
KINDS = ["validio", "alertmanager", "grafana", "dbt_cloud_webhook"]


@pytest.fixture
def send(clock, world, monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    world.apply(connections=[{"name": k, "kind": k, "webhook_secret": "${HOOK}"} for k in KINDS])

    def send(kind, body, headers=BEARER):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        client = Client(enforce_csrf_checks=True)
        return client.post(
            f"/integrations/alerts/{kind}/", body, "application/json", headers=headers
        )

    return send


def signature(body):
    return hmac.new(SECRET.encode(), json.dumps(body).encode(), hashlib.sha256).hexdigest()


def batch(began, ended=None, annotations=None, **labels):
    alert = {
        "status": "resolved" if ended else "firing",
        "labels": {"alertname": "OrdersLate", "asset": "shop.orders"} | labels,
        "annotations": annotations or {"description": "The row of first@example.com"},
        "startsAt": began.isoformat(),
        "endsAt": ended.isoformat() if ended else "0001-01-01T00:00:00Z",
        "generatorURL": "javascript:alert(1)",
    }
    return {"version": "4", "alerts": [alert]}


def heartbeat(send, began=None, ended=None):
    """An alert that only shows that Prometheus is measuring."""
    send("alertmanager", batch(began or timezone.now(), ended, alertname="Watchdog", asset=""))


def validio(source="shop.orders", **more):
    found = {"validator": "Row count", "segment": {"method": "SEPA", "country": "DE"}, "value": 0}
    found |= {"lower_bound": 80, "window_end": timezone.now()}
    return validator_incident(SECRET, source=source, **found | more)


def signals(incident):
    return [told.event for told in log.history(incident.log_subject).signals()]


def phases():
    return [incident.phase for incident in Incident.objects.order_by("pk")]


def test_a_webhook_without_its_secret_or_its_shape_is_refused_and_changes_nothing(
    send, world, monkeypatch
):
    now = timezone.now()
    body = batch(now)
    for kind, headers in [
        ("alertmanager", {}),
        ("alertmanager", {"Authorization": "Bearer wrong-é"}),
        ("alertmanager", {"Authorization": "Basic !"}),
        ("grafana", {"X-Grafana-Alerting-Signature": signature({})}),
        ("dbt_cloud_webhook", BEARER),
        ("warehouse", BEARER),
    ]:
        assert send(kind, body, headers).status_code == 401, (kind, headers)
    many = {"alerts": [batch(now, shard=str(n))["alerts"][0] for n in range(501)]}
    for sent, status, told in [
        (b"{", 422, "not JSON"),
        ({"alerts": [*body["alerts"], {}]}, 422, "alerts[1].status: is required"),
        (batch(now + timedelta(days=2)), 422, "clock"),
        (many, 413, "at most 500"),
        (b" " * (2 * 2**20 + 1), 413, "larger than 2 MB"),
    ]:
        reply = send("alertmanager", sent)
        assert (reply.status_code, told in reply.text) == (status, True), reply.text
    page = world.browser("admin").get("/connections/").text
    assert "Send at most 500 alerts at once" in page
    assert (page.count("Webhook refused"), page.count("Nothing heard yet")) == (3, 1)
    monkeypatch.delenv("HOOK")
    assert send("alertmanager", body).status_code == 503
    assert not Alert.objects.exists()


def test_an_alert_counts_once_whatever_is_retried_or_reordered(send, wait, world):
    first = timezone.now()
    together(*[lambda: send("alertmanager", batch(first, region="eu", severity="critical"))] * 3)
    incident = Incident.objects.get()
    assert incident.title == "“OrdersLate (region=eu)” is failing on shop.orders"
    assert (incident.severity, CheckRun.objects.count()) == ("critical", 1)
    wait(minutes=5)
    ended = timezone.now()
    recovery = batch(first, ended, region="eu", severity="critical")
    send("alertmanager", batch(first, ended, region="us", severity="critical"))
    wait(minutes=1)
    assert phases() == ["needs_fix"]
    send("alertmanager", recovery)
    heartbeat(send)
    wait(minutes=1)
    for region in ("eu", "us"):  # One is a late retry, and the other was overtaken.
        send("alertmanager", batch(first, region=region, severity="critical"))
    assert phases() == ["recovered"]
    send("alertmanager", batch(timezone.now(), region="eu", severity="critical"))
    send("alertmanager", recovery)
    wait(minutes=1)
    assert phases() == ["recovered", "needs_fix"]
    assert "first@example.com" not in str([*Alert.objects.values(), *CheckRun.objects.values()])
    assert {alert.link for alert in Alert.objects.all()} == {""}


def test_rule_9_a_recovery_verifies_only_if_it_came_after_the_last_step(send, wait, world):
    began = timezone.now()
    send("grafana", batch(began))
    incident = Incident.objects.get()
    proposal = world.started(incident=incident, checks=["has-rows"])
    wait(minutes=5)
    early = batch(began, timezone.now())
    wait(minutes=5)
    world.report(proposal)
    wait(minutes=1)
    send("grafana", early)
    wait(minutes=1)
    owner = world.browser("owner")
    assert phases() == ["verifying"]
    assert "before the last step ended" in owner.get(incident.get_absolute_url()).text
    assert "Proof came early" in owner.get("/").text
    send("grafana", batch(began, timezone.now()))
    world.work()
    assert world.receipt(incident).payload.outcome == "verified"


def test_rule_9_alertmanagers_resolved_counts_once_its_prometheus_is_still_heard(send, wait):
    began = timezone.now()
    heartbeat(send, began)
    send("alertmanager", batch(began))
    wait(minutes=30)
    send("alertmanager", batch(began, timezone.now()))
    wait(minutes=2)
    heartbeat(send, began)  # A stopped Prometheus's heartbeat may not have expired yet.
    heartbeat(lambda _, body: send("grafana", body))
    wait(minutes=15)
    elsewhere = batch(timezone.now(), alertname="Other", asset="")
    elsewhere["alerts"][0]["generatorURL"] = "http://other:9090/graph?g0.expr=up"
    send("alertmanager", elsewhere)
    wait(minutes=1)
    assert phases() == ["needs_fix"]
    heartbeat(send, began)
    wait(minutes=1)
    assert phases() == ["recovered"]


def test_rule_9_a_prometheus_outage_and_restart_verify_nothing(send, wait, world):
    began = timezone.now()
    heartbeat(send, began)
    send("alertmanager", batch(began))
    proposal = world.started(incident=Incident.objects.get(), checks=[])
    wait(minutes=1)
    world.report(proposal)
    wait(minutes=30)
    send("alertmanager", batch(began, timezone.now()))
    heartbeat(send, began, timezone.now())
    wait(hours=1)
    heartbeat(send, began)  # A late retry.
    heartbeat(send, restarted := timezone.now())
    wait(minutes=5)
    heartbeat(send, restarted)
    wait(minutes=1)
    assert phases() == ["verifying"]
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    assert "A sign that Prometheus was still measuring" in page
    send("alertmanager", batch(timezone.now()))
    wait(minutes=1)
    assert phases() == ["verification_failed"]


def test_a_grafana_alert_that_ends_without_data_has_not_recovered_and_is_kept_while_awaited(
    send, wait, world, clock
):
    began = timezone.now()
    send("grafana", batch(began), {"X-Grafana-Alerting-Signature": signature(batch(began))})
    wait(minutes=5)
    send("grafana", batch(began, timezone.now(), {"grafana_state_reason": "MissingSeries"}))
    wait(minutes=5)
    assert (phases(), CheckRun.objects.latest("pk").status) == (["needs_fix"], "no_data")

    def kept():
        forget_old_alerts(timedelta(days=90))
        return set(Alert.objects.values_list("names_asset", flat=True)), broken_checks().count()

    for asset in ("quiet", "reminded"):
        send("grafana", batch(began, asset=asset))
    clock.shift(timedelta(days=91))
    send("grafana", batch(began, asset="reminded"))
    assert kept() == ({"shop.orders", "reminded"}, 1)
    close_unverified(world.actor("owner"), Incident.objects.get(), "The series is gone.")
    assert kept() == ({"reminded"}, 0)


def test_a_dbt_cloud_failure_counts_once_and_the_next_good_run_recovers_it(send, wait, world):
    world.apply(
        alerts=[{"name": "n", "connection": KINDS[3], "when": {"rule": 7}, "asset": "revenue"}]
    )

    def run(event, status, began):
        data = {"jobId": "7", "jobName": "Nightly", "runStatus": status, "runStartedAt": began}
        body = {"eventType": f"job.run.{event}", "timestamp": "2027-03-01T05:30:00.419714619Z"}
        body["data"] = data
        return send(KINDS[3], body, {"Authorization": signature(body)}).json()["new"]

    at = "2027-03-01T05:{}:00Z".format
    assert [run("errored", "Errored", at(10)), run("completed", "Errored", at(10))] == [1, 0]
    assert [run("completed", "Success", at("05")), run("started", "Running", at(20))] == [0, 0]
    assert run("completed", "Cancelled", at(20)) == 0
    assert signals(Incident.objects.get())[0].symptom.shape == "build_error"
    run("completed", "Success", at(25))
    world.work()
    assert phases() == ["recovered"]


def test_rule_9_a_mapped_alert_is_proved_by_its_check(send, wait, world):
    when = {"title": "Row count", "country": "DE"}
    mapped = {"name": "rows", "connection": "validio", "when": when, "check": "id-unique"}
    world.apply(alerts=[{"name": "all", "connection": "validio", "ignore": True}, mapped])
    send("validio", *validio(segment={"country": "FR"}))
    assert not phases()
    sent, late = validio(), validio(window_end=timezone.now() + timedelta(minutes=1))
    assert [send("validio", *sent).json()["new"] for _ in range(2)] == [1, 0]
    (signal,) = signals(incident := Incident.objects.get())
    assert (signal.definition.name, signal.symptom.shape, signal.symptom.detail) == (
        "id-unique",
        "missing_segment",
        "country=DE, method=SEPA is at zero.",
    )
    wait(minutes=5)
    proposal = world.started(incident=incident)
    world.warehouse.remove_duplicate()
    world.report(proposal)
    wait(minutes=5)
    send("validio", *late)
    assert phases() == ["verified"]


def test_rule_9_a_mapped_check_that_never_failed_itself_proves_no_fix(send, wait, world):
    world.apply(alerts=[{"name": "n", "connection": "alertmanager", "check": "has-rows"}])
    send("alertmanager", batch(timezone.now()))
    wait(minutes=1)
    world.report(world.started(incident=Incident.objects.get(), checks=[]))
    wait(minutes=1)
    assert phases() == ["verification_failed"]


def test_a_mapped_alert_is_not_hidden_by_a_pass_and_its_recovery_is_no_pass(send, wait, world):
    world.apply(alerts=[{"name": "n", "connection": "alertmanager", "check": "has-rows"}])
    began = timezone.now()
    wait(minutes=1)
    world.run_check("has-rows")
    wait(minutes=1)
    send("alertmanager", batch(began))
    world.warehouse.run("DELETE FROM shop.orders")
    send("alertmanager", batch(began, timezone.now()))
    wait(minutes=1)
    assert phases() == ["needs_fix"]
    assert CheckRun.objects.latest("pk").summary.startswith("The table has 0 rows")


def test_an_ignored_alert_still_recovers_and_a_reminder_counts_only_if_nobody_was_told(
    send, wait, world, clock
):
    def remind():
        clock.shift(timedelta(hours=4))
        send("alertmanager", batch(began))
        return phases()

    began = timezone.now()
    send("alertmanager", batch(began))
    world.apply(alerts=[{"name": "n", "connection": "alertmanager", "ignore": True}])
    wait(minutes=1)
    send("alertmanager", batch(began, timezone.now()))
    wait(minutes=1)
    heartbeat(send)
    world.work()
    assert phases() == remind() == remind() == ["recovered"]
    alert = Alert.objects.get(title="OrdersLate")
    assert alert.is_firing  # It only seemed to end.

    admin = world.actor("admin")
    save_edits(admin, [Edit("alerts", "n", None)])
    mute(admin, [check_by_name(alert.name)], timezone.now() + timedelta(hours=9))
    assert remind() == remind() == ["recovered"]
    assert remind() == ["recovered", "needs_fix"]
    close_unverified(world.actor("owner"), Incident.objects.latest("pk"), "Known.")
    assert remind() == ["recovered", "unverified"]


def test_an_alert_that_matches_no_asset_is_kept_shown_and_opens_its_incident_once_assigned(
    send, world
):
    reply = send("validio", *validio("shop.order", validator="<b>Rows</b>\x00\ud800"))
    assert reply.json() == {"new": 1, "incidents": [], "unmatched": ["<b>Rows</b>??"]}
    send("alertmanager", batch(timezone.now(), asset="clicks"))
    admin, owner = world.browser("admin"), world.browser("owner")
    assert "2 alerts from other tools matched no asset" in admin.get("/").text
    assert "2 alerts</a>" in owner.get("/incidents/").text
    page = owner.get("/alerts/").text
    assert "Did you mean “shop.orders”?" in page
    assert "&lt;b&gt;Rows" in page
    alert = Alert.objects.get(connection__name="validio")
    form = {"action": "assign", "alert": alert.pk, "when": alert.labels[0], "asset": "revenue"}
    assert owner.post("/alerts/", form).status_code == 403
    assert admin.post("/alerts/", form | {"asset": "revenu"}).status_code == 422
    admin.post("/alerts/", form)
    assert Incident.objects.get().asset.name == "revenue"
    assert "sends no recovery" in signals(Incident.objects.get())[0].measurement.summary
    world.apply(assets=[{"name": "clicks"}])
    world.work()
    assert asset_by_name("clicks").cases.count() == 1
    assert "matched no asset" not in admin.get("/").text


def test_an_alert_comes_back_after_being_dismissed_or_once_it_is_no_longer_ignored(
    send, wait, world
):
    send("validio", *validio("nowhere"))
    admin = world.browser("admin")
    admin.post("/alerts/", {"action": "dismiss", "alert": Alert.objects.get().pk})
    assert "matched no asset" not in admin.get("/").text
    wait(hours=1)
    send("validio", *validio("nowhere"))
    assert "matched no asset" in admin.get("/").text
    form = {"action": "ignore", "alert": Alert.objects.get().pk}
    assert "Tick at least one" in admin.post("/alerts/", form).text
    assert "ignores them" in admin.post("/alerts/", form | {"when": "country=DE"}, follow=True).text
    assert not send("validio", *validio("elsewhere")).json()["unmatched"]
    admin.post("/alerts/", {"action": "remove_rule", "rule": AlertRule.objects.get().name})
    assert send("validio", *validio("anywhere")).json()["unmatched"]
    with pytest.raises(Invalid, match="exactly one of asset, check and ignore"):
        world.apply(alerts=[{"name": "n", "connection": "validio"}])


def test_validio_bodies_of_older_versions_and_other_types_are_read():
    incident = {"segment": {"segmentFields": [{"field": "vip", "value": True}]}}
    incident["endTime"] = "3/30/2023, 09:22:21"
    read = SENDERS["validio"].read
    (notice,) = read({"validatorId": "MTR_1", "sourceId": "SRC_1", "incidents": [incident]})
    assert (notice.asset, notice.segment, notice.at.day) == ("SRC_1", {"vip": "true"}, 30)
    assert read({"type": "SchemaChange", "title": "The schema changed"}) == []


def test_an_alert_links_to_the_incident_that_it_raised(send, world):
    send("alertmanager", batch(timezone.now()))
    world.work()
    incident = Incident.objects.get()
    page = world.browser("oncall").get("/alerts/").text
    assert f'<a href="{incident.get_absolute_url()}">{incident}</a>' in page
