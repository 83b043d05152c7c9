"""The diagnosis measures its way upstream, with no monitor's help and no recorded change."""

import json
import re
from datetime import UTC, datetime, time, timedelta

import pytest

from catalog.selectors import asset_by_name
from checks.monitors.models import ScanUsage
from incidents.diagnosis.upstream import tables
from incidents.diagnosis.upstream.origins import find_origins
from incidents.models import Incident
from receipts import log
from receipts.models import Entry
from receipts.proof import events
from receipts.proof.evidence import DamagedValues, MissingRows, Period
from receipts.proof.records import Symptom
from tests.imports import samples
from tests.incidents.findings import finding, report

DUPLICATED = {"test.store.unique_sales": "fail"}
BROKEN = {"model.store.stg_sales": "error"}


def load_again(estate, amount="amount"):
    estate.run(
        f"INSERT INTO app.sales SELECT id, shop_id, method, {amount}, email, sold_at "
        f"FROM app.sales WHERE {estate.last_day}"
    )
    estate.build()


def test_a_duplicated_day_is_traced_to_its_source(world, estate):
    load_again(estate)
    estate.report(DUPLICATED)
    cause = estate.cause()
    (found,) = cause.evidence
    assert (cause.asset, cause.confidence) == ("app.sales", "likely")
    assert cause.title == f"app.sales has 121 duplicate rows on {estate.yesterday}"
    assert (found.key, found.surplus_rows, found.exact_copies) == (["id"], 121, 121)
    assert (found.period.column, found.period.start.date()) == ("sold_at", estate.yesterday)
    incident = Incident.objects.get()
    assert len(world.events(incident, events.Diagnosed)) == 1
    reply = world.browser("owner").get(
        f"/api/v1/incidents/{incident.pk}", headers={"Authorization": f"Bearer {world.token()}"}
    )
    assert reply.json()["diagnosis"]["causes"][0]["asset"] == "app.sales"
    assert ScanUsage.objects.get().seconds > 0


def test_rows_that_differ_are_not_called_copies(estate):
    load_again(estate, amount="amount + 1")
    estate.report(DUPLICATED)
    (found,) = estate.cause().evidence
    assert (found.surplus_rows, found.exact_copies) == (121, 0)


@pytest.mark.thorough
def test_a_join_is_followed_to_the_repeated_row_of_a_small_table(estate):
    estate.run("INSERT INTO app.shops VALUES (3, 'Shop 3, again')")
    estate.build()
    estate.report(DUPLICATED)
    assert estate.cause().title == "app.shops has 1 duplicate row"


@pytest.mark.thorough
def test_a_harmless_edit_does_not_take_the_blame_for_the_source(clock, estate):
    estate.report({"test.store.unique_sales": "pass"})
    clock.shift(timedelta(hours=1))
    estate.build(sales=estate.models["sales"].replace("title", "title, 1 as one"))
    load_again(estate)
    estate.report(DUPLICATED)
    assert (estate.cause().asset, estate.cause().confidence) == ("app.sales", "likely")


def test_an_edit_that_multiplies_rows_is_the_cause_and_gets_the_evidence(clock, estate):
    clock.shift(timedelta(hours=1))
    estate.build(sales=estate.models["sales"] + " cross join generate_series(1, 2) g")
    estate.report(DUPLICATED)
    cause = estate.cause()
    assert (cause.asset, cause.confidence, cause.evidence[0].kind) == (
        "mart.sales",
        "likely",
        "duplicates",
    )
    assert cause.change
    assert "It is not in mart.stg_sales and mart.stg_shops" in " ".join(cause.supporting)


@pytest.mark.thorough
def test_a_total_that_a_person_reports_is_traced_past_the_tables_that_hide_it(world, estate):
    load_again(estate)
    world.open("mart.daily", "Revenue looks high")
    world.work()
    assert estate.cause().asset == "app.sales"


@pytest.mark.parametrize(
    ("change", "evidence"),
    [
        ("RENAME amount TO amount_usd", {"column": "amount", "renamed_to": "amount_usd"}),
        ("DROP method", {"column": "method", "renamed_to": ""}),
        ("RENAME TO sales_old", {"kind": "missing_table"}),
    ],
)
def test_a_build_error_is_traced_to_what_is_missing(estate, change, evidence):
    estate.run(f"ALTER TABLE app.sales {change}")
    estate.report(BROKEN)
    cause = estate.cause()
    assert (cause.asset, cause.confidence) == ("app.sales", "likely")
    assert cause.evidence[0].model_dump().items() >= evidence.items()


@pytest.mark.thorough
def test_a_build_error_is_traced_to_a_new_type_far_upstream(estate):
    catalog = samples.catalog(id="integer", amount="numeric")
    catalog["sources"] = {"source.store.app.sales": catalog["sources"][samples.RAW]}
    samples.load(estate.manifest(), catalog)
    estate.run("ALTER TABLE app.sales ALTER amount TYPE text")
    estate.report({"model.store.daily": "error"})
    assert estate.cause().title == "app.sales: amount changed from numeric to text"


@pytest.mark.thorough
def test_a_name_that_an_edit_got_wrong_is_not_blamed_on_the_source(clock, estate):
    clock.shift(timedelta(hours=1))
    estate.models["stg_sales"] = estate.models["stg_sales"].replace("amount", "amuont")
    estate.report(BROKEN)
    assert estate.cause().asset == "mart.stg_sales"


def test_a_typed_check_is_traced_along_its_column(world, estate):
    estate.run(f"UPDATE app.sales SET amount = null WHERE {estate.last_day} AND id % 2 = 0")
    estate.build()
    world.apply(
        checks=[{"name": "c", "asset": "mart.sales", "kind": "not_null", "column": "amount"}]
    )
    world.run_check("c")
    assert estate.cause().title == f"app.sales: amount is null in 60 rows on {estate.yesterday}"


def test_a_new_spelling_is_found_at_the_source(world, estate):
    estate.run(f"UPDATE app.sales SET method = 'CARD' WHERE {estate.last_day} AND method = 'card'")
    estate.build()
    report(world, finding("mart.methods", "bad_values", column="method"))
    cause = estate.cause()
    assert (cause.asset, cause.evidence[0].old, cause.evidence[0].new) == (
        "app.sales",
        "card",
        "CARD",
    )


@pytest.mark.parametrize(
    ("label", "rows", "old"),
    [
        ("e-voucher", "sold_at::time > '10:00'", "voucher"),
        ("e-voucher", "id % 2 = 0", None),  # Both go on.
        ("no voucher", "sold_at::time > '10:00'", None),
    ],
)
def test_a_label_that_takes_over_within_a_day_is_a_new_spelling(world, estate, label, rows, old):
    where = f"{estate.last_day} AND method = 'voucher' AND {rows}"
    estate.run(f"UPDATE app.sales SET method = '{label}' WHERE {where}")
    estate.build()
    report(world, finding("mart.methods", "bad_values", column="method"))
    cause = estate.cause()
    assert (cause.asset, getattr(cause.evidence[0], "old", None)) == ("app.sales", old)

    # Also where the source's own monitor has called it a new category.
    said = [DamagedValues(column="method", damage="new_category", rows=30)]
    about = {"asset": "app.sales", "shape": "bad_values", "column": "method"}
    [origin] = find_origins([Symptom(**about, failed_at=datetime.now(UTC), evidence=said)])
    assert getattr(origin.evidence[0], "old", None) == old


def test_rule_13_no_label_of_a_personal_column_is_read(world, estate):
    estate.run("UPDATE app.sales SET email = 'secret-one'")
    estate.run(f"UPDATE app.sales SET email = 'SECRET-ONE' WHERE {estate.last_day}")
    estate.build()
    report(world, finding("mart.sales", "bad_values", column="email"))
    stored = [entry.read().model_dump_json() for entry in Entry.objects.all()]
    assert "secret-one" not in json.dumps([stored, Incident.objects.get().origins]).lower()


@pytest.mark.thorough
def test_a_stale_table_is_traced_to_the_load_that_stopped(world, estate):
    estate.run(f"DELETE FROM app.sales WHERE sold_at > date '{estate.yesterday}' - 2")
    estate.build()
    report(world, finding("mart.daily", "stale"))
    assert (estate.cause().asset, estate.cause().evidence[0].kind) == ("app.sales", "stopped_load")


def test_a_limit_is_said_and_never_read_as_clean(estate, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLES", 1)
    load_again(estate)
    estate.report(DUPLICATED)
    cause = estate.cause()
    assert (cause.asset, cause.confidence) == ("mart.sales", "possible")
    assert "could not be measured. The diagnosis had read its 1 tables" in cause.against[0]


def test_a_warehouse_whose_monitors_are_off_gets_no_query(world, estate):
    connection = {"name": "warehouse", "kind": "postgres", "url": "${WAREHOUSE_URL}"}
    world.apply(connections=[connection | {"monitors": "off"}])
    load_again(estate)
    estate.report(DUPLICATED)
    assert log.history(Incident.objects.get().log_subject).diagnosed_cause() is None
    assert not ScanUsage.objects.exists()


@pytest.mark.thorough
def test_a_column_that_an_edit_renamed_is_traced_from_the_model_that_it_broke(clock, estate):
    estate.scan()
    clock.shift(timedelta(hours=1))
    estate.meta = {"mart.sales": {"columns": {"gross": {}}}}
    estate.models["sales"] = estate.models["sales"].replace("s.*", "sale_id, amount as gross")
    estate.run("ALTER TABLE mart.sales RENAME amount TO gross")
    estate.report({"model.store.daily": "error"})
    cause = estate.cause()
    assert (cause.asset, bool(cause.change)) == ("mart.sales", True)
    assert (cause.evidence[0].column, cause.evidence[0].renamed_to) == ("amount", "gross")


def test_an_input_is_dated_by_the_column_that_dates_the_fault(world, estate):
    estate.run("ALTER TABLE app.sales ADD loaded_at timestamptz")
    estate.run("UPDATE app.sales SET loaded_at = sold_at::date - (id % 9) * interval '1 day'")
    estate.meta = {"app.sales": {"loaded_at_field": "loaded_at"}}
    estate.run(f"DELETE FROM app.sales WHERE {estate.last_day} AND id % 5 = 0")
    estate.build()
    start = datetime.combine(estate.yesterday, time(), UTC)
    period = Period(column="sold_at", start=start, end=start + timedelta(days=1))
    lost = MissingRows(rows=97, period=period)
    symptom = Symptom(asset="mart.sales", shape="volume", failed_at=start, evidence=[lost])
    (origin,) = [each for each in find_origins([symptom]) if each.is_certain]
    assert origin.asset_id == asset_by_name("app.sales").pk
    assert (origin.evidence[0].rows, origin.evidence[0].period.column) == (97, "sold_at")


@pytest.mark.thorough
def test_the_evidence_says_each_thing_once(clock, world, estate):
    estate.scan()
    clock.shift(timedelta(minutes=20))
    estate.build(stg_sales=estate.models["stg_sales"].replace("amount", "amount::int as amount"))
    estate.scan()
    page = world.browser("owner").get(Incident.objects.get().get_absolute_url()).text
    said = " ".join(re.findall(r'<ul class="evidence">.*?</ul>', page, re.DOTALL))
    assert said.count("amount changed from numeric to integer") == 1
    assert (said.count("is the first table"), "furthest upstream" in said) == (1, False)
