import gzip
import json
from argparse import Namespace
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.transport.http import HttpConfig, HttpTransport

from catalog.imports import column_lineage
from catalog.models import Definition
from catalog.selectors import asset_by_name
from connectors.dbt.artifacts import read_folder
from connectors.formats import documents
from connectors.formats.openlineage import read_events
from core.errors import Invalid
from spellbook.cli import imports as command
from spellbook.cli.imports import report
from tests.imports.samples import (
    ORDERS,
    RAW,
    artifact,
    dataset,
    event,
    load,
    manifest,
    radius,
    read,
    results,
)
from tests.world import together

MANIFEST = json.dumps(manifest()).encode()
EVENT = event([dataset("db.a.in")], [dataset("db.a.out")])


@pytest.fixture
def ci(world):
    return Client(headers={"Authorization": f"Bearer {world.token(scopes=['ingest'])}"})


def upload(content, name="manifest.json"):
    return SimpleUploadedFile(name, content)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_the_real_openlineage_client_is_understood(world, live_server, compression):
    auth = {"type": "api_key", "apiKey": world.token(scopes=["ingest"])}
    config = {"url": live_server.url, "auth": auth, "compression": compression, "timeout": 60}
    client = OpenLineageClient(transport=HttpTransport(HttpConfig.from_dict(config)))
    common = {"run": Run(str(uuid4())), "job": Job("jobs", "export")}
    common |= {"eventTime": datetime.now(UTC).isoformat()}
    read = InputDataset("postgres://db.example.com:5432", "db.shop.orders")
    client.emit(RunEvent(eventType=RunState.START, inputs=[read], **common))
    written = OutputDataset("s3://exports", "orders.csv")
    client.emit(RunEvent(eventType=RunState.COMPLETE, outputs=[written], **common))
    client.close()
    assert "s3://exports/orders.csv" in radius("shop.orders")


def test_ci_uploads_artifacts_larger_than_other_requests_may_be(ci):
    padded = json.dumps(manifest() | {"docs": "x" * 3 * 2**20}).encode()
    ran = gzip.compress(json.dumps(results({ORDERS: "success"})).encode())
    reply = ci.post("/api/v1/imports/dbt", {"a": upload(padded), "b": upload(ran, "r.gz")})
    assert (reply.status_code, reply.json()["findings"]) == (200, {"passed": 1})
    assert ci.post("/api/v1/imports/dbt", padded, "application/json").status_code == 200
    assert ci.post("/api/v1/changes", padded, "application/json").status_code == 413


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MANIFEST[:-40], "cut short"),
        (gzip.compress(MANIFEST)[:-20], "cut short"),
        (b"", "is empty"),
        (b"[]", "is not dbt's"),
        (b"[" * 100_000, "nested too deeply"),
        (json.dumps(artifact("catalog", 1)).encode(), "not a whole"),
        (json.dumps(artifact("manifest", 6, nodes={})).encode(), "dbt 1.3 or later"),
        (json.dumps(artifact("run-results", 6, results=[{}])).encode(), "lacks its unique_id"),
    ],
    ids=range(8),
)
def test_one_bad_file_is_refused_by_name_and_nothing_is_imported(ci, content, cause):
    reply = ci.post("/api/v1/imports/dbt", {"a": upload(MANIFEST), "b": upload(content, "bad")})
    assert (reply.status_code, reply.json()["detail"][:3]) == (422, "bad")
    assert cause in reply.json()["detail"]
    assert not Definition.objects.exists()


def test_a_body_that_unpacks_beyond_the_limit_is_refused(ci):
    packed = gzip.compress(b" " * 33 * documents.MB)
    headers = {"Content-Encoding": "gzip"}
    reply = ci.post("/api/v1/lineage", packed, "application/json", headers=headers)
    assert (reply.status_code, "32 MB" in reply.json()["detail"]) == (413, True)


def test_a_batch_is_taken_whole_or_not_at_all(ci):
    reply = ci.post("/api/v1/lineage/batch", [EVENT, {"job": {"name": "x"}}], "application/json")
    assert (reply.status_code, "event 2" in reply.json()["detail"]) == (422, True)
    assert not Definition.objects.exists()
    assert ci.post("/api/v1/lineage/batch", [EVENT], "application/json").status_code == 200


@pytest.mark.parametrize(
    "content",
    [
        f"{json.dumps(EVENT)}\r\n\r\n{json.dumps(EVENT)}",
        json.dumps(EVENT, indent=2) * 2,
        json.dumps([EVENT, EVENT]),
        json.dumps({"events": [EVENT, EVENT], "totalCount": 2}),
    ],
    ids=["lines", "joined", "array", "listing"],
)
def test_events_are_read_however_they_were_saved(content):
    assert read_events(content, "") == read_events(json.dumps(EVENT), "") * 2


def test_imports_at_the_same_moment_make_each_asset_once(world):
    together(lambda: load(manifest()), lambda: load(manifest()))
    assert Definition.objects.count() == 3


def test_the_command_finds_the_target_folder_and_finishes_column_lineage(db, tmp_path, capsys):
    with pytest.raises(Invalid, match="holds no manifest"):
        read_folder(tmp_path)
    (tmp_path / "target").mkdir()
    (tmp_path / "target" / "manifest.json").write_text(MANIFEST.decode(), encoding="utf-16")
    command.dbt(Namespace(folder=tmp_path, no_wait=False))
    assert "2 of 2 done" in capsys.readouterr().out


def test_an_admin_uploads_sees_progress_and_follows_a_column(world):
    admin, form = world.browser("admin"), {"action": "dbt", "files": [upload(MANIFEST)]}
    assert world.browser("owner").get("/assets/import/").status_code == 403
    page = admin.post("/assets/import/", form, follow=True).text
    assert "3 assets added" in page
    assert "0 of 2 models" in page
    address = f"{asset_by_name(RAW).get_absolute_url()}?column=note"
    assert "column lineage is unknown" in admin.get(address).text
    column_lineage.trace_pending_columns()
    assert "1 of 2 downstream" in admin.get(address).text
    assert "amount / 100" in admin.get(asset_by_name(ORDERS).get_absolute_url()).text


def test_the_command_names_the_incident_though_the_server_read_the_results_first(world, capsys):
    run = (manifest(), results({ORDERS: "error", "saved_query.store.weekly": "no-op"}))
    report(read(*run))
    first = capsys.readouterr()
    report(read(*run))
    [incident] = [line for line in first.out.splitlines() if line.startswith("Incident ")]
    assert "dbt could not build mart.orders " in incident
    assert incident in capsys.readouterr().out
    assert "Left out" not in first.err
