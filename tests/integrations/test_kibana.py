"""Kibana is the one monitor that Spellbook also calls: about its rules, and on its cases."""

from contextlib import closing

import pytest

from approvals.cases.endings import close_unverified
from connectors.apps.kibana import Kibana, KibanaConnection
from connectors.errors import ConnectorError
from connectors.transport import http
from demo.fakes.kibana import ACTION_BODY, Case, FakeKibana
from demo.fakes.server import Reply
from incidents.models import Incident
from integrations.models import Delivery
from receipts import log
from tests.conftest import ROOT
from tests.imports.samples import ORDERS, TOTALS
from tests.incidents.test_from_dbt import TEST, build
from tests.integrations.test_alerts import phases, signals
from tests.services import posting_to


@pytest.fixture
def kibana(monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0)
    with closing(FakeKibana(space="shop")) as kibana:
        kibana.post = posting_to("/integrations/alerts/kibana/")
        kibana.config = {"name": "kibana", "kind": "kibana", "url": kibana.address, "space": "shop"}
        for secret in ("api_key", "webhook_secret"):
            monkeypatch.setenv(f"KIBANA_{secret}", getattr(kibana, secret))
            kibana.config[secret] = f"${{KIBANA_{secret}}}"
        yield kibana


@pytest.mark.parametrize("first", ["kibana", "dbt"])
@pytest.mark.thorough
def test_a_kibana_alert_and_a_failed_dbt_test_upstream_are_one_incident_and_its_case_hears_once(
    wait, world, kibana, first
):
    passing = {ORDERS: "success", TEST: "pass", TOTALS: "success"}
    build(world, passing)
    assets = [{"name": "rag", "reads": ["mart.totals"]}, {"name": "assistant", "reads": ["rag"]}]
    world.apply(connections=[kibana.config], assets=assets)
    alarms = [
        lambda: kibana.fire('Fallback "answers"', "assistant"),
        lambda: build(world, passing | {TEST: "fail", TOTALS: "skipped"}),
    ]
    for alarm in alarms if first == "kibana" else reversed(alarms):
        wait(minutes=10)
        alarm()
    incident = Incident.objects.get()
    assert incident.asset.name == "mart.orders"
    assert {signal.symptom.asset for signal in signals(incident)} == {"assistant", "mart.orders"}
    wait(minutes=10)
    build(world, passing)
    assert phases() == ["needs_fix"]
    kibana.loses_next_reply = True
    kibana.recover('Fallback "answers"')
    wait(minutes=1)
    (case,) = kibana.cases.values()
    (comment,) = case.comments
    receipt = log.latest_receipt(incident.log_subject)
    assert f"{receipt.get_absolute_url()})" in comment
    assert receipt.checkpoint.note in comment
    assert list(Delivery.objects.values_list("status", "failures")) == [("sent", 1)]


@pytest.mark.thorough
def test_only_the_cases_of_an_incidents_own_alerts_get_its_receipt(wait, world, kibana):
    rule = {"name": "n", "connection": "kibana", "check": "id-unique"}
    world.apply(connections=[kibana.config], alerts=[rule])
    for alarm in (lambda: kibana.fire("Doubles"), lambda: world.run_check("id-unique")):
        alarm()
        wait(minutes=1)
        close_unverified(world.actor("owner"), Incident.objects.latest("pk"), "Known.")
        wait(minutes=1)
    (case,) = kibana.cases.values()
    assert len(phases()) == 2
    assert ["closed without proof" in comment for comment in case.comments] == [True]


def test_rule_9_an_early_recovery_counts_once_kibana_has_run_its_rule_again(wait, world, kibana):
    world.apply(connections=[kibana.config])
    kibana.fire("Doubles", "shop.orders")
    proposal = world.started(incident=Incident.objects.get(), checks=["has-rows"])
    kibana.recover("Doubles")
    kibana.rules["Doubles"].is_enabled = False
    wait(minutes=5)
    world.report(proposal)
    wait(minutes=1)
    assert phases() == ["verifying"]
    kibana.rules["Doubles"].is_enabled = True
    wait(minutes=1)
    assert phases() == ["verified"]


def test_an_earlier_comment_is_found_on_any_page(kibana):
    kibana.cases["c"] = Case("Old", [], comments=[*["Hello"] * 150, "The link"])
    with Kibana(KibanaConnection(**kibana.config)) as client:
        client.comment_once("c", "The link", marker="link")
        assert client.cases_with("no/such") == []
    assert len(kibana.cases["c"].comments) == 151


@pytest.mark.parametrize(
    ("outage", "told"),
    [(Reply({}, 403), "privileges on Cases"), (Reply({}, 429), "rate"), (Reply([]), "not Kibana")],
)
def test_kibanas_connection_test_names_the_remedy(kibana, outage, told):
    assert KibanaConnection(**kibana.config).test() == "accepts its api_key."
    kibana.outage = outage
    with pytest.raises(ConnectorError, match=told):
        KibanaConnection(**kibana.config).test()


def test_the_docs_give_the_kibana_body_that_is_tested():
    assert ACTION_BODY in (ROOT / "docs/integrations/alerts.md").read_text()
