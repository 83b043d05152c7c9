"""Small dbt artifacts and OpenLineage events."""

import json

from accounts.actors import COMMAND
from catalog.imports import column_lineage
from catalog.imports.dbt import import_dbt
from catalog.selectors import asset_by_name
from connectors.dbt.artifacts import read_artifacts
from connectors.formats.openlineage import read_events
from spellbook import imports
from spellbook.api.blast_radius import BlastRadius

RAW, ORDERS, TOTALS = "source.store.app.raw", "model.store.orders", "model.store.totals"
ORDERS_SQL = "select id, amount / 100 as amount, note from db.app.raw where state = 'paid'"


def artifact(kind, version, **content):
    metadata = {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{kind}/v{version}.json",
        "generated_at": "2025-03-01T05:00:00Z",
        "project_name": "store",
        "adapter_type": "postgres",
    }
    return {"metadata": metadata} | content


def node(key, sql="", parents=(), **more):
    name = key.split(".")[-1]
    return {
        key: {
            "name": name,
            "database": "db",
            "schema": "app" if key.startswith("source") else "mart",
            "original_file_path": f"models/mart/{name}.sql",
            "raw_code": sql,
            "compiled_code": sql,
            "depends_on": {"nodes": list(parents)},
        }
        | more
    }


def manifest(*more, orders=ORDERS_SQL, **about_orders):
    nodes = node(ORDERS, orders, [RAW], **about_orders)
    nodes |= node(TOTALS, "select sum(amount) as total from db.mart.orders", [ORDERS])
    for each in more:
        nodes |= each
    return artifact("manifest", 12, nodes=nodes, sources=node(RAW))


def catalog(**types):
    columns = {name: {"type": kind, "index": n} for n, (name, kind) in enumerate(types.items())}
    return artifact("catalog", 1, nodes={}, sources={RAW: {"columns": columns}})


def results(statuses, kind="run-results", which="build", **more):
    listed = [{"unique_id": key, "status": status} | more for key, status in statuses.items()]
    return artifact(kind, 3, results=listed, args={"which": which})


def read(*documents):
    return read_artifacts(("The file", json.dumps(each)) for each in documents)


def load(*documents, actor=COMMAND):
    imported = import_dbt(actor, read(*documents))
    column_lineage.trace_pending_columns()
    return imported


def dataset(name, namespace="postgres://db.example.com:5432", **facets):
    return {"namespace": namespace, "name": name, "facets": facets}


def event(inputs=(), outputs=(), kind="COMPLETE", run="1", at="2025-03-01T05:00:00Z"):
    return {
        "eventType": kind,
        "eventTime": at,
        "run": {"runId": run},
        "job": {"namespace": "jobs", "name": "load"},
        "inputs": list(inputs),
        "outputs": list(outputs),
    }


def send(*events):
    return imports.from_openlineage(COMMAND, read_events(json.dumps(events), "The file"))


def radius(name, column=""):
    return {each.name: each for each in BlastRadius.of(asset_by_name(name), column).downstream}
