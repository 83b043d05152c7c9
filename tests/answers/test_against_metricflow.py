"""Spellbook's answers, beside MetricFlow's own from the semantic manifest that dbt writes."""

import json
import os
import subprocess
from datetime import date, datetime
from decimal import Decimal
from itertools import product

import pytest
import yaml
from metricflow.data_table.mf_table import MetricFlowDataTable
from metricflow.engine.metricflow_engine import MetricFlowEngine, MetricFlowQueryRequest
from metricflow.protocols.sql_client import SqlEngine
from metricflow.sql.render.postgres import PostgresSQLSqlPlanRenderer
from metricflow_semantics.model.dbt_manifest_parser import (
    parse_manifest_from_dbt_generated_manifest,
)
from metricflow_semantics.model.semantic_manifest_lookup import SemanticManifestLookup

from answers.selectors import metric_by_name
from tests.answers.project import COUNTRY, METRICS, MODELS, allow, ask, values
from tests.imports import samples
from tests.warm_dbt import warm_dbt

SINCE, UNTIL = date(2027, 1, 20), date(2027, 2, 10)


class Client:
    sql_engine_type, sql_plan_renderer = SqlEngine.POSTGRES, PostgresSQLSqlPlanRenderer()

    def __init__(self, warehouse):
        self.warehouse = warehouse

    def query(self, stmt, **_):
        found = self.warehouse.run(stmt)
        names = [column.name for column in found.description]
        return MetricFlowDataTable.create_from_rows(names, found.fetchall())


def parsed_by_dbt(folder):
    (models := folder / "models").mkdir()
    for name in ("sales", "customers", "metricflow_time_spine"):
        (models / f"{name}.sql").write_text("select 1")
    spine = {
        "name": "metricflow_time_spine",
        "columns": [{"name": "date_day", "granularity": "day"}],
    }
    spine["time_spine"] = {"standard_granularity_column": "date_day"}
    semantic = [each | {"model": f"ref('{each['name']}')"} for each in MODELS]
    output = {"type": "postgres", "host": str(folder), "port": 5432, "user": "nobody"}
    output |= {"password": "", "dbname": "warehouse", "schema": "shop"}
    files = {
        "models/all.yml": {"models": [spine], "semantic_models": semantic, "metrics": METRICS},
        "dbt_project.yml": {"name": "store", "profile": "store"},
        "profiles.yml": {"store": {"target": "dev", "outputs": {"dev": output}}},
    }
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content))
    quiet = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    command = [warm_dbt(), "parse", "--no-version-check"]
    subprocess.run(command, cwd=folder, env=os.environ | quiet, check=True)
    return [(folder / f"target/{n}manifest.json").read_text() for n in ("", "semantic_")]


@pytest.mark.thorough
def test_every_type_of_metric_has_metricflows_answer(store, tmp_path):
    manifest, semantic_manifest = parsed_by_dbt(tmp_path)
    samples.load(json.loads(manifest))
    lookup = SemanticManifestLookup(parse_manifest_from_dbt_generated_manifest(semantic_manifest))
    engine = MetricFlowEngine(lookup, Client(store.warehouse))
    shapes = [(None, [], []), ("week", [COUNTRY], []), ("day", [], ["Côte d'Ivoire"])]
    for metric, (grain, group_by, countries) in product((m["name"] for m in METRICS), shapes):
        if not grain and metric_by_name(metric).needs_grain:
            continue
        columns = [*([f"metric_time__{grain}"] if grain else []), *group_by]
        request = MetricFlowQueryRequest.create(
            metric_names=[metric],
            group_by_names=columns,
            where_constraints=[f"{{{{ Dimension('{COUNTRY}') }}}} = $${c}$$" for c in countries],
            time_constraint_start=datetime.fromisoformat(str(SINCE)),
            time_constraint_end=datetime.fromisoformat(str(UNTIL)),
        )
        expected = {
            tuple(each.date() if isinstance(each, datetime) else each for each in key): value
            for *key, value in engine.query(request).result_df.rows
        }
        question = {"since": SINCE, "until": UNTIL, "grain": grain, "group_by": group_by}
        question["filters"] = [{"dimension": "country", "values": [c]} for c in countries]
        ours = values(ask(store, metric=metric, **question))
        assert any(expected.values()), metric
        assert {k: v if v is None else float(v) for k, v in ours.items()} == pytest.approx(
            {k: v if v is None else float(v) for k, v in expected.items()}, rel=1e-12
        ), (metric, grain)
        if group_by and metric != "refunds":
            # The query that counts rows compiles for each type, and hides no large group.
            allow(store, "analyst", COUNTRY, metric=metric)
            shown = values(ask(store, "analyst", metric, **question))
            assert shown == {key: value for key, value in ours.items() if "Iceland" not in key}

    [(by_hand,)] = store.warehouse.run(
        f"SELECT sum(amount) FROM shop.sales WHERE sold_at::date BETWEEN '{SINCE}' AND '{UNTIL}'"
    )
    assert values(ask(store, since=SINCE, until=UNTIL)) == {(): Decimal(by_hand)}
    assert metric_by_name("growth").formula.splitlines() == [
        "growth = revenue - before, where before is revenue 1 week earlier",
        "revenue = sum(amount) of sales",
    ]
    assert metric_by_name("web_revenue").formula.endswith("of sales where sale__channel = 'web'")
