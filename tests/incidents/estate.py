"""A small dbt project over real tables, built without dbt so that it is quick."""

from datetime import timedelta

from django.utils import timezone

from checks.monitors.scanning import scan
from incidents.models import Incident
from receipts import log
from receipts.proof import events
from spellbook import imports
from tests import snapshots
from tests.imports import samples
from tests.world import COMMAND, email

SOURCES = """
    DROP SCHEMA IF EXISTS app, mart CASCADE;
    CREATE SCHEMA app; CREATE SCHEMA mart;
    CREATE TABLE app.shops AS SELECT n AS id, 'Shop ' || n AS title FROM generate_series(1, 8) n;
    CREATE TABLE app.sales AS SELECT
        day * 1000 + n AS id,
        1 + n % 8 AS shop_id,
        (ARRAY['card', 'cash', 'voucher'])[1 + n % 3] AS method,
        (10 + (n * 7 + day) % 40)::numeric AS amount,
        'buyer' || n || '@example.com' AS email,
        date '{today}' - day + time '08:00' + n * interval '5 minutes' AS sold_at
    FROM generate_series(1, 45) day, generate_series(1, 120 + day % 4) n;
"""
MODELS = {
    "stg_sales": "select id as sale_id, shop_id, method, amount, email, sold_at from app.sales",
    "stg_shops": "select id as shop_id, title from app.shops",
    "sales": "select s.*, title from mart.stg_sales s left join mart.stg_shops using (shop_id)",
    "daily": "select sold_at::date as day, sum(amount) as revenue from mart.sales group by 1",
    "methods": "select sold_at::date as day, method, count(*) as n from mart.sales group by 1, 2",
}
TABLES = ["app.sales", "app.shops", *(f"mart.{name}" for name in MODELS)]


def key_of(table):
    schema, name = table.split(".")
    return f"source.store.app.{name}" if schema == "app" else f"model.store.{name}"


class Estate:
    def __init__(self, world):
        self.world, self.models, self.meta = world, dict(MODELS), {}
        self.yesterday = timezone.now().date() - timedelta(days=1)
        self.last_day = f"sold_at::date = '{self.yesterday}'"
        self.run(SOURCES.format(today=timezone.now().date()))
        world.warehouse.remove_duplicate()
        self._build_tables()
        snapshots.once_from_here(self._set_up)

    def _set_up(self):
        self.report()
        owned = {"connection": "warehouse", "domain": "shop", "owner": email("owner")}
        self.world.apply(
            connections=[
                {
                    "name": "warehouse",
                    "kind": "postgres",
                    "url": "${WAREHOUSE_URL}",
                    "monitors": "on",
                }
            ],
            assets=[{"name": name} | owned for name in TABLES],
        )

    def run(self, sql):
        self.world.warehouse.run(sql)

    def manifest(self):
        nodes, sources = {}, {}
        for table in TABLES:
            sql = self.models.get(table.removeprefix("mart."), "")
            parents = [key_of(other) for other in TABLES if other in sql.split()]
            node = samples.node(key_of(table), sql, parents, **self.meta.get(table, {}))
            (nodes if sql else sources).update(node)
        for name, column in (("stg_sales", "sale_id"), ("sales", "sale_id"), ("sales", "title")):
            generic, model = "not_null" if column == "title" else "unique", key_of(f"mart.{name}")
            nodes[f"test.store.{generic}_{name}"] = {
                "name": f"{generic}_{name}",
                "column_name": column,
                "test_metadata": {"name": generic},
                "depends_on": {"nodes": [model]},
            }
        manifest = samples.artifact("manifest", 12, nodes=nodes, sources=sources)
        manifest["metadata"]["generated_at"] = timezone.now().isoformat()
        return manifest

    def build(self, **edits):
        self.models |= edits
        self._build_tables()
        return self.report()

    def _build_tables(self):
        for name, sql in self.models.items():
            self.run(f"DROP TABLE IF EXISTS mart.{name}; CREATE TABLE mart.{name} AS {sql}")

    def report(self, statuses=None):
        """Import the manifest, and results such as {"test.store.unique_sales": "fail"}."""
        documents = [self.manifest()]
        if statuses:
            documents.append(samples.results(statuses))
            documents[-1]["metadata"] = documents[0]["metadata"] | {
                "dbt_schema_version": documents[-1]["metadata"]["dbt_schema_version"]
            }
        outcome = imports.from_dbt(COMMAND, samples.read(*documents))
        self.world.work()
        return outcome

    def scan(self):
        scan()
        self.world.work()

    def cause(self):
        history = log.history(Incident.objects.get().log_subject)
        return history.last(events.Diagnosed).event.causes[0]

    def close(self):
        self.run("DROP SCHEMA app, mart CASCADE")
