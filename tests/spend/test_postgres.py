"""On a real server, with and without pg_stat_statements. A second costs 1.00."""

from datetime import timedelta

import pytest
from django.core import serializers

from checks.models import ScanUsage
from connectors.spend.postgres import _sender
from core.errors import Invalid
from spend.models import (
    DailyCost,
    DbtTiming,
    Ledger,
    StatementCounters,
    StatementTime,
    TableMention,
)
from spend.report import report
from spend.storage import forget_old_spend
from spend.timings import forget_old_timings
from tests.spend.project import (
    DAILY,
    ORDERS,
    UNIQUE,
    Project,
    comment,
    costs,
    days_ago,
    price_postgres,
    said,
    spend,
)


@pytest.fixture
def project(world):
    made = Project(world)
    price_postgres(world)
    return made


def test_without_the_extension_dbts_timings_and_the_scans_are_counted(clock, project):
    project.report({ORDERS: 2.0045, UNIQUE: 0.5}, at=days_ago(3))
    project.report({ORDERS: 2.0045, UNIQUE: 0.5}, at=days_ago(3))  # The same run again.
    project.report({DAILY: 1.004}, status="error")
    project.report({DAILY: 9}, status="skipped", at=days_ago(1))
    spend()
    ScanUsage.objects.create(connection=Ledger.objects.get().connection, day=days_ago(0), seconds=3)
    found = spend()
    own = "Spellbook's scans and previews"
    assert costs(found) == {"mart.orders": "2.51", "mart.daily": "1.00", own: "3.00"}
    assert "CREATE EXTENSION pg_stat_statements" in said(found)
    assert "Nothing before 2027-02-26 has been read" in said(found)
    assert (found.previous, found.daily[days_ago(4).date()]) == (None, None)
    assert found.daily[days_ago(2).date()] == 0


def test_a_late_run_is_counted_on_its_own_day_and_periods_are_compared(clock, project, world):
    project.report({ORDERS: 1}, at=days_ago(1))
    world.work()
    project.report({ORDERS: 4, DAILY: 2}, at=days_ago(13))
    world.work()
    found = report(7)
    assert (found.total, found.previous, found.change) == (1, 6, -5)
    assert {each.name: each.change for each in found.assets} == {
        "mart.orders": -3,
        "mart.daily": -2,
    }
    assert report(8).total == 1, "A period whose totals are not kept ready."
    assert report(14).total == 7


def test_a_day_that_is_not_billed_in_full_is_no_fall(clock, project):
    for day in range(1, 16):
        project.report({ORDERS: 2}, at=days_ago(day))
    for days, total, previous in ((7, 12, 14), (5, 8, 10)):
        found = spend(days)
        assert (found.total, found.previous, found.change) == (total, previous, 0)
        assert [each.change for each in (*found.assets, *found.owners)] == [0, 0]
    assert report(1).change is None
    clock.shift(timedelta(days=2))
    assert (report(7).total, report(7).change) == (8, 0), "Nor are days that have not been read."


def test_taking_a_price_off_and_giving_another_loses_no_day(clock, project, world):
    project.report({ORDERS: 2})
    assert spend().total == 2
    price_postgres(world, price_per_hour=None)
    spend()
    clock.shift(timedelta(days=3))
    forget_old_timings()
    price_postgres(world, price_per_hour=7200)
    assert spend().total == 4


@pytest.mark.parametrize(
    ("text", "node", "tool"),
    [
        ('DECLARE "spellbook" CURSOR FOR SELECT 1', "", "Spellbook"),
        ('FETCH FORWARD 10 FROM "spellbook"', "", "Spellbook"),
        ('SELECT * FROM "spellbook"."mart"."orders"', "", ""),
        (f'{comment(DAILY)} SELECT * FROM "spellbook"."mart"."orders"', DAILY, "dbt"),
        (f"{comment(DAILY)} SELECT 1 -- Metabase reads this", DAILY, "dbt"),
        (f"{comment(DAILY)} CREATE TABLE spellbook_preview_1.daily ()", "", "Spellbook"),
    ],
)
def test_who_sent_a_statement(text, node, tool):
    assert _sender("role", text) == (node, tool, "role")


def test_a_price_that_comes_late_or_was_mistyped_reaches_recent_days(clock, world):
    project = Project(world)
    project.report({ORDERS: 2}, at=days_ago(9))
    assert (spend().total, spend().sources) == (None, [])
    price_postgres(world, price_per_hour=36_000)
    assert spend().total == 20
    price_postgres(world)
    assert spend().total == 2
    price_postgres(world, price_per_hour=None)
    assert (spend().total, "It has no price now" in said(spend())) == (2, True)


@pytest.mark.parametrize(
    "wrong",
    [
        {"price_per_hour": 0},
        {"price_per_hour": "NaN"},
        {"price_per_hour": "2,5"},
        {"currency": "$"},
    ],
)
def test_a_wrong_price_is_refused(world, wrong):
    with pytest.raises(Invalid, match=next(iter(wrong))):
        price_postgres(world, **wrong)


def test_old_detail_is_forgotten_and_its_days_are_kept(clock, project, wait):
    project.report({ORDERS: 2})
    wait(days=50)
    forget_old_timings()
    forget_old_spend()
    assert (DbtTiming.objects.count(), spend(90, reread=True).total) == (0, 2)
    wait(days=700)
    forget_old_spend()
    assert not DailyCost.objects.exists()


def near(found, name, seconds):
    """A statement takes a little longer than it sleeps."""
    return seconds <= float(costs(found).get(name, 0)) < seconds + 0.2


def test_a_role_that_cannot_see_others_statements_is_told_the_grant(project, statements):
    statements("REVOKE pg_read_all_stats FROM reader")
    assert "grant pg_read_all_stats" in said(spend())


@pytest.mark.thorough
def test_statements_are_added_to_dbts_timings_and_nothing_counts_twice(project, statements, world):
    statements("SELECT pg_sleep(0.3)")  # Nothing says when this time was spent.
    assert spend().total == 0
    # Its second statement has no comment.
    statements(
        f"{comment(ORDERS)} CREATE TEMP TABLE orders__dbt_tmp AS SELECT 1 FROM pg_sleep(0.2);"
        "SELECT pg_sleep(0.2) FROM orders__dbt_tmp"
    )
    project.report({ORDERS: 0.75})
    statements(f"{comment(DAILY)} SELECT 1, pg_sleep(0.25)")  # Nobody has reported this run.
    statements("SELECT 'hunter2', 2, pg_sleep(0.3) AS old_report")
    statements("DO $$ BEGIN PERFORM 1, 2, 3, pg_sleep(0.1); END $$")
    statements("SELECT 1, 2, 3, 4, pg_sleep(0.25)\n-- Looker Query Context")
    world.run_check("id-unique")
    found = spend()
    assert costs(found)["mart.orders"] == "0.75", said(found)
    assert near(found, "mart.daily", 0.25)
    assert near(found, "spellbook", 0.4)
    assert near(found, "Looker", 0.25)
    assert DailyCost.objects.get(kind="spellbook").cost > 0
    assert not DailyCost.objects.filter(name="dbt").exists()
    project.report({DAILY: 0.5}, at=days_ago(0, seconds=2))
    assert costs(spend())["mart.daily"] == "0.50"
    kept = (DailyCost, StatementCounters, StatementTime, TableMention)
    assert "hunter2" not in serializers.serialize(
        "json", [r for m in kept for r in m.objects.all()]
    )
    assert TableMention.objects.get(node="").name == "old_report"


def test_a_reset_loses_no_later_time_and_breaks_the_history_of_reads(project, statements):
    spend()
    statements("SELECT pg_sleep(0.2)")
    spend()
    complete_since = StatementCounters.objects.get().complete_since
    statements("SELECT pg_stat_statements_reset()")
    statements("SELECT pg_sleep(0.15)")
    statements("SELECT pg_sleep(0.15)")
    assert near(spend(), "spellbook", 0.5)
    assert StatementCounters.objects.get().complete_since > complete_since
