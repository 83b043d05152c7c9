"""The scratch schema on real PostgreSQL, without dbt."""

from contextlib import closing
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest

from connectors.previews import write_guard
from connectors.previews.comparison import UNNAMED, compare
from connectors.previews.limits import CannotPreview, Limits
from connectors.previews.login import READ_ONLY, Login
from connectors.previews.reads import edits_only_sql, tables_read
from connectors.previews.scratch import SCHEMA, empty_if_free, held_scratch
from tests.connectors.launches import until

CONFINED = f"""
    CREATE ROLE confined LOGIN IN ROLE pg_read_all_data;
    CREATE ROLE helper;
    CREATE SCHEMA {SCHEMA} AUTHORIZATION confined
"""


def login(warehouse, user=None):
    address = psycopg.conninfo.conninfo_to_dict(warehouse.owner_url)
    address |= {"user": user} if user else {}
    return Login("dbt", "shop", "prod", "shop", 1, bool(user), True, address, {})


def held(warehouse, user=None, seconds=60):
    return held_scratch(login(warehouse, user), Limits(timedelta(seconds=seconds), lambda: False))


def scratch_tables(warehouse):
    query = f"SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('{SCHEMA}')"
    return [name for (name,) in warehouse.run(query)]


@pytest.fixture
def confined(warehouse):
    warehouse.run(CONFINED)
    yield warehouse
    warehouse.run("DROP OWNED BY confined, helper CASCADE; DROP ROLE confined, helper")


def diff(warehouse, before, after, code=""):
    warehouse.run(f"CREATE TABLE shop.before AS {before}")
    with held(warehouse) as scratch, scratch.transaction(writes=True) as db:
        db.run(f"CREATE TABLE {SCHEMA}.after AS {after}")
        return compare(db, "", "shop.sales", "shop.before", f"{SCHEMA}.after", code).sentence()


TEN = "FROM generate_series(1, 10) n"


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (f"SELECT n, '{{}}'::json j {TEN}", f"SELECT n, '{{}}'::json j {TEN}", "is unchanged."),
        (
            "SELECT 0.1::float8 + 0.2::float8 a, 1.50 b, 'NaN'::float8 c",
            "SELECT 0.3::float8 a, 1.5 b, 'NaN'::float8 c",
            "is unchanged.",
        ),
        (
            f"SELECT n id, n amount, 'x' kind {TEN}, generate_series(1, 2) twice",
            f"SELECT n id, n amount, 'x' kind {TEN}",
            "loses 10 rows; `amount` totals 50% less; 2 other columns are unchanged.",
        ),
        (
            f"SELECT n amount {TEN}",
            f"SELECT n * 100 amount {TEN}",
            "keeps its 10 rows; `amount` totals 100 times as much.",
        ),
        (
            f'SELECT nullif(n, 3)::text "a%""b" {TEN}',
            f'SELECT n::text "a%""b" {TEN}',
            'keeps its 10 rows; `a%"b` has 1 fewer null.',
        ),
        (
            f"SELECT n a, n b {TEN}",
            f"SELECT n a, 11 - n b {TEN}",
            "keeps its 10 rows; the same values are in other rows.",
        ),
        # The total of one row is its value.
        ("SELECT 10 pay", "SELECT 20 pay", "keeps its 1 row; `pay` has other values."),
        (
            "SELECT 1 a, 1 b",
            'SELECT 1::bigint a, 1 email, 1 typed, 1 "first@example.com"',
            f"keeps its 1 row; `email`, `typed` and `{UNNAMED}` are added; `b` is dropped; "
            "`a` is retyped.",
        ),
        ("SELECT 1 a WHERE false", "SELECT 1 b", "gains 1 row; `b` is added; `a` is dropped."),
    ],
)
def test_the_comparison_says_what_changed_in_aggregates(warehouse, before, after, said):
    assert diff(warehouse, before, after, code="select b, typed") == f"`sales` {said}"


def test_a_table_with_more_columns_than_one_query_can_measure_is_compared(warehouse):
    wide = "SELECT " + ", ".join(f"1 c{n}" for n in range(400))

    said = diff(warehouse, f"{wide}, 'a' z", f"{wide}, 'b' z")

    assert said.endswith("`z` has other values; 400 other columns are unchanged.")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM shop.orders",
        "DROP TABLE shop.orders",
        "TRUNCATE shop.orders",
        "CREATE TABLE shop.more ()",
        "GRANT SELECT ON shop.orders TO reader",
        "CREATE FUNCTION shop.one() RETURNS int RETURN 1",
        "CREATE SCHEMA elsewhere",
    ],
)
def test_a_build_commits_only_if_it_wrote_nowhere_else(warehouse, statement):
    session = psycopg.connect(warehouse.owner_url, autocommit=True, options=READ_ONLY)
    with held(warehouse) as scratch, closing(session):
        begin = write_guard.begin_writing(SCHEMA, scratch.holder)
        session.execute(f"{begin}; CREATE TABLE {SCHEMA}.own AS TABLE shop.orders; COMMIT")
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            session.execute(statement)
        with pytest.raises(psycopg.Error, match=write_guard.REFUSAL):
            session.execute(f"{begin}; {statement}; COMMIT")

    assert warehouse.run("SELECT count(*) FROM shop.orders").fetchone() == (3,)


@pytest.mark.parametrize(
    ("grant", "power"),
    [
        ("GRANT UPDATE (email) ON shop.orders TO confined", "change shop.orders"),
        ("GRANT DELETE ON shop.orders TO PUBLIC", "change shop.orders"),
        (
            "GRANT CREATE ON SCHEMA shop TO helper; ALTER ROLE confined NOINHERIT;"
            "GRANT helper TO confined",
            "create tables in shop",
        ),
        ("GRANT CREATE ON DATABASE warehouse TO confined", "create schemas"),
        ("ALTER ROLE confined CREATEROLE", "administer the server"),
        (
            "CREATE FUNCTION shop.purge() RETURNS int SECURITY DEFINER RETURN 1",
            "use the function shop.purge",
        ),
    ],
)
def test_a_role_that_could_write_elsewhere_is_refused(confined, grant, power):
    with held(confined, "confined"):
        pass
    confined.run(grant)

    with pytest.raises(CannotPreview, match=power), held(confined, "confined"):
        pass


def test_previews_take_turns_and_what_a_crash_left_is_removed(confined):
    confined.run(f"SET ROLE confined; CREATE TABLE {SCHEMA}.left_over (n serial); RESET ROLE")
    with held(confined, "confined") as scratch:
        assert "left_over" not in scratch_tables(confined)
        scratch.copy(scratch.in_production("Shop", "Orders"), "orders")
        with pytest.raises(CannotPreview, match="time limit"), held(confined, "confined", 0.3):
            pass
        empty_if_free(login(confined, "confined"))
        assert "orders" in scratch_tables(confined)

    assert scratch_tables(confined) == []


def test_a_role_with_no_schema_is_told_how_to_get_one(warehouse):
    with pytest.raises(CannotPreview, match="AUTHORIZATION"), held(warehouse, "reader"):
        pass


def test_rule_13_what_a_change_reads_is_known_only_for_plain_sql(warehouse):
    def is_plain(new, name="m.sql", old="{{ config(tags='a') }} select 1"):
        return edits_only_sql({Path(name): old.encode()}, {Path(name): new.encode()})

    assert is_plain("{{ config(tags='a') }} select * from {{ ref('x') }}")
    assert not is_plain("{{ config(tags='a') }} select {{ run_query('select 1') }}")
    assert not is_plain("{% set q %}b{% endset %}", old="{% set q %}a{% endset %}")
    assert not is_plain("models: []", "schema.yml")

    warehouse.run("CREATE VIEW shop.seen AS TABLE shop.orders")
    with held(warehouse) as scratch:
        read = tables_read(scratch, ["select * from shop.seen"], [])
        _, is_complete = tables_read(scratch, ["select query_to_xml('x', true, true, '')"], [])
    assert (read, is_complete) == (({"shop.seen", "shop.orders"}, True), False)


@pytest.mark.parametrize("role", [None, "confined"])
def test_a_query_that_outlives_dbt_is_ended_and_a_waiting_preview_is_not(
    warehouse, request, role, monkeypatch
):
    if role:
        request.getfixturevalue(role)
    monkeypatch.setattr("connectors.previews.scratch.CLEAN_UP_SECONDS", 5)
    its, sleeping = login(warehouse, role), "SELECT FROM pg_stat_activity WHERE wait_event = %s"
    name = its.profiles()["shop"]["outputs"]["prod"]["application_name"]
    with psycopg.connect(its.url, application_name="spellbook-preview", autocommit=True) as waiting:
        with held(warehouse, role) as scratch:
            with scratch.transaction(writes=True) as db:
                db.run(f"CREATE TABLE {SCHEMA}.model AS SELECT 1")
            with closing(psycopg.connect(its.url, application_name=name)) as dbt:
                dbt.pgconn.send_query(f"SELECT pg_sleep(15) FROM {SCHEMA}.model".encode())
                until(lambda: waiting.execute(sleeping, ["PgSleep"]).rowcount)

        assert scratch_tables(warehouse) == []
        assert waiting.execute(sleeping, ["PgSleep"]).rowcount == 0
