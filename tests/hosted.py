"""A hosted warehouse's fake, with its roles and grants, connected as `cloud`."""

from contextlib import ExitStack, closing
from functools import cache
from pkgutil import resolve_name

import pytest

from connectors.transport import http
from tests.warehouses import HOSTED, key_pair
from tests.world import email

on_each = pytest.mark.parametrize("cloud", HOSTED, indirect=True)
FAKES = {
    "snowflake": "tests.fakes.snowflake_grants:FakeSnowflakeGrants",
    "bigquery": "tests.fakes.bigquery_grants:FakeBigQueryGrants",
    "databricks": "tests.fakes.databricks_grants:FakeDatabricksGrants",
}
TABLES = """
    CREATE SCHEMA crm;
    CREATE TABLE crm.people (id int, email text, score int NOT NULL);
    INSERT INTO crm.people VALUES (1, 'first@example.com', 7);
    CREATE TABLE crm.deals (id int);
    CREATE TABLE crm.scratch (id int)
"""


def on(*kinds):
    return pytest.mark.parametrize("cloud", kinds, indirect=True)


@pytest.fixture(scope="module")
def clouds():
    @cache
    def start(kind):
        keys = [] if kind == "databricks" else [key_pair()]
        return stack.enter_context(closing(resolve_name(FAKES[kind])(*keys)))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def cloud(request, clouds, world, monkeypatch):
    fake = clouds(request.param)
    fake.reset()
    fake.run(TABLES)
    monkeypatch.setenv("SIGN_IN", fake.secret)
    monkeypatch.setenv("GRANT_AS", getattr(fake, "grant_secret", ""))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0.001)
    fake.settings = {"name": "cloud", "url": fake.address, "monitors": "off"} | fake.config
    listed = {"domain": "shop", "connection": "cloud"}
    world.apply(
        connections=[fake.settings | fake.granting],
        assets=[
            {"name": "crm.people", "owner": email("owner")} | listed,
            {"name": "crm.deals", "owner": email("finance")} | listed,
        ],
    )
    yield fake
    fake.run("DROP SCHEMA crm CASCADE")
