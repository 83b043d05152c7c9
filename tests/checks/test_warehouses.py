"""One suite of checks: on PostgreSQL, on fakesnow, and through two more drivers on fakes."""

import logging
from datetime import UTC, datetime, timedelta
from logging.handlers import BufferingHandler

import pytest

from catalog.imports.identity import AssetReference, Directory
from catalog.models import Asset
from checks.kinds.base import Readings
from checks.models import CheckRun
from checks.profiles import profile
from connectors.formats.sql import single_select
from connectors.formats.tables import Table
from core.errors import Invalid
from incidents.models import Incident
from tests.warehouses import COUNT, everywhere, hosted, metric, only, pattern
from tests.warehouses import servers as servers
from tests.warehouses import site as site

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")


def parity(**rule):
    return {"kind": "parity", "other": "sales.copy", **rule}


@everywhere
def test_every_kind_of_check_measures_the_same(site):
    age = pytest.approx((datetime.now(UTC) - site.server.now).total_seconds() + 7200, abs=120)
    by_region = {"region=north": 1, "region=south": 2, "region=east": 1, "region=west": 1}
    cases = [
        ({"kind": "unique", "column": "ID"}, ("failed", 2)),
        ({"kind": "unique", "columns": ["id", "email"]}, ("failed", 2)),
        ({"kind": "unique", "columns": ["id", "updated_at"]}, ("passed", 0)),
        ({"kind": "not_null", "column": "net total"}, ("failed", 2)),
        ({"kind": "row_count", "min": 6, "max": 6}, ("passed", 6)),
        ({"kind": "freshness", "column": "updated_at", "max_age": "1h"}, ("failed", age)),
        (pattern(matches="example"), ("failed", 2)),
        (pattern(matches=r"^[\w']+@example\.com$|^\*+$"), ("passed", 0)),
        (pattern(never_matches="^example|FIRST"), ("passed", 0)),
        (pattern(never_matches=r"\\'; DROP TABLE x; -- 100%s :n"), ("passed", 0)),
        (pattern(column="id", matches=r"^[12]$"), ("failed", 2)),
        ({"kind": "volume"}, Readings({"": 6})),
        ({"kind": "volume", "column": "updated_at", "window": "160m"}, Readings({"": 2})),
        ({"kind": "volume", "column": "day", "window": "2d"}, Readings({"": 2})),
        ({"kind": "volume", "segment_by": "region"}, Readings(by_region | {"region=null": 1})),
        (
            metric("SELECT avg(id) FROM sales.orders WHERE region LIKE '%th'; -- mean"),
            Readings({"": pytest.approx(5 / 3)}),
        ),
        (
            metric(
                "SELECT region, count(*) FROM sales.orders WHERE id > 0 GROUP BY region",
                segment_by="region",
            ),
            Readings(by_region),
        ),
        (metric("SELECT id FROM sales.empty"), Readings({})),
        (parity(), ("failed", 3)),
        (parity(compare="sum", column="Net Total"), ("failed", 3)),
        (parity(compare="newest", column="day"), ("passed", 0)),
    ]
    results = site.check(*(rule for rule, _ in cases))
    for (rule, expected), result in zip(cases, results, strict=True):
        assert result[:2] == expected[:2], (rule, result)


@everywhere
@pytest.mark.parametrize("name", ["country", "checked"])
def test_rule_9_a_column_named_like_its_table_is_not_read_as_the_row(site, name):
    table = f"sales.{name}"
    site.server.run(f"CREATE TABLE {table} AS SELECT id, email AS {name} FROM sales.orders")
    not_null = {"kind": "not_null", "column": name}
    results = site.check(
        not_null,
        {"kind": "unique", "column": name},
        pattern(column=name, matches="@"),
        {"kind": "volume", "segment_by": name},
        table=table,
    )
    assert [result[:2] for result in results[:3]] == [("failed", 2), ("failed", 1), ("failed", 2)]
    assert results[3].values[f"{name}=null"] == 2
    assert profile(site.define(not_null, table), 30) == {"detail": f"{name} is null in 2 rows."}


@everywhere
def test_rule_9_a_line_break_slips_past_no_pattern(site):
    site.server.run(
        "CREATE TABLE sales.codes AS SELECT '123' || chr(10) AS code UNION ALL SELECT '4$'"
    )
    cases = [
        ({"matches": r"^\d+$|^4\$$"}, 1),
        ({"matches": r"^\d+[$]?$"}, 1),
        ({"never_matches": "3$"}, 0),
        ({"never_matches": "^123.$"}, 1),
    ]
    results = site.check(
        *(pattern(column="code", **rule) for rule, _ in cases), table="sales.codes"
    )
    assert [result.value for result in results] == [bad for _, bad in cases]


@everywhere
def test_a_pattern_runs_on_a_column_whose_collation_ignores_case(site):
    collation, site.server.collated_columns = "", {"email"}
    if site.kind == "postgres":
        collation = "COLLATE sales.any_case"
        site.server.run(
            "CREATE COLLATION sales.any_case"
            " (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    site.server.run(f"CREATE TABLE sales.users AS SELECT email {collation} FROM sales.orders")
    rule = pattern(matches="FIRST|'b@")
    assert site.check(rule, table="sales.users")[0][:2] == ("failed", 3)
    assert profile(site.define(rule, "sales.users"), 30)["shape"] == "masked"


@everywhere
def test_an_empty_table_passes_nothing(site):
    verdicts = site.check(
        {"kind": "unique", "columns": ["id", "email"]},
        {"kind": "not_null", "column": "id"},
        {"kind": "freshness", "column": "day", "max_age": "1d"},
        pattern(matches="@"),
        table="sales.empty",
    )
    assert [verdict.status for verdict in verdicts] == ["no_data"] * 4


@everywhere
def test_a_schema_is_read_and_a_missing_table_is_named(site):
    (schema,) = site.check({"kind": "schema"})
    types = {name.lower(): kind for name, kind in schema.types.items()}
    assert list(types) == ["id", "email", "region", "net total", "day", "updated_at"]
    assert (types["day"], types["updated_at"][:9]) == ("date", "timestamp")
    assert site.check({"kind": "schema"}, table="sales.gone")[0].types == {}
    assert "did you mean “sales.orders”" in site.error(table="sales.order").lower()
    assert "has no table" in site.error(table="sales.x`'\\/?")


@everywhere
def test_the_diagnosis_profiles_bad_values(site):
    def began(**span):
        return (site.server.now - timedelta(**span)).isoformat()

    assert profile(site.define({"kind": "not_null", "column": "email"}), 30) == {
        "detail": "email is null in 2 rows.",
        "began_at": began(days=9),
    }
    for rule in (pattern(matches="@"), {"kind": "unique", "column": "email"}):
        found = profile(site.define(rule), 30)
        assert (found["shape"], found["began_at"]) == ("masked", began(minutes=150))
        assert "in 2 rows. It is 3 characters long" in found["detail"]


@everywhere
def test_rule_13_a_broken_check_names_no_row_and_blinds_no_other(site, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    logged = BufferingHandler(10**6)
    monkeypatch.setattr(logging.getLogger(), "handlers", [logged])
    converting, stale, good = site.check(
        metric("SELECT sum(CAST(region AS int)) FROM sales.orders"),
        {"kind": "freshness", "column": "region", "max_age": "1h"},
        COUNT,
    )
    assert good.status == "passed"
    for verdict in (converting, stale):
        assert "could not be converted" in verdict.summary
        assert "north" not in verdict.summary
    from_fake = ("fakesnow", "sqlglot")
    for record in logged.buffer:
        assert "north" not in logged.format(record) or record.name.startswith(from_fake)
    assert " not " in site.error(metric("SELECT count(*) FROM sales.gone"))


@hosted
def test_only_one_select_is_sent_and_a_table_s_checks_share_it(site):
    assert "exactly one SELECT" in site.error(metric("SELECT 1; DELETE FROM sales.orders"))
    assert not site.server.queries
    site.check(COUNT, pattern(matches="@"), {"kind": "unique", "column": "id"})
    assert len([q for q in site.server.queries if "information_schema" not in str(q)]) == 1


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("snowflake", "SELECT 1 ->> TRUNCATE orders"),
        ("snowflake", "SELECT SYSTEM$ABORT_SESSION(1)"),
        ("snowflake", "CALL wipe()"),
        ("bigquery", "SELECT * FROM EXTERNAL_QUERY('db', 'DELETE FROM t')"),
        ("bigquery", "EXPORT DATA OPTIONS (uri = 'x') AS SELECT 1"),
        ("databricks", "SELECT reflect('java.lang.System', 'exit', 1)"),
        ("databricks", "FROM a INSERT INTO b SELECT 1"),
    ],
)
def test_each_dialect_s_ways_to_act_are_refused(dialect, sql):
    with pytest.raises(ValueError, match=r"must|calls|not valid"):
        single_select(sql, dialect)


SNOWFLAKE = {"name": "snow", "kind": "snowflake", "url": "https://acme.snowflakecomputing.example"}
SNOWFLAKE |= dict.fromkeys(("user", "role", "warehouse", "database"), "x") | {"private_key": "${K}"}


def test_a_metric_and_an_imported_table_belong_to_their_own_warehouse(world):
    check = metric("SELECT sum(body:order.total::int) FROM sales.orders", name="n", asset="orders")
    asset = {"name": "orders", "connection": "snow", "table": "SALES.ORDERS"}
    world.apply(connections=[SNOWFLAKE], assets=[asset], checks=[check])
    with pytest.raises(Invalid, match=r"sql.*is not valid SQL"):
        world.apply(checks=[check | {"asset": "shop.orders"}])
    with pytest.raises(Invalid, match=r"sql.*exactly one SELECT"):
        world.apply(checks=[check | {"sql": "DELETE FROM sales.orders"}])
    for store, is_ours in (("postgres", False), ("snowflake", True)):
        thing = AssetReference(f"model.{store}.orders", "table", Table("sales.orders", "x", store))
        (pk,) = Directory([thing]).place({}).values()
        assert (Asset.objects.get(pk=pk).name == "orders") == is_ours


@only("bigquery")
def test_a_failed_check_on_a_hosted_warehouse_opens_an_incident(world, site):
    config = {"name": "big", "url": site.server.address} | site.server.config
    world.apply(
        connections=[config],
        assets=[{"name": "sales.orders", "connection": "big"}],
        checks=[pattern(matches="@", name="emails", asset="sales.orders")],
    )
    world.run_check("emails")
    assert Incident.objects.get().proof.get().definition.sources[0].address.endswith("#acme-data")
    assert CheckRun.objects.filter(profile__shape="masked").exists()
