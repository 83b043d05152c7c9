"""The worst faults must not be the quietest."""

import pytest

from checks.selectors import CheckState, check_by_name, freeze
from incidents.models import Incident
from incidents.selectors import open_incidents
from receipts.proof import events
from receipts.proof.encoding import NotVerified
from receipts.proof.rules import replay
from tests.incidents.findings import finding, report

KINDS = {
    "unique": {"kind": "unique", "column": "id"},
    "not_null": {"kind": "not_null", "column": "id"},
    "row_count": {"kind": "row_count", "max": 100},
    "freshness": {"kind": "freshness", "column": "placed_at", "max_age": "300d"},
    "pattern": {"kind": "pattern", "column": "email", "matches": "@"},
    "volume": {"kind": "volume"},
    "metric": {"kind": "metric", "sql": "select avg(id) from shop.orders", "max": 10},
    "parity": {"kind": "parity", "other": "shop.orders"},
}


@pytest.fixture(autouse=True)
def sound_orders(clock, world):
    world.warehouse.remove_duplicate()


def run(world, name="it", asset="shop.orders", **rule):
    if rule:
        world.apply(checks=[{"name": name, "asset": asset} | rule])
    world.run_check(name)
    return CheckState.of(freeze(check_by_name(name))).run


def add_table(world, name, select):
    world.warehouse.run(f"CREATE TABLE {name} AS {select}")
    world.apply(assets=[{"name": name, "domain": "shop", "connection": "warehouse"}])


@pytest.mark.parametrize("damage", ["DROP TABLE shop.orders", "TRUNCATE shop.orders"])
def test_a_table_that_is_dropped_or_emptied_opens_one_incident_at_once(wait, world, damage):
    world.apply(checks=[{"name": name, "asset": "shop.orders"} | KINDS[name] for name in KINDS])
    world.run_check(*KINDS)
    assert not Incident.objects.exists()
    world.warehouse.run(damage)
    wait(minutes=1)
    world.run_check(*KINDS)
    signals = world.events(Incident.objects.get(), events.SignalReceived)
    found = {logged.event.definition.name: logged.event.measurement.status for logged in signals}
    assert found == dict.fromkeys(KINDS, "failed")
    world.warehouse.reset()
    world.warehouse.remove_duplicate()
    wait(minutes=1)
    world.run_check(*KINDS)
    assert Incident.objects.get().phase == "recovered"


@pytest.mark.parametrize("kind", ["unique", "metric"])
def test_a_column_that_is_gone_opens_an_incident_that_ends_when_it_is_back(wait, world, kind):
    run(world, **KINDS[kind])
    world.warehouse.run("ALTER TABLE shop.orders RENAME id TO key")
    wait(minutes=1)
    assert run(world).status == "failed"
    (signal,) = world.events(Incident.objects.get(), events.SignalReceived)
    assert signal.event.symptom.shape == "schema"
    world.warehouse.run("ALTER TABLE shop.orders RENAME key TO id")
    wait(minutes=1)
    run(world)
    assert Incident.objects.get().phase == "recovered"


def test_a_table_that_has_always_been_empty_and_a_quiet_hour_open_nothing(wait, world):
    add_table(world, "shop.new", "SELECT 1 AS id WHERE false")
    quiet = {"kind": "metric", "sql": "select avg(id) from shop.orders where id = 1", "max": 5}
    assert run(world, **quiet).passed
    world.warehouse.run("DELETE FROM shop.orders WHERE id = 1")
    for _ in range(2):
        wait(hours=1)
        assert run(world, "new", "shop.new", kind="volume").status == "no_data"
        assert run(world).status == "no_data"
    assert not Incident.objects.exists()


def test_a_misspelt_check_raises_an_alarm_that_ends_when_it_is_corrected(wait, world):
    assert run(world, kind="unique", column="idd").status == "error"
    incident = Incident.objects.get()
    assert incident.title == "it cannot run on shop.orders"
    wait(minutes=1)
    run(world, **KINDS["unique"])
    assert world.receipt(incident).payload.outcome == "recovered"


def test_correcting_a_check_does_not_excuse_a_column_that_is_gone(wait, world):
    run(world, **KINDS["unique"])
    world.warehouse.run("ALTER TABLE shop.orders DROP id")
    wait(minutes=1)
    run(world)
    wait(minutes=1)
    assert run(world, kind="unique", column="email").passed
    assert Incident.objects.get().is_open


@pytest.fixture
def outage(world, wait, monkeypatch):
    add_table(world, "shop.other", "SELECT 1 AS id")
    world.apply(checks=[{"name": "other", "asset": "shop.other"} | KINDS["unique"]])
    monkeypatch.delenv("WAREHOUSE_URL")
    world.run_check("id-unique", "has-rows", "other")
    return lambda: monkeypatch.setenv("WAREHOUSE_URL", world.warehouse.url)


def test_a_blip_opens_nothing(wait, world, outage):
    outage()
    wait(minutes=5)
    assert CheckState.of(freeze(check_by_name("other"))).passed
    assert not Incident.objects.exists()


@pytest.mark.thorough
def test_an_outage_that_lasts_is_one_incident_which_ends_by_itself(wait, world, outage):
    for _ in range(3):
        wait(minutes=5)
    incident = Incident.objects.get()
    assert incident.title == "3 checks cannot run on shop.orders and shop.other"
    outage()
    wait(hours=1)
    assert world.receipt(incident).payload.outcome == "recovered"


def test_a_failure_that_an_outage_hid_gets_an_incident_of_its_own(wait, world, outage):
    wait(minutes=5)
    first = Incident.objects.get()
    world.warehouse.run("INSERT INTO shop.orders (id) VALUES (1)")
    outage()
    wait(hours=1)
    assert world.receipt(first).payload.outcome == "recovered"
    assert open_incidents().get().title == "id-unique is failing on shop.orders"


def test_errors_with_different_causes_are_different_incidents(wait, world):
    run(world, "zero", kind="metric", sql="select 1 / (count(*) - 2) from shop.orders", min=0)
    run(world, "regex", kind="pattern", column="email", matches="(")
    wait(minutes=5)
    assert sorted(incident.title.split()[0] for incident in open_incidents()) == ["regex", "zero"]


def test_a_dbt_test_that_errors_twice_opens_an_incident(wait, world):
    assert report(world, finding("revenue", status="error")) == []
    wait(hours=1)
    (opened,) = report(world, finding("revenue", status="error"))
    wait(hours=1)
    report(world, finding("revenue", status="passed"))
    assert Incident.objects.get(pk=opened).phase == "recovered"


def test_rule_9_the_verifier_lets_only_an_error_be_cleared(wait, world):
    run(world, kind="unique", column="idd")
    wait(minutes=1)
    run(world, **KINDS["unique"])
    entries = [logged.entry for logged in world.receipt(Incident.objects.get()).history.logged]
    signal = next(entry for entry in entries if entry.event == "incident.signal")
    signal.data["measurement"]["status"] = "failed"
    with pytest.raises(NotVerified, match="it had not only errored"):
        replay(entries)


@pytest.mark.parametrize(
    ("sql", "more", "summary"),
    [
        ("select 'NaN'::float8", {"min": 0}, "Measured NaN."),
        ("select 'NaN'::numeric", {}, "Measured NaN."),
        ("select 'Infinity'::float8", {"min": 0}, "Measured Infinity."),
        (
            "select id, case id when 1 then '-Infinity'::float8 else -4 end from shop.orders",
            {"min": 0, "segment_by": ["id"]},
            "id=1 is -Infinity. id=2 is -4; expected at least 0.",
        ),
    ],
)
def test_a_nan_or_an_infinity_fails_at_once(world, sql, more, summary):
    found = run(world, kind="metric", sql=sql, **more)
    assert (found.status, found.summary) == ("failed", summary)
    assert Incident.objects.get().is_open


def test_parity_reads_money_and_infinite_times_and_fails_on_nan(world):
    rows = "SELECT 1.5::money m, 'NaN'::float8 f, unnest('{infinity,2020-01-01}'::timestamptz[]) t"
    add_table(world, "shop.a", rows)
    add_table(world, "shop.b", rows)
    parity = {"asset": "shop.a", "kind": "parity", "other": "shop.b"}
    money = run(world, "m", compare="sum", column="m", **parity)
    assert (money.status, money.summary) == ("passed", "The sum of m is 3 here and 3 in shop.b.")
    assert run(world, "t", compare="newest", column="t", **parity).passed
    nan = run(world, "f", compare="sum", column="f", **parity)
    assert (nan.status, nan.summary) == ("failed", "The sum of f is NaN here.")


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_number_is_read_as_a_unix_time(world, per_second):
    moment = f"(extract(epoch FROM now() - interval '2 hours') * {per_second})::bigint"
    add_table(world, "shop.events", f"SELECT {moment} AS at")
    age = run(world, "age", "shop.events", kind="freshness", column="at", max_age="1h")
    assert (age.status, round(age.value / 3600, 1)) == ("failed", 2)
    assert run(world, "n", "shop.events", kind="volume", column="at", window="3h", min=1).value == 1
