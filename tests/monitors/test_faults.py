"""Faults that nobody wrote a test for, on real PostgreSQL."""

import pytest

from checks.models import MonitorHistory

COPY = "INSERT INTO shop.sales SELECT * FROM shop.sales WHERE {}"
UPDATE = "UPDATE shop.sales SET {} WHERE {{}}"
FAULTS = {
    "copied": (COPY, "duplicates", "id"),
    "deleted": ("DELETE FROM shop.sales WHERE id % 3 > 0 AND {}", "volume", ""),
    "cents": (UPDATE.format("amount = amount * 100"), "bad_values", "amount"),
    "doubled": (UPDATE.format("amount = amount * 2"), "bad_values", "amount"),
    "some cents": (
        UPDATE.format("amount = amount * CASE WHEN id % 7 = 0 THEN 100 ELSE 1 END"),
        "bad_values",
        "amount",
    ),
    "constant": (UPDATE.format("email = 'person44000001@example.com'"), "bad_values", "email"),
    "null": (UPDATE.format("email = NULL"), "nulls", "email"),
    "blank": (UPDATE.format("email = ''"), "nulls", "email"),
    "masked": (UPDATE.format("email = '****@example.com'"), "masked", "email"),
    "reformatted": (UPDATE.format("email = upper(email)"), "bad_values", "email"),
    "respelt": (
        UPDATE.format("method = replace(method, 'credit_card', 'Credit Card')"),
        "bad_values",
        "method",
    ),
}


def each_fault(estate, rows):
    """Applies each in turn, and puts the rows back afterwards."""
    for name, (sql, shape, column) in FAULTS.items():
        estate.run("CREATE TABLE shop.kept AS TABLE shop.sales")
        estate.run(sql.format(rows))
        yield name, (shape, column)
        estate.run(
            "TRUNCATE shop.sales; INSERT INTO shop.sales TABLE shop.kept; DROP TABLE shop.kept"
        )


def first(found):
    return found and (found[0].shape, found[0].column)


def test_a_fault_in_the_latest_day_is_found_by_the_first_scan(estate):
    for name, expected in each_fault(estate, estate.on(1)):
        MonitorHistory.objects.all().delete()
        found = estate.scan()
        assert first(found) == expected, name
        assert (found[0].since, found[0].time_column) == (estate.day(1), "sold_at"), name
        assert [p.at.date() for p in found[0].points if p.is_anomalous] == [estate.day(1)], name
    assert estate.scan() == []


@pytest.mark.parametrize(
    "days_ago", [20, *(pytest.param(n, marks=pytest.mark.thorough) for n in (1, None))]
)
def test_a_fault_between_two_scans_is_found_and_its_repair_passes(estate, days_ago):
    assert estate.scan() == []
    for name, expected in each_fault(estate, estate.on(days_ago) if days_ago else "true"):
        found = estate.scan()
        assert first(found) == expected, name
        assert found[0].since == (days_ago and estate.day(days_ago)), name
    assert estate.scan() == []


def test_a_small_table_that_ended_years_ago_is_quiet_until_it_is_damaged(estate):
    estate.run("TRUNCATE shop.sales")
    estate.load(3000, 2950, rows=2)
    assert estate.scan() == estate.scan() == []
    for name, expected in each_fault(estate, "true"):
        if name != "constant":  # That takes ten rows in a day.
            assert first(estate.scan()) == expected, name
    assert estate.scan() == []
    estate.run(COPY.format(estate.on(2960)))
    assert first(found := estate.scan()) == ("duplicates", "id")
    assert found[0].sentence.endswith(" 0.")  # A number of rows, like the one before it.


def test_a_fault_is_not_learned_by_lasting(estate):
    estate.scan()
    began = estate.today
    for _ in range(20):
        estate.next_day()
        estate.run(UPDATE.format("amount = amount * 100").format(estate.on(1)))
    assert estate.scan()[0].since == began
    estate.next_day()
    (found,) = estate.scan()
    assert (found.since, found.until) == (began, estate.day(2))
    estate.run("UPDATE shop.sales SET amount = amount / 100 WHERE amount > 500")
    assert estate.scan() == []


def test_rows_that_were_copied_before_the_first_scan_are_found(estate):
    estate.run(COPY.format(estate.on(30)))
    estate.build("shop.twice", "SELECT id, method, email FROM shop.sales, generate_series(1, 2)")
    estate.build(
        "shop.lines", "SELECT id AS sale_id, n, email FROM shop.sales, generate_series(1, 2) n"
    )
    estate.run(
        f"DELETE FROM shop.lines WHERE sale_id / 10000 = '{estate.day(30)}'::date - '2015-01-01'"
    )
    estate.bind("shop.twice")
    estate.bind("shop.lines")
    assert estate.scan()[0].since == estate.day(30)
    assert {run.definition.asset for run in estate.report.runs if run.passed} == {"shop.lines"}
    assert first(estate.scan("shop.twice")) == ("duplicates", "id")
    for name in ("shop.sales", "shop.twice"):
        estate.run(
            f"DELETE FROM {name} WHERE ctid NOT IN (SELECT min(ctid) FROM {name} GROUP BY id)"
        )
    assert estate.scan() == estate.scan("shop.twice") == []


def test_a_few_rows_a_day_are_judged_over_several_days(estate):
    estate.run("TRUNCATE shop.sales")
    estate.load(60, 1, rows=2)
    estate.run(f"UPDATE shop.sales SET method = NULL WHERE sold_at >= '{estate.day(4)}'")
    (found,) = estate.scan()
    assert (found.shape, found.since) == ("nulls", estate.day(4))


def test_odd_names_types_and_values_are_measured(estate):
    estate.run("CREATE TYPE shop.pay_kind AS ENUM ('credit_card', 'coupon', 'bank_transfer')")
    estate.build(
        "shop.odd",
        """SELECT sold_at AS "Sold At", amount::money AS "100% ""net"" :x", method::shop.pay_kind,
            CASE WHEN id % 50 = 0 THEN 'NaN' ELSE amount::float END AS period, ARRAY[id] AS ids,
            to_jsonb(id) AS doc, id::text::json AS raw, md5(id::text)::uuid AS "Order ID",
            (ARRAY['it''s', 'a\\b%s', 'ünï'])[1 + id % 3]::char(9) AS "group", NULL::int AS nothing
            FROM shop.sales""",
    )
    estate.bind("shop.odd")
    assert estate.scan("shop.odd") == []
    estate.run("""UPDATE shop.odd SET "100% ""net"" :x" = 1, period = 'Infinity', doc = NULL,
        method = 'coupon', "group" = replace("group", 'it''s', 'It''s')""")
    assert {each.column for each in estate.scan("shop.odd")} == {
        '100% "net" :x',
        "period",
        "doc",
        "method",
        "group",
    }
