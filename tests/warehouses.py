"""The `site` fixture: the same tables on PostgreSQL, on fakesnow and on two more fakes."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pydantic import TypeAdapter

from catalog.models import Connection
from checks.kinds import CheckSpec
from checks.scan import measure
from connectors.transport import http
from receipts.proof.records import CheckDefinition, Source

HOSTED = ["snowflake", "bigquery", "databricks"]
everywhere = pytest.mark.parametrize("site", ["postgres", *HOSTED], indirect=True)
hosted = pytest.mark.parametrize("site", HOSTED, indirect=True)
COUNT = {"kind": "row_count", "min": 1}


def only(kind):
    return pytest.mark.parametrize("site", [kind], indirect=True)


@cache
def key_pair(name="ours"):
    key = rsa.generate_private_key(65537, 2048)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    pem = key.private_bytes(*form, serialization.NoEncryption()).decode()
    locked = key.private_bytes(*form, serialization.BestAvailableEncryption(b"open")).decode()
    return SimpleNamespace(pem=pem, locked=locked, public=key.public_key())


def tables(now):
    def ago(**span):
        return f"'{(now - timedelta(**span)).replace(tzinfo=None)}+00:00'"

    return f"""
        CREATE SCHEMA sales;
        CREATE TABLE sales.orders (
            id int, email text, region text, "Net Total" decimal(10, 2), day date,
            updated_at timestamptz);
        INSERT INTO sales.orders VALUES
            (1, 'first@example.com', 'north', 1.50, '2020-01-01', {ago(hours=3)}),
            (2, '***', 'south', 2, '{now.date()}', {ago(hours=2)}),
            (2, '***', 'south', 2, '{now.date()}', {ago(minutes=150)}),
            (3, NULL, 'east', 3, NULL, {ago(days=-900)}),
            (3, NULL, 'west', NULL, NULL, {ago(days=9)}),
            (NULL, 'o''b@example.com', NULL, NULL, NULL, NULL);
        CREATE TABLE sales.copy AS SELECT * FROM sales.orders WHERE id < 3;
        CREATE TABLE sales.empty AS SELECT * FROM sales.orders WHERE id < 0
    """


@pytest.fixture(scope="module")
def servers(request):
    """Each starts when it is first needed, since its driver is slow to import."""

    @cache
    def server(kind):
        if kind == "snowflake":
            from tests.fakes.snowflake import FakeSnowflake

            made = FakeSnowflake(key_pair())
        elif kind == "bigquery":
            from tests.fakes.bigquery import FakeBigQuery

            made = FakeBigQuery(key_pair())
        elif kind == "databricks":
            from tests.fakes.databricks import FakeDatabricks

            made = FakeDatabricks()
        else:
            real = request.getfixturevalue("warehouse_server")
            made = SimpleNamespace(run=real.run, secret=real.url, reset=list)
            made.address, made.config = "${SIGN_IN}", {"kind": "postgres"}
            made.close = lambda: real.run("DROP SCHEMA sales CASCADE")
        made.now = datetime.now(UTC).replace(microsecond=0)
        made.run(tables(made.now))
        return stack.enter_context(closing(made))

    with ExitStack() as stack:
        yield server


class Site:
    def __init__(self, server):
        self.server, self.kind = server, server.config["kind"]
        self.configure()

    def configure(self, **changes):
        config = {"name": "w", "url": self.server.address} | self.server.config | changes
        stored = {"kind": self.kind, "config": config}
        self.connector = Connection.objects.update_or_create(stored, name="w")[0].connector

    def define(self, rule, table="sales.orders"):
        spec = TypeAdapter(CheckSpec).validate_python({"name": "c", "asset": "a"} | rule)
        sources = [
            Source(connection="w", address=self.connector.address, table=name)
            for name in (table, rule.get("other", table))
        ]
        return CheckDefinition(name="c", asset="a", sources=sources, rule=spec.rule())

    def check(self, *rules, table="sales.orders", timeout=30):
        definitions = [self.define(rule, table) for rule in rules]
        results = measure(definitions, timeout)
        return [results[definition.digest()] for definition in definitions]

    def error(self, rule=COUNT, **options):
        (verdict,) = self.check(rule, **options)
        assert verdict[:2] == ("error", None)
        return verdict.summary


@pytest.fixture
def site(request, servers, db, monkeypatch):
    server = servers(request.param)
    server.reset()
    server.outage = None
    monkeypatch.setenv("SIGN_IN", server.secret)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0.01)
    return Site(server)


def metric(sql, **more):
    return {"kind": "metric", "sql": sql, **more}


def pattern(**rule):
    return {"kind": "pattern", "column": "email", **rule}
