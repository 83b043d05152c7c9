"""From real PostgreSQL to each hosted warehouse's fake: its DDL, a view, and parity."""

import pytest

from connectors.parity.comparison import Compared, compare
from connectors.translation.drafts import draft_table
from connectors.translation.names import target_name
from connectors.translation.views import Route
from connectors.warehouses.postgres import PostgresConnection
from tests.warehouses import hosted, only, servers, site  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
TABLE = """
    CREATE TABLE shop.facts (
        id bigint PRIMARY KEY, amount numeric(12, 3), ratio double precision, weight real,
        note text COLLATE "und-x-icu", code char(4), is_paid boolean, day date, at_utc timestamptz,
        at_local timestamp, payload jsonb)
"""
ROWS = """
    (1, 100.000, {sum}, 0.1, 'Zoë 😀', 'ab', true, '2027-03-01', '2027-03-01 05:30:00.000001+00:00',
        '1969-12-31 23:59:59.5', NULL),
    (2, -0.500, 'NaN', NULL, '', NULL, false, '1900-01-01', '{instant}', NULL, NULL),
    (3, 0, '{zero}', 3e30, NULL, 'abcd', NULL, NULL, NULL, '2200-01-01 00:00:00', NULL),
    (4, NULL, '-inf', -2.5, 'a|b ', NULL, NULL, NULL, NULL, NULL, NULL),
    (5, 12.345, '4.9e-324', 1, 'N', NULL, NULL, NULL, NULL, NULL, NULL),
    (6, 7, '1.4142135623730951', 1, 'x', NULL, NULL, NULL, NULL, NULL, NULL)
"""
SUM = "'0.30000000000000004'"
EDITS = {
    "amount": "amount = 12.346 WHERE id = 5",
    "ratio": "ratio = '0.3' WHERE id = 1",
    "weight": "weight = 1.000001 WHERE id = 6",
    "note": "note = NULL WHERE id = 2",
    "code": "code = 'AB' WHERE id = 1",
    "is_paid": "is_paid = false WHERE id = 3",
    "day": "day = '1900-01-02' WHERE id = 2",
    "at_utc": "at_utc = '2027-03-01 05:30:00+00:00' WHERE id = 1",
    "at_local": "at_local = '2200-01-01 01:00:00' WHERE id = 3",
}


@hosted
def test_a_table_is_drafted_created_and_compared(site, warehouse):  # noqa: F811
    warehouse.run(TABLE)
    rows = ROWS.format(sum=SUM, zero="-0", instant="2027-03-01 11:15:00+05:45")
    warehouse.run(f"INSERT INTO shop.facts VALUES {rows}")
    warehouse.run(
        "CREATE VIEW shop.paid AS SELECT id, upper(code) AS code FROM shop.facts WHERE is_paid"
    )
    names = {
        name: target_name(name, "", "postgres", site.kind) for name in ("shop.facts", "shop.paid")
    }
    source = PostgresConnection(kind="postgres", name="old", url="${WAREHOUSE_URL}")
    with source.reader(30) as old, site.connector.reader(30) as new:

        def compared(name, ignore=()):
            sides = [(old, name), (new, names[name])]
            return compare(*(Compared(r, *r.find_table(n)) for r, n in sides), ["id"], ignore)

        route = Route("postgres", site.kind, names)
        table, view = (draft_table(old, name, new, route) for name in names)
        assert (table.key, table.incomparable, view.untranslated) == (["id"], ["payload"], [])
        lossy = [loss.split()[0] for loss in table.losses]
        assert lossy == ["amount", "code", "day", "at_utc", "at_local", "payload"]
        assert table.untranslated == [
            "Not carried over: its primary key and the collation of note."
        ]
        site.server.run("CREATE SCHEMA shop")
        for draft in (table, view):
            site.server.run_in_dialect(draft.create)
        rows = ROWS.format(sum=SUM, zero="0", instant="2027-03-01 05:30:00+00:00")
        site.server.run(f"INSERT INTO shop.facts VALUES {rows}")

        found = compared("shop.facts", ["payload"])
        assert (found.aggregates, found.rows_agree, found.columns_compared) == ({}, True, 10)
        assert compared("shop.paid").rows_agree
        for edit in EDITS.values():
            site.server.run(f"UPDATE shop.facts SET {edit}")
        found = compared("shop.facts")
        assert (found.changed, found.columns) == (5, dict.fromkeys(EDITS, 1))
        assert list(found.incomparable) == ["payload"]
        assert draft_table(old, "shop.facts", new, route).exists


@only("snowflake")
def test_from_snowflake_to_postgres(site, warehouse):  # noqa: F811
    site.server.run("""
        CREATE SCHEMA mart;
        CREATE TABLE mart.files (id number(10, 0), "Net Total" number(20, 4), body binary);
        INSERT INTO mart.files VALUES (1, 10.5, 'ab'), (2, NULL, NULL);
        CREATE VIEW mart.big AS SELECT id FROM mart.files WHERE "Net Total" > 10
    """)
    names = {f"mart.{name}": f"shop.{name}" for name in ("files", "big")}
    target = PostgresConnection(kind="postgres", name="new", url="${WAREHOUSE_URL}")
    with site.connector.reader(30) as old, target.reader(30) as new:
        for name in names:
            warehouse.run(draft_table(old, name, new, Route("snowflake", "postgres", names)).create)
        warehouse.run("INSERT INTO shop.files VALUES (1, 10.5, '\\xab'), (2, NULL, '')")
        files, big = (
            compare(Compared(old, *old.find_table(a)), Compared(new, *new.find_table(b)), ["id"])
            for a, b in names.items()
        )
    assert (files.changed, files.columns, files.columns_compared) == (1, {"BODY": 1}, 3)
    assert (big.rows_agree, big.source_rows) == (True, 1)
