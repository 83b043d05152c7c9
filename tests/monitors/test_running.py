"""Monitors in the product: their schedule, their cost, incidents, and rules 9 and 13."""

import json
import threading
from argparse import Namespace
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from catalog.models import Asset, ColumnEdge, Connection, Definition
from checks.kinds.monitor import Tuning
from checks.models import CheckRun, MonitorHistory
from checks.monitors import reading, scanning
from checks.monitors.actions import accept, forget_unused_histories, tune
from checks.monitors.budgets import add_usage
from checks.monitors.privacy import privacy_of
from checks.monitors.runs import judge_copy
from checks.monitors.selectors import monitor_of, profile_of, table_statuses
from checks.selectors import freeze
from checks.tables import opened
from connectors.dbt.monitor_labels import monitor_labels
from connectors.warehouses import postgres
from connectors.warehouses.postgres import PostgresReader
from core.sweeps import UrgentWork
from core.worker_jobs import queued_jobs
from incidents.models import Incident
from spellbook.cli.scan import scan
from tests.world import manual

BREAK = "UPDATE shop.sales SET amount = amount * 2"
MEND = "UPDATE shop.sales SET amount = amount / 2"


def status(estate, name="shop.sales"):
    asset = estate.asset(name)
    return table_statuses([asset])[asset.pk]


def command(capsys, *select):
    scan(Namespace(select=list(select), json=True))
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def queries(monkeypatch):
    """The rows that each query of shop.sales counted."""
    counts, fetch = [], PostgresReader.fetch

    def counting(self, query, *more):
        rows = fetch(self, query, *more)
        if '"shop"."sales"' in query:
            counts.append(sum(row[2] for row in rows))
        return rows

    monkeypatch.setattr(PostgresReader, "fetch", counting)
    return counts


def write(estate, sql=""):
    estate.run(f"{sql}; SELECT pg_stat_force_next_flush()")


def test_the_command_returns_once_the_incident_is_open(estate, capsys):
    assert command(capsys, "shop.sales")["incidents"] == []
    estate.run(BREAK)
    told = command(capsys, "shop.sales", "revenue")
    assert (told["tables"], told["skipped"]) == (1, 1)
    assert told["incidents"] == command(capsys)["incidents"] == [Incident.objects.get().pk]


@pytest.mark.parametrize("act", ["mend", "accept", "ignore"])
def test_rule_9_a_monitor_proves_a_fix_and_nothing_else(estate, world, act):
    estate.scan()
    estate.run(BREAK)
    estate.scan()
    world.work()
    incident, check = Incident.objects.get(), estate.check()
    proposal = world.started(manual(asset="shop.sales"), incident=incident, checks=[check.name])
    if act == "mend":
        estate.run(MEND)
    elif act == "accept":
        accept(check)
    else:
        tune(check, Tuning(ignore_columns=["Amount"]))
    assert estate.scan() == []
    forget_unused_histories()
    world.report(proposal)
    world.work()
    assert world.status(proposal) == ("verified" if act == "mend" else "verification_failed")


def test_the_workers_scan_upstream_first_and_ask_the_metadata_before_the_rows(
    estate, wait, queries
):
    estate.build("shop.all_sales", "SELECT count(*) AS n FROM shop.sales")
    estate.bind("shop.all_sales")
    estate.bind("shop.sales", writes=["shop.all_sales"])
    write(estate)
    wait(minutes=2)
    runs = CheckRun.objects.filter(name__startswith="monitor:").order_by("pk")
    assert [run.definition.asset for run in runs] == ["shop.sales", "shop.all_sales"]
    queries.clear()
    wait(hours=1)
    assert (runs.all().count(), queries, status(estate).state) == (4, [], "healthy")
    write(estate, BREAK)
    wait(hours=1)
    assert (len(queries), status(estate).state) == (1, "failing")


@pytest.mark.parametrize(
    ("job", "scans_meanwhile"),
    [("run_steps", False), ("run_urgent_checks", False), ("run_checks", True)],
)
def test_a_worker_scans_no_more_tables_while_it_does_approved_work(
    monkeypatch, job, scans_meanwhile
):
    urgent, has_scanned = UrgentWork(patience=600), threading.Event()
    monkeypatch.setattr("core.worker_jobs.APPROVED_WORK", urgent)
    monkeypatch.setattr(scanning, "APPROVED_WORK", urgent)
    monkeypatch.setattr(scanning, "scan_next", has_scanned.set)

    def work():
        threading.Thread(target=scanning.scan_due_tables, daemon=True).start()
        assert has_scanned.wait(30 if scans_meanwhile else 0.2) == scans_meanwhile

    replace(next(each for each in queued_jobs() if each.name == job), work=work).run()
    assert has_scanned.wait(30)


def test_a_large_table_is_read_by_its_new_rows_unless_its_past_has_changed(
    estate, monkeypatch, queries
):
    monkeypatch.setattr(reading, "MAX_ROWS_READ_EACH_TIME", 1000)
    write(estate)
    estate.scan()
    estate.next_day()
    write(estate)
    queries.clear()
    assert estate.scan() == []
    assert len(queries) == 1
    assert queries[0] < 1300
    write(estate, f"INSERT INTO shop.sales SELECT * FROM shop.sales WHERE {estate.on(40)}")
    assert estate.scan()[0].since == estate.day(40)


@pytest.mark.thorough
def test_with_no_metadata_old_days_are_read_in_turn(estate, monkeypatch):
    monkeypatch.setattr(reading, "MAX_ROWS_READ_EACH_TIME", 1000)
    estate.run(
        "ALTER TABLE shop.sales RENAME TO hidden; CREATE VIEW shop.sales AS TABLE shop.hidden"
    )
    estate.scan()
    estate.run(f"DELETE FROM shop.hidden WHERE {estate.on(30)}")
    assert next(filter(None, (estate.scan() for _ in range(11))))[0].since == estate.day(30)


def test_rule_12_a_table_that_is_skipped_never_looks_healthy(estate, wait):
    estate.bind("shop.unbuilt")
    estate.scan()
    assert "has no table" in status(estate, "shop.unbuilt").reason
    add_usage(Connection.objects.get(name="dwh"), 1800)
    wait(hours=1)
    assert (status(estate).state, Incident.objects.count()) == ("skipped", 0)
    assert "budget of 30m" in status(estate).reason
    wait(hours=18)
    assert status(estate).state == "healthy"


def test_the_workers_give_a_table_that_is_being_rebuilt_ten_minutes(estate, wait):
    estate.scan()
    estate.run("DROP TABLE shop.sales")
    wait(hours=1)
    assert (status(estate).state, Incident.objects.count()) == ("skipped", 0)
    wait(minutes=11)
    assert (status(estate).state, Incident.objects.count()) == ("failing", 1)


def test_a_scan_signs_in_once_and_a_table_that_is_too_slow_costs_only_itself(estate, monkeypatch):
    estate.configure(timeout="1s")
    estate.run("CREATE VIEW shop.slow AS SELECT 1 AS n FROM pg_sleep(5)")
    estate.build("shop.quick", "SELECT 1 AS n")
    estate.bind("shop.quick")
    estate.bind("shop.slow")
    estate.bind("shop.last", table="shop.quick")
    sessions, connect = [], postgres.connect
    monkeypatch.setattr(postgres, "connect", lambda *to: sessions.append(to) or connect(*to))
    assert estate.scan("shop.last") == []
    assert (len(sessions), len(estate.report.runs)) == (2, 3)
    assert "timeout of 1s" in status(estate, "shop.slow").reason
    assert monitor_of(estate.asset("shop.slow")).due_at == timezone.now() + timedelta(days=1)


def test_an_upgrade_starts_no_scans_even_when_the_settings_are_applied_again(estate):
    connection = Connection.objects.get(name="dwh")
    del connection.config["monitors"]
    connection.save()
    estate.configure(timeout="2m")
    assert (scanning.scan().runs, status(estate).state) == ([], "off")
    estate.configure(monitors=True)
    assert estate.scan() == []


def test_monitors_follow_the_estate(estate, world):
    Asset.objects.filter(name="shop.sales").update(is_declared=False)
    described = Definition.objects.create(asset=estate.asset(), origin="dbt:shop", key="model.a.b")
    estate.scan()
    tune(estate.check(), Tuning(), is_off=True)
    assert (status(estate).state, scanning.scan().runs) == ("off", [])
    tune(estate.check(), Tuning())
    assert estate.scan() == []
    described.delete()
    world.work()
    forget_unused_histories()
    assert estate.check().is_retired
    assert not MonitorHistory.objects.exists()


def test_a_copy_is_judged_against_the_history_and_leaves_no_trace(estate):
    estate.scan()
    estate.run(f"CREATE TABLE shop.mended AS TABLE shop.sales; {BREAK}")
    estate.scan()
    definition, before = freeze(estate.check()), MonitorHistory.objects.get().state
    for name, expected in (("shop.mended", "passed"), ("shop.sales", "failed")):
        with opened(definition.sources[0].model_copy(update={"table": name}), 30) as table:
            assert judge_copy(definition, table)[0].status == expected
    assert MonitorHistory.objects.get().state == before


def test_rule_13_only_true_categories_keep_their_labels(estate):
    estate.build(
        "shop.people",
        """SELECT id, sold_at, CASE WHEN id % 1000 = 1 AND sold_at > '2027-02-26' THEN 'hush-rare'
                ELSE method END AS method,
            'hush-' || id % 2 AS gender, 'hush-' || id % 3 AS sales_rep,
            'hush-' || id % 2 AS marked,
            'hush' || id % 2 || '@example.com' AS reply_to,
            'Hush ' || initcap(left(method, 4)) AS who,
            987654 AS salary, 'hush-' || id AS remark FROM shop.sales""",
    )
    estate.bind("shop.people")
    node = {
        "columns": {"Marked": {"meta": {"contains_pii": True}}, "method": {"tags": ["non_pii"]}}
    }
    labels = {label: its for label, its in monitor_labels(node).items() if its}
    described = Definition.objects.create(asset=estate.asset("shop.people"), labels=labels)

    def stored():
        rows = [*MonitorHistory.objects.values(), *CheckRun.objects.values()]
        return str([rows, monitor_of(estate.asset("shop.people")).profile]).lower()

    assert estate.scan("shop.people") == []
    estate.run("UPDATE shop.people SET gender = NULL, method = 'hush@example.com', salary = 0")
    assert {each.column for each in estate.scan("shop.people")} >= {"gender", "method"}
    assert "hush" not in stored()
    assert "sum:salary" not in stored()
    assert list(profile_of(estate.asset("shop.people")).categories) == ["method"]
    described.labels["personal"].append("method")
    described.save()
    estate.clock.shift(timedelta(minutes=1))
    estate.scan("shop.people")
    assert "coupon" not in str(MonitorHistory.objects.get(name="monitor:shop.people").state)


def test_rule_13_a_kept_column_is_not_watched_and_counts_as_personal(estate):
    """A schema change keeps a dropped column's values there, and dbt's marks do not follow."""
    estate.build("shop.people", "SELECT *, 'hush-' || id % 2 AS marked__old FROM shop.sales")
    estate.bind("shop.people")
    assert estate.scan("shop.people") == []
    assert "hush" not in str(list(MonitorHistory.objects.values()))
    estate.run("UPDATE shop.people SET marked__old = NULL WHERE sold_at > '2027-02-26'")
    assert estate.scan("shop.people") == []
    assert privacy_of(estate.asset("shop.people")).is_personal("MARKED__OLD")


def test_rule_13_a_column_stays_personal_under_another_name(world):
    orders, revenue, payouts = (
        Asset.objects.get(name=n) for n in ("shop.orders", "revenue", "payouts")
    )
    Definition.objects.create(asset=orders, labels={"personal": ["plan"]})
    for up, old, down, new in (
        (orders, "gender", revenue, "a"),
        (revenue, "a", payouts, "b"),
        (orders, "email", revenue, "*"),
        (revenue, "total", payouts, "total"),
    ):
        ColumnEdge.objects.create(
            upstream=up, upstream_column=old, downstream=down, downstream_column=new
        )
    assert privacy_of(payouts).personal == {"b", "plan"}
