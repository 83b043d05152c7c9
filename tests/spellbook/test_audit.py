"""What an auditor is given: the changes, the log and the overview."""

import csv
import io
import re
from argparse import Namespace
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from accounts.models import Person
from approvals.cases.endings import close_unverified
from approvals.cases.planned_changes import EmergencyDraft, record_emergency
from approvals.cases.records import comment
from core.errors import Invalid
from core.spreadsheets import csv_row
from incidents.response_times import Times, response_times_by_domain
from receipts import audit_table, search
from receipts.proof import log_file
from receipts.signing_keys import public_keys
from spellbook.cli.audit import export
from tests.shop import SQL_CLASS, sql
from tests.world import manual


def downloaded(reply):
    return b"".join(reply.streaming_content).decode("utf-8-sig")


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \r\n=1", "\uff1d1"])
def test_a_cell_that_a_spreadsheet_would_run_is_made_text(cell):
    plain = 'a,"b";=c\n=d'
    assert list(csv.reader(io.StringIO(csv_row([cell, plain]), newline=""))) == [
        [f"'{cell}", plain]
    ]


def test_the_table_has_each_change_with_its_people_times_and_exceptions(
    clock, world, monkeypatch, capsysbinary
):
    monkeypatch.setattr(audit_table, "BATCH", 2)
    proposal = world.propose(manual(asset="loader", title="=Reload “all”"), by="analyst")
    clock.shift(timedelta(minutes=5))
    world.approve(proposal, "owner")
    clock.shift(timedelta(minutes=5))
    world.approve(proposal, "governance")
    world.work()
    close_unverified(world.actor("oncall"), proposal.case, "Gave up.")
    clock.shift(timedelta(days=1))
    world.fixed()
    close_unverified(world.actor("lead"), world.open(), "A false alarm.")
    world.work()

    auditor = world.browser("auditor")
    text = downloaded(auditor.get("/audit/changes.csv"))
    first, fixed, bare = csv.DictReader(io.StringIO(text))
    assert (
        first.items()
        >= {
            "step": "'=Reload “all”",
            "authors": "Analyst (analyst@example.com)",
            "approvers": "Owner (owner@example.com); Governance (governance@example.com)",
            "proposed_at": "2027-03-01T05:30:00Z",
            "approved_at": "2027-03-01T05:35:00Z; 2027-03-01T05:40:00Z",
            "started_at": "2027-03-01T05:40:00Z",
            "exceptions": "unverified",
            "reason": "Gave up.",
        }.items()
    )
    assert (fixed["authors"], fixed["outcome"], fixed["exceptions"]) == (
        "bot (agent)",
        "verified",
        "",
    )
    assert (bare["step"], bare["ended_by"]) == ("", "Lead (lead@example.com)")
    assert auditor.get(fixed["receipt"]).status_code == 200

    export(Namespace(csv=True, archive=False, since="", until=""))
    assert capsysbinary.readouterr().out.decode() == text
    for query, count in (("", 3), ("since=2027-03-02", 2), ("until=2027-03-01", 1)):
        assert len(downloaded(auditor.get(f"/audit/changes.csv?{query}")).splitlines()) == count + 1
        assert auditor.get(f"/audit/changes/?{query}").text.count('class="row-link"') == count
    assert "is not a day" in auditor.get("/audit/changes/?since=March").text
    assert auditor.get("/audit/changes.csv?since=2027-03-02&until=2027-03-01").status_code == 422


def test_the_log_is_searched_by_word_incident_event_and_day(clock, world):
    def found(**query):
        return re.findall(r"<summary>(.*?)<span", auditor.get("/audit/log/", query).text)

    incident, auditor = world.open(), world.browser("auditor")
    comment(world.actor("analyst"), incident, 'Café said "100%" <b>')
    clock.shift(timedelta(days=1))
    world.apply(domains=[{"name": "shop", "autonomy": "L1"}])
    world.work()
    assert found(q='Café "100%"') == ["Analyst commented"]
    assert found(q="1_0%") == []
    assert found(q=f"inc-{incident.pk} ANALYST", event="incident.comment") == ["Analyst commented"]
    assert found(since="2027-03-02", event="setting.changed") == [
        "The command line changed autonomy of the domain shop"
    ]
    assert "&lt;b&gt;" in auditor.get("/audit/log/", {"q": "Café"}).text

    lines = downloaded(auditor.get("/audit/log.jsonl")).splitlines()
    assert log_file.verify(iter(lines), public_keys()).incidents == 1
    for path in ("/audit/log/", "/audit/log.jsonl"):
        assert world.browser("owner").get(path).status_code == 403


def test_a_search_that_would_take_long_is_cut_short(transactional_db, monkeypatch):
    monkeypatch.setattr(search, "STATEMENT_TIMEOUT", "20ms")
    with pytest.raises(Invalid, match="Narrow it"), search.search_timeout():
        connection.cursor().execute("SELECT pg_sleep(20)")


def test_the_overview_times_each_stage_once_it_is_over(clock, world):
    def minutes_later(minutes):
        clock.shift(timedelta(minutes=minutes))

    since, incident = timezone.now(), world.open()
    minutes_later(7)
    proposal = world.propose(incident=incident)
    minutes_later(11)
    world.approve(proposal, "owner")
    world.work()
    minutes_later(60)
    world.warehouse.remove_duplicate()
    world.report(proposal)
    minutes_later(3)
    world.work()
    world.apply(assets=[{"name": "stray"}])
    close_unverified(world.actor("oncall"), world.open("stray"), "Nothing.")

    stray, shop = response_times_by_domain(since)
    medians = {stage: times.median.seconds / 60 for stage, times in shop.times.items()}
    assert medians == {"diagnose": 7, "approve": 11, "verify": 3}
    assert (stray.domain, stray.unverified, set(stray.times.values())) == ("default", 1, {None})
    assert "<b>11m</b>" in world.browser("owner").get("/audit/?days=7").text
    clock.shift(timedelta(days=8))
    assert "No incidents in this period" in world.browser("owner").get("/audit/?days=7").text


def test_the_slow_time_is_the_one_that_nine_in_ten_kept_to(clock, world):
    since = timezone.now()
    for incident in [world.open() for _ in range(10)]:
        clock.shift(timedelta(minutes=1))
        world.propose(incident=incident)
    (shop,) = response_times_by_domain(since)
    assert shop.times["diagnose"] == Times(timedelta(minutes=5.5), timedelta(minutes=9), 10)


def test_unasked_steps_and_emergencies_are_exceptions_and_no_incidents(world, shop):
    since = timezone.now()
    shop.set_level(3)
    shop.open_class(SQL_CLASS)
    given = EmergencyDraft(title="By hand", asset="shop.prices", done="Filled.", reason="Payroll.")
    world.approve(record_emergency(world.actor("owner"), given), "lead")
    shop.propose(sql())
    shop.work()
    world.open(title='"kind":"emergency"')
    auditor = world.browser("auditor")
    rows = csv.DictReader(io.StringIO(downloaded(auditor.get("/audit/changes.csv"))))
    assert [(r["incident"][:3], r["exceptions"], r["approvers"], r["status"]) for r in rows] == [
        ("EMG", "emergency", "Lead (lead@example.com)", "done by hand"),
        ("INC", "unasked", "", "done"),
    ]
    assert "Reviewed afterwards by Lead" in auditor.get("/audit/changes/").text
    assert [pace.incidents for pace in response_times_by_domain(since)] == [2]


def test_a_person_with_no_name_is_listed_by_their_address_once(world):
    Person.objects.filter(email="lead@example.com").update(name="lead@example.com")
    close_unverified(world.actor("lead"), world.open(), "A false alarm.")
    world.work()
    text = downloaded(world.browser("auditor").get("/audit/changes.csv"))
    assert [row["ended_by"] for row in csv.DictReader(io.StringIO(text))] == ["lead@example.com"]
