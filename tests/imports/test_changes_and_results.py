import pytest

from accounts.actors import COMMAND
from catalog.models import AssetChange
from catalog.selectors import asset_by_name
from core.errors import Invalid
from receipts.models import Entry
from spellbook import imports
from tests.imports.samples import (
    ORDERS,
    ORDERS_SQL,
    RAW,
    TOTALS,
    catalog,
    dataset,
    event,
    load,
    manifest,
    node,
    radius,
    read,
    results,
    send,
)

pytestmark = pytest.mark.django_db
UNIQUE = "test.store.unique_id"
WITH_A_TEST = manifest(
    node(UNIQUE, "", [ORDERS], test_metadata={"name": "unique"}, column_name="ID")
)


def changes():
    return list(AssetChange.objects.order_by("pk").values_list("kind", "columns"))


def findings(*documents):
    return {f.check: f for report in load(*documents).reports for f in report.findings}


@pytest.fixture
def received(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "incidents.alerting.reported_results.receive", lambda _, *given: calls.append(given) or []
    )
    return calls


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("/ 100", "/ 10", [("sql_edited", ["amount"])]),
        (", note", ", note, 1 as extra", [("sql_edited", ["extra"])]),
        ("'paid'", "'sent'", [("sql_edited", [])]),
        ("app.raw", "app.other", [("sql_edited", [])]),
        (" from", "\n\n  from", []),
    ],
)
def test_an_edit_names_its_columns_only_when_nothing_else_changed(old, new, expected):
    load(manifest())
    load(manifest(orders=ORDERS_SQL.replace(old, new)))
    assert changes() == expected
    assert Entry.objects.filter(event="change.recorded").count() == len(expected)


def test_a_manifest_that_was_not_compiled_keeps_what_is_known():
    load(manifest())
    assert not load(manifest(compiled_code=None)).changed_the_catalog
    assert radius(RAW, "note")["mart.orders"].columns == ["note"]
    load(manifest(orders="select 1 as id from db.app.raw", compiled_code=None))
    assert radius(RAW, "")["mart.orders"]
    assert radius(RAW, "note")["mart.orders"].is_assumed


def test_an_edited_macro_is_a_change_to_the_models_that_call_it():
    calling = manifest(depends_on={"nodes": [RAW], "macros": ["macro.store.cents"]})
    for body in ("x / 100", "x / 10"):
        load(calling | {"macros": {"macro.store.cents": {"macro_sql": body}}})
    assert AssetChange.objects.get().summary == "A macro that it calls was edited: cents."


def test_a_new_catalog_is_recorded_column_by_column():
    load(manifest(), catalog(ID="int", amount="int", note="text", old="date"))
    load(catalog(ID="text", amount_cents="int", note="text", new="bool"))
    assert changes() == [
        ("column_retyped", ["id"]),
        ("column_renamed", ["amount", "amount_cents"]),
        ("column_removed", ["old"]),
        ("column_added", ["new"]),
    ]


def test_a_catalog_with_no_date_is_recorded_too():
    load(manifest(), catalog(id="int"))
    undated = catalog(id="text")
    del undated["metadata"]["generated_at"]
    load(undated)
    assert changes() == [("column_retyped", ["id"])]


def test_a_removed_model_loses_its_lineage_and_keeps_its_asset():
    load(manifest(node("model.store.extra", "select id from db.mart.orders", [ORDERS])))
    load(manifest())
    assert set(radius(ORDERS)) == {"mart.totals"}
    assert "removed" in asset_by_name("mart.extra").changes.get().summary


@pytest.mark.parametrize(
    ("status", "expected"),
    [("pass", "passed"), ("warn", "warned"), ("fail", "failed"), ("error", "error")],
)
def test_a_dbt_test_becomes_a_finding_without_dbts_message(status, expected):
    load(WITH_A_TEST)
    found = findings(results({UNIQUE: status}, failures=3, message="Key (id)=(secret)"))[UNIQUE]
    assert (found.status, found.shape, found.column) == (expected, "duplicates", "id")
    assert (found.title, found.asset_id) == ("id is unique", asset_by_name(ORDERS).pk)
    assert "secret" not in repr(found)
    assert ("warned" in found.summary) == (status == "warn")


def test_skipped_models_are_the_damage_of_the_failure_above_them():
    found = findings(WITH_A_TEST, results({ORDERS: "error", TOTALS: "skipped", UNIQUE: "skipped"}))
    (failure,) = found.values()
    assert (failure.status, failure.shape) == ("failed", "build_error")
    assert failure.skipped_asset_ids == [asset_by_name(TOTALS).pk]


def test_a_stale_source_fails_and_an_unmeasured_one_is_an_error():
    stale = results({RAW: "error"}, "sources", max_loaded_at_time_ago_in_s=9000)
    found = findings(manifest(), stale)[RAW]
    assert (found.status, found.shape) == ("failed", "stale")
    assert found.summary == "Its newest row was 2 hours old."
    assert findings(results({RAW: "runtime error"}, "sources"))[RAW].status == "error"


def test_rule_9_generating_docs_passes_nothing():
    assert not load(WITH_A_TEST, results({ORDERS: "success"}, which="generate")).reports


def test_results_of_an_unknown_project_ask_for_its_manifest():
    with pytest.raises(Invalid, match="Add its manifest"):
        load(results({ORDERS: "error"}))


def test_results_are_passed_on_once_with_the_assets_that_were_written(received):
    artifacts = read(WITH_A_TEST, results({ORDERS: "success", UNIQUE: "fail"}))
    assert imports.from_dbt(COMMAND, artifacts).findings == {"failed": 1, "passed": 1}
    imports.from_dbt(COMMAND, artifacts)
    assert [written for _, written in received] == [[asset_by_name(ORDERS).pk]]
    assert Entry.objects.filter(event="import.results").count() == 1


def test_a_runs_events_are_merged_and_its_retries_count_once(received):
    send(event([dataset("db.a.in")], kind="START"))
    send(event([], [dataset("db.a.out")], kind="RUNNING"))
    assert (set(radius("a.in")), received) == ({"a.out"}, [])
    send(event())
    send(event())
    (([finding], written),) = received
    assert (finding.status, written) == ("passed", [asset_by_name("a.out").pk])


def test_a_writers_new_schema_is_a_change_and_a_late_event_does_not_undo_it():
    def written(day, *names):
        table = dataset("db.a.out", schema={"fields": [{"name": n, "type": n} for n in names]})
        return event([], [table], run=day, at=f"2025-03-0{day}T00:00:00+02:00")

    for each in (written("1", "a"), written("3", "a", "b"), written("2", "a")):
        send(each)
    assert changes() == [("column_added", ["b"])]


def test_a_status_or_node_that_is_not_known_is_left_out_and_said_so():
    imported = load(manifest(), results({ORDERS: "postponed", "model.store.other": "error"}))
    assert not imported.reports[0].findings
    assert ["1 result" in imported.notes[0], "“postponed”" in imported.notes[1]] == [True, True]
