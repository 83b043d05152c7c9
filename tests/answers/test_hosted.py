"""Answers in each hosted dialect: on fakesnow, and through the two other drivers on fakes."""

import json

import pytest

from accounts.actors import COMMAND, Actor
from accounts.models import Person
from answers import asking, requests, watching
from answers.questions import Question
from answers.selectors import metric_by_name
from answers.sources import MetricSource
from checks.scan import measure
from checks.selectors import freeze
from connectors.metrics.row_counts import PREFIX
from spellbook.settings_file.apply import apply_settings
from tests.answers import project
from tests.answers.project import metric, values
from tests.imports import samples
from tests.warehouses import hosted, servers, site  # noqa: F401
from tests.world import email

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore:Arrow output")]


@hosted
def test_every_type_of_metric_passes_the_guard_in_its_dialect(site):  # noqa: F811
    document = project.manifest()
    document["metadata"]["adapter_type"] = site.kind
    samples.load(json.loads(json.dumps(document).replace('\\"', "")))
    for name in (each["name"] for each in project.METRICS):
        source = MetricSource(metric_by_name(name))
        if (name, site.kind) == ("median_sale", "bigquery"):
            continue  # MetricFlow has only approximate percentiles there.
        by = [source.dimension("country").grouping]
        queries = [
            source.compiler.compile(each, grain="week", group_by=by, filters=by)
            for each in (name, PREFIX + name)
        ]
        assert len(source.tables_read(queries)) >= 2, name


@hosted
def test_a_question_is_answered_and_small_groups_are_left_out(site):  # noqa: F811
    database = site.connector.database_name()
    quote = "" if site.kind == "snowflake" else "`"
    relation = ".".join(f"{quote}{part}{quote}" for part in (database, "sales", "orders"))
    model = {
        "name": "orders",
        "node_relation": {"alias": "orders", "schema_name": "sales", "relation_name": relation},
        "depends_on": {"nodes": ["model.store.orders"]},
        "defaults": {"agg_time_dimension": "placed"},
        "primary_entity": "sale",
        "dimensions": [
            {"name": "placed", "type": "time", "expr": "day"}
            | {"type_params": {"time_granularity": "day"}},
            {"name": "region", "type": "categorical"},
        ],
        "measures": [{"name": "id_sum", "agg": "sum", "expr": "id"}],
    }
    place = {"database": database, "schema": "sales", "resource_type": "model"}
    nodes = samples.node("model.store.orders", relation_name=relation, **place)
    nodes |= samples.node("model.store.metricflow_time_spine", relation_name="sales.days", **place)
    manifest = samples.artifact("manifest", 12, nodes=nodes, semantic_models={"orders": model})
    manifest["metrics"] = {"metric.store.ids": metric("ids", measure="id_sum")}
    manifest["metadata"]["adapter_type"] = site.kind
    people = [{"email": email(role), "name": role} for role in ("owner", "analyst")]
    apply_settings(
        COMMAND, {"people": people, "ownership": [{"name": "all", "owner": email("owner")}]}
    )
    samples.load(manifest)
    analyst, owner = (Actor("browser", person=each) for each in Person.objects.order_by("email"))

    only = [{"dimension": "region", "values": ["south", "north", "o'b\\"]}]
    question = Question(metric="ids", period="this_month", grain="month", filters=only)
    month = site.server.now.date().replace(day=1)
    assert values(asking.ask(owner, question)) == {(month,): 4}
    ids = metric_by_name("ids")
    wanted = requests.PermissionRequest(grantee="everyone", dimensions=["region"])
    requests.request_permission(owner, ids, wanted)
    answer = asking.ask(analyst, question)
    assert (answer.rows, answer.notes[0]) == ([], asking.LEFT_OUT)
    requests.request_watch(owner, ids)
    [readings] = measure([freeze(watching.check_of(ids))], 30).values()
    assert readings.days == {}  # Its only recent rows are today's.
