"""Each kind of check, on a real PostgreSQL warehouse."""

import pytest
from django.utils import timezone
from pydantic import TypeAdapter

from catalog.models import Asset, Connection
from checks.kinds import CheckSpec
from checks.kinds.base import Readings
from checks.models import Check
from checks.scan import measure
from checks.verdicts.series_history import SeriesHistory
from connectors.formats.sql import single_select
from receipts.proof.records import CheckDefinition, Source

pytestmark = pytest.mark.usefixtures("transactional_db")


def run(*rules, table="shop.orders", timeout=10, url="${WAREHOUSE_URL}"):
    config = {"name": "w", "kind": "postgres", "url": url}
    Connection.objects.get_or_create(name="w", kind="postgres", config=config)
    specs = [TypeAdapter(CheckSpec).validate_python({"name": "c", "asset": "a"} | r) for r in rules]
    definitions = [
        CheckDefinition(
            name="c",
            asset="a",
            sources=[Source(connection="w", table=table, address=url)],
            rule=s.rule(),
        )
        for s in specs
    ]
    verdicts = measure(definitions, timeout)
    results = [verdicts[definition.digest()] for definition in definitions]
    return [judged(*pair) for pair in zip(definitions, results, strict=True)]


def judged(definition, result):
    if isinstance(result, Readings):
        Check.objects.get_or_create(
            name="c", rule={}, asset=Asset.objects.get_or_create(name="a")[0]
        )
        return SeriesHistory(definition, timezone.now()).judge(timezone.now(), result)[0]
    return result


def metric(sql, **bounds):
    return {"kind": "metric", "sql": sql} | (bounds or {"min": 0})


UNIQUE = {"kind": "unique", "column": "id"}
EVERY_TABLE_KIND = [
    UNIQUE,
    {"kind": "not_null", "column": "email"},
    {"kind": "row_count", "max": 10},
    {"kind": "freshness", "column": "placed_at", "max_age": "3h"},
    {"kind": "pattern", "column": "email", "matches": "@"},
]


@pytest.mark.parametrize(
    ("rule", "status", "value"),
    [
        (UNIQUE, "failed", 1),
        ({"kind": "unique", "columns": ["id", "email"]}, "failed", 1),
        ({"kind": "unique", "column": "ID"}, "failed", 1),
        ({"kind": "not_null", "column": "id"}, "passed", 0),
        ({"kind": "not_null", "column": "email"}, "failed", 2),
        ({"kind": "row_count", "min": 5, "max": 5}, "passed", 5),
        ({"kind": "row_count", "min": 6}, "failed", 5),
        ({"kind": "row_count", "max": 4}, "failed", 5),
        ({"kind": "freshness", "column": "placed_at", "max_age": "3h"}, "passed", 7200),
        ({"kind": "freshness", "column": "placed_at", "max_age": "1h"}, "failed", 7200),
        ({"kind": "pattern", "column": "email", "matches": r"^\w+@example\.com$"}, "passed", 0),
        ({"kind": "pattern", "column": "email", "matches": "^first"}, "failed", 2),
        ({"kind": "pattern", "column": "email", "never_matches": "^first"}, "failed", 1),
        (
            {"kind": "pattern", "column": "id", "never_matches": "'; DROP TABLE x; -- 100%"},
            "passed",
            0,
        ),
        (metric("SELECT avg(id) FROM shop.orders; -- mean", min=2, max=3), "passed", 2.4),
        (metric("SELECT count(*) FROM shop.orders WHERE email LIKE 'sec%'", max=1), "failed", 2),
    ],
)
def test_each_kind_measures_and_judges(warehouse, rule, status, value):
    # A row from the far future must not make the table look fresh.
    warehouse.run("INSERT INTO shop.orders VALUES (3, NULL, '2199-01-01'), (4, NULL, NULL)")
    (verdict,) = run(rule)
    assert (verdict.status, verdict.value) == (status, pytest.approx(value, rel=0.01))


def test_nulls_are_not_duplicates(warehouse):
    warehouse.remove_duplicate()
    warehouse.run("INSERT INTO shop.orders VALUES (NULL), (NULL)")
    assert run(UNIQUE)[0].status == "passed"


def test_rule_9_a_check_that_saw_no_data_has_not_passed(warehouse):
    warehouse.run("DELETE FROM shop.orders")
    verdicts = run(*EVERY_TABLE_KIND, metric("SELECT sum(id) FROM shop.orders"))
    assert {verdict.status for verdict in verdicts} == {"no_data"}
    assert run({"kind": "row_count", "min": 1})[0].status == "failed"
    assert run({"kind": "row_count", "max": 0})[0].status == "passed"


def test_checks_on_one_table_share_one_scan(warehouse):
    def scans():
        warehouse.run("SELECT pg_stat_force_next_flush()")
        counted = "SELECT seq_scan FROM pg_stat_user_tables WHERE relid = 'shop.orders'::regclass"
        return warehouse.run(counted).fetchone()[0]

    before = scans()
    assert len(run(*EVERY_TABLE_KIND)) == 5
    # A session reports its counts as it ends.
    while warehouse.run("SELECT FROM pg_stat_activity WHERE usename = 'reader'").rowcount:
        pass
    assert scans() - before == 1


def test_one_broken_check_does_not_blind_the_others(warehouse):
    missing, bad_regex, good = run(
        {"kind": "not_null", "column": "emial"},
        {"kind": "pattern", "column": "email", "matches": "("},
        UNIQUE,
    )
    assert missing[:3] == (
        "error",
        None,
        "shop.orders has no column “emial”. Did you mean “email”?",
    )
    assert "not a valid regular expression" in bad_regex.summary
    assert good.status == "failed"


def test_awkward_names_stay_names(warehouse):
    warehouse.run('''CREATE TABLE shop."Odd. ""Name" AS SELECT 1 AS "a""; DROP %s --"''')
    rule = {"kind": "unique", "column": 'a"; DROP %s --'}
    assert run(rule, table='shop."Odd. ""Name"')[0].status == "passed"
    assert run(UNIQUE, table="SHOP.Orders")[0].status == "failed"
    assert "Did you mean “shop.orders”" in run(UNIQUE, table="shop.order")[0].summary


def test_a_slow_query_is_stopped_and_the_next_still_runs(warehouse):
    slow, quick = run(metric("SELECT count(pg_sleep(30))"), metric("SELECT 1"), timeout=1)
    assert slow[:3] == ("error", None, "The query was stopped at its timeout of 1s.")
    assert quick.status == "passed"


def test_a_check_cannot_write_even_through_a_function_and_a_role_that_could(warehouse, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", warehouse.owner_url)
    warehouse.run(
        "CREATE FUNCTION shop.wipe() RETURNS int LANGUAGE sql"
        " AS 'DELETE FROM shop.orders; SELECT 1'"
    )
    assert "checks only read" in run(metric("SELECT shop.wipe()"))[0].summary
    assert warehouse.run("TABLE shop.orders").rowcount == 3


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM shop.orders",
        "SELECT 1; SELECT 2",
        "WITH gone AS (DELETE FROM shop.orders RETURNING 1) SELECT count(*) FROM gone",
        "SELECT 1 INTO copy",
        "SELECT id FROM shop.orders FOR UPDATE",
        "SELECT pg_catalog.pg_terminate_backend(1)",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT 'open",
        "SELEKT 1 2",
    ],
)
def test_a_metric_is_one_select_that_only_reads(sql):
    with pytest.raises(ValueError, match=r"must|calls|not valid"):
        single_select(sql)


@pytest.mark.parametrize(
    "rule",
    [
        metric("SELECT max(email::int) FROM shop.orders"),
        metric("SELECT max(email::regclass::int) FROM shop.orders"),
        metric("SELECT max(email) FROM shop.orders"),
        metric("SELECT id, email FROM shop.orders"),
        metric("SELECT id FROM shop.orders"),
        {"kind": "freshness", "column": "email", "max_age": "1h"},
    ],
)
def test_rule_13_no_row_reaches_an_error(warehouse, rule):
    (verdict,) = run(rule)
    assert (verdict.status, verdict.value) == ("error", None)
    assert not any(value in verdict.summary for value in ("first", "second", "example"))


@pytest.mark.parametrize(
    "url",
    ["postgresql://someone:hunter2@%2Fnowhere/db", "hunter2 is no address", "postgres://[hunter2"],
)
def test_rule_13_no_secret_reaches_an_error(monkeypatch, url):
    monkeypatch.setenv("BROKEN_URL", url)
    (verdict,) = run(UNIQUE, url="${BROKEN_URL}")
    assert verdict.summary.startswith("Could not connect to “w”")
    assert "hunter2" not in verdict.summary


def test_an_unset_variable_is_named():
    assert "NOT_SET_ANYWHERE is not set" in run(UNIQUE, url="${NOT_SET_ANYWHERE}")[0].summary
