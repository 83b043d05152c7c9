"""Any one field of an imported file may be missing or of the wrong type, without a crash."""

import copy
from contextlib import suppress

import pytest
from django.db import transaction

from accounts.actors import COMMAND
from core.errors import Invalid
from spellbook import imports
from tests.imports.samples import (
    ORDERS,
    RAW,
    catalog,
    dataset,
    event,
    manifest,
    node,
    read,
    results,
    send,
)

pytestmark = pytest.mark.django_db
MISSING = object()
TEST = "test.store.unique_id"
MANIFEST = manifest(
    node(TEST, "", [ORDERS], test_metadata={"name": "unique"}, column_name="id"),
    orders="select id from db.app.raw",
    columns={"id": {"name": "id", "data_type": "int"}},
    config={"materialized": "table", "meta": {"owner": "owner@example.com"}, "tags": ["daily"]},
)
TIMING = [{"name": "execute", "started_at": "2025-03-01T04:00:00Z"}]
SCHEMA = {"fields": [{"name": "id", "type": "int"}]}
ASSERTIONS = {"assertions": [{"assertion": "not_null", "column": "id", "success": False}]}
FILES = {
    "manifest": MANIFEST,
    "catalog": catalog(id="text"),
    "run_results": results({ORDERS: "error", TEST: "fail"}, message="No.", timing=TIMING),
    "sources": results({RAW: "error"}, "sources", max_loaded_at_time_ago_in_s=9, timing=TIMING),
    "openlineage": event(
        [dataset("db.app.raw", schema=SCHEMA, dataQualityAssertions=ASSERTIONS)],
        [dataset("db.mart.orders", schema=SCHEMA)],
        kind="FAIL",
    ),
}


def damaged(value, replacement):
    """Each copy of `value` in which one field, at any depth, is replaced."""
    keys = value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)
    for key in keys:
        for inner in (replacement, *damaged(value[key], replacement)):
            changed = copy.copy(value)
            changed[key] = inner
            if inner is MISSING:
                del changed[key]
            yield changed


def import_file(name, document):
    return send(document) if name == "openlineage" else imports.from_dbt(COMMAND, read(document))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "replacement",
    [
        pytest.param(MISSING, id="missing"),
        *(pytest.param(each, marks=pytest.mark.thorough) for each in (None, 7, "x", [7], {"x": 7})),
    ],
    ids=repr,
)
def test_a_file_with_a_damaged_field_is_imported_or_refused(name, replacement):
    imports.from_dbt(COMMAND, read(manifest(), catalog(id="int")))
    if name != "manifest":
        import_file("manifest", MANIFEST)
    accepted = 0
    for document in damaged(FILES[name], replacement):
        with suppress(Invalid), transaction.atomic():
            import_file(name, document)
            accepted += 1
            transaction.set_rollback(True)
    assert accepted
