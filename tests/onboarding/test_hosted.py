"""`spellbook init` on the hosted warehouses' fakes. dbt has no adapter for them here."""

import json
from urllib.parse import urlsplit

import pytest
import yaml

from catalog.models import Connection
from tests.imports.samples import artifact, node
from tests.onboarding.projects import init, write
from tests.warehouses import hosted, servers, site  # noqa: F401

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore:Arrow output")]
GRANTS = {
    "snowflake": 'GRANT SELECT ON FUTURE TABLES IN SCHEMA "ANALYTICS"."SALES" TO ROLE',
    "bigquery": "GRANT `roles/bigquery.dataViewer` ON SCHEMA `",
    "databricks": "GRANT USE SCHEMA, SELECT ON SCHEMA `lake`.`sales` TO",
}


def output_for(server):
    fields = {name: value for name, value in server.config.items() if "SIGN_IN" not in value}
    address, kind = urlsplit(server.address), fields.pop("kind")
    if kind == "snowflake":
        fields |= {"protocol": "http", "host": address.hostname, "port": address.port}
        fields["password"] = server.password
    elif kind == "bigquery":
        fields |= {"method": "service-account-json", "keyfile_json": json.loads(server.secret)}
        fields["api_endpoint"] = server.address
    else:
        fields |= {"host": server.address, "token": server.secret}
    return fields | {"type": kind}


@hosted
@pytest.mark.django_db(transaction=True)
def test_it_watches_the_tables_of_the_last_manifest(site, tmp_path, capsys):  # noqa: F811
    database = site.connector.database_name()
    Connection.objects.all().delete()
    orders = node("model.store.orders", database=database, schema="sales")
    manifest = artifact("manifest", 12, nodes=orders)
    manifest["metadata"]["adapter_type"] = site.kind
    profiles = {"store": {"outputs": {"default": output_for(site.server)}}}
    files = {"profiles.yml": yaml.dump(profiles), "target/manifest.json": json.dumps(manifest)}
    write(tmp_path, files | {"dbt_project.yml": "{name: store, profile: store}"})

    init(tmp_path, "--yes")

    said = capsys.readouterr()
    assert "is used in its place" in said.err
    assert "Watching 1 table.\n" in said.out
    assert GRANTS[site.kind] in said.out
    assert "${dbt:" in str(Connection.objects.get(name="warehouse").config)
