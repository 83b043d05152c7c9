"""Each fake, holding what accounts.example.yaml asks of a real account."""

from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pkgutil import resolve_name

from aiosmtpd.controller import Controller

from demo.fakes.akeneo import FakeAkeneo
from demo.fakes.elasticsearch import FakeElasticsearch
from demo.fakes.kafka_connect import FakeKafkaConnect
from demo.fakes.kibana import FakeKibana
from demo.fakes.looker import FakeLooker
from demo.fakes.pagerduty import FakePagerDuty
from demo.fakes.prefect import FakePrefect
from demo.fakes.schema_registry import FakeSchemaRegistry
from demo.fakes.slack import FakeSlack
from demo.fakes.striim import FakeStriim
from demo.fakes.tableau import FakeTableau
from spellbook.runtime.stack import free_port
from tests.contracts.account import Account
from tests.fakes.airflow import FakeAirflow
from tests.fakes.dbt_cloud import FakeDbtCloud, run_results
from tests.fakes.github import REPOSITORY, FakeGitHub, changed_file
from tests.services import Mailbox
from tests.sources.systems import APP, SINK, schema
from tests.warehouses import key_pair


def _start(stack, patch, fake, *secrets, **settings):
    """Return a connection's settings, which refer to these attributes of the fake."""
    stack.enter_context(closing(fake))
    for name in secrets:
        patch.setenv(f"FAKE_{name}", getattr(fake, name))
    return settings | {name: f"${{FAKE_{name}}}" for name in secrets}


def slack(stack, patch):
    fake = FakeSlack(["U0MEMBER"], [])
    url = f"{fake.address}/api/"
    connection = _start(stack, patch, fake, "bot_token", "signing_secret", api_url=url)
    return Account("slack", {"connection": connection, "member": "U0MEMBER"})


def pagerduty(stack, patch):
    fake = FakePagerDuty([])
    connection = _start(stack, patch, fake, "routing_key", "api_key", events_url=fake.address)
    return Account("pagerduty", {"connection": connection})


def email(stack, patch):
    server = Controller(Mailbox(), "127.0.0.1", free_port(), ready_timeout=30)
    server.start()
    stack.callback(server.stop)
    connection = {"host": "127.0.0.1", "port": server.port, "security": "none"}
    return Account("email", {"connection": connection | {"sender": "spellbook@example.com"}})


def github(stack, patch):
    fake = FakeGitHub()
    fake.push(1, changed_file("orders.sql", "select 1\n", "select 2\n"))
    connection = _start(stack, patch, fake, "token", api_url=fake.address, repository=REPOSITORY)
    return Account("github", {"connection": connection, "pull_request": "1"})


def dbt_cloud(stack, patch):
    fake = FakeDbtCloud()
    fake.jobs[12] = ["dbt run"]
    connection = _start(stack, patch, fake, "token", url=fake.address, account=fake.account)
    built = run_results({"model.shop.orders": "success"}, which="run")
    entry = {"connection": connection, "job": "12"}
    return Account("dbt_cloud", entry, lambda run_id: fake.finish(run_id, built))


def prefect(stack, patch):
    fake = FakePrefect(api_key="pnu_secret")
    fake.api_key = "pnu_secret"
    fake.deploy("rebuild/production", {}, lambda: None)
    connection = _start(stack, patch, fake, "api_key", url=fake.api_url)
    return Account("prefect", {"connection": connection, "job": "rebuild/production"})


def airflow(stack, patch):
    fake = FakeAirflow(3)
    fake.dags["rebuild"] = {"is_paused": False}
    connection = _start(stack, patch, fake, "token", url=fake.address)
    entry = {"connection": connection, "job": "rebuild"}
    return Account("airflow", entry, lambda run_id: fake.move(run_id, "success", load="success"))


def warehouse(kind, name, stack, patch):
    # Imported only now, because the drivers are slow to import.
    make = resolve_name(f"tests.fakes.{kind}:{name}")
    fake = stack.enter_context(closing(make() if kind == "databricks" else make(key_pair())))
    fake.run("CREATE SCHEMA IF NOT EXISTS contract")
    fake.run("CREATE OR REPLACE TABLE contract.orders AS SELECT 1 AS id")
    patch.setenv("SIGN_IN", fake.secret)
    connection = {"url": fake.address} | fake.config
    return Account(kind, {"connection": connection, "table": "contract.orders"})


def elasticsearch(stack, patch):
    fake = FakeElasticsearch()
    fake.indices["orders"] = [{"at": datetime.now(UTC)}]
    connection = _start(stack, patch, fake, "api_key", url=fake.address)
    entry = {"connection": connection, "index": "orders", "date_field": "at"}
    return Account("elasticsearch", entry)


def system(kind, make, secrets, fill, stack, patch):
    fake = make()
    connection = _start(stack, patch, fake, *secrets, url=fake.address)
    fill(fake)
    return Account(kind, {"connection": connection})


_PASSWORD, _CLIENT = ["username", "password"], ["client_id", "client_secret"]
_SYSTEMS = {
    "kibana": (FakeKibana, ["api_key", "webhook_secret"], lambda fake: None),
    "akeneo": (partial(FakeAkeneo, {"price": "number"}), _CLIENT + _PASSWORD, lambda fake: None),
    "kafka_connect": (FakeKafkaConnect, _PASSWORD, lambda fake: fake.put("sink", SINK)),
    "looker": (FakeLooker, _CLIENT, lambda fake: fake.add_explore("m/orders", "shop.orders")),
    "schema_registry": (
        FakeSchemaRegistry,
        _PASSWORD,
        lambda fake: fake.add("payments-value", schema(id="long")),
    ),
    "striim": (FakeStriim, _PASSWORD, lambda fake: fake.apps.update({"ns.cdc": APP})),
    "tableau": (
        FakeTableau,
        ["token_name", "token_secret"],
        lambda fake: fake.add_workbook("Sales", "warehouse.shop.orders"),
    ),
}
FAKES = {
    **{
        each.__name__: each
        for each in (slack, pagerduty, email, github, dbt_cloud, prefect, airflow, elasticsearch)
    },
    **{kind: partial(system, kind, *how) for kind, how in _SYSTEMS.items()},
    "snowflake": partial(warehouse, "snowflake", "FakeSnowflake"),
    "bigquery": partial(warehouse, "bigquery", "FakeBigQuery"),
    "databricks": partial(warehouse, "databricks", "FakeDatabricks"),
}
