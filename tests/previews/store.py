"""A small dbt project that does everything a preview must keep out of production."""

import os
import subprocess
from textwrap import dedent

import psycopg

from accounts.actors import COMMAND, WORKER
from approvals.proposals.drafts import ProposalDraft
from catalog.models import Connection
from connectors.dbt.artifacts import read_folder
from connectors.formats.patches import unified
from core.schemas import parse
from incidents.models import Incident
from previews import actions, runner
from spellbook.imports import from_dbt
from tests.warm_dbt import warm_dbt
from tests.world import draft, email

PAYMENTS = "models/stg_payments.sql"
GOOD = "select id, day, cents / 100.0 as amount, email from {{ source('raw', 'payments') }}\n"
BAD = GOOD.replace("100.0", "50.0")
AUDIT = "insert into store_raw.audit values ('{{ this }}')"
FILES = {
    "dbt_project.yml": f"""
        name: store
        profile: store
        on-run-start: ["insert into store_raw.audit values ('start')"]
        on-run-end: ["insert into store_raw.audit values ('end')"]
        data_tests: {{+store_failures: true}}
        models:
          store:
            +post-hook: "{AUDIT}"
            +grants: {{select: [reader]}}
    """,
    "macros/names.sql": """
        {% macro generate_schema_name(custom, node) -%}
          {{ 'store_marts' if custom == 'marts' else 'store' }}
        {%- endmacro %}
    """,
    "models/schema.yml": """
        sources:
          - {name: raw, schema: store_raw, tables: [{name: payments}]}
        models:
          - name: stg_payments
            columns: [{name: id, data_tests: [unique]}]
    """,
    "seeds/fees.csv": "kind,fee\ncard,1\n",
    PAYMENTS: BAD,
    "models/paid.sql": """
        {{ config(materialized='ephemeral') }} select * from {{ ref('stg_payments') }}
    """,
    "models/orders.sql": """
        {{ config(materialized='table', schema='marts', alias='fct_orders') }}
        select id, day, amount, email, fee from {{ ref('paid') }}, {{ ref('fees') }}
    """,
    "models/daily.sql": """
        {{ config(materialized='incremental', pre_hook="
            {% if is_incremental() %} delete from {{ this }} where day = 9 {% endif %}") }}
        select day, sum(amount) as revenue from {{ ref('orders') }}
        {% if is_incremental() %} where day not in (select day from {{ this }}) {% endif %}
        group by day
    """,
    "snapshots/history.sql": """
        {% snapshot history %}
        {{ config(target_schema='store', unique_key='id', strategy='check', check_cols='all') }}
        select distinct id, amount from {{ ref('orders') }}
        {% endsnapshot %}
    """,
}
FILES = {name: dedent(content).lstrip() for name, content in FILES.items()}
# Day 9 was loaded twice.
RAW = """
    CREATE ROLE store_dbt LOGIN;
    CREATE ROLE store_preview LOGIN IN ROLE pg_read_all_data;
    GRANT CREATE ON DATABASE warehouse TO store_dbt;
    CREATE SCHEMA store_raw AUTHORIZATION store_dbt;
    SET ROLE store_dbt;
    CREATE TABLE store_raw.audit (what text);
    CREATE TABLE store_raw.payments (id int, day int, cents int, email text, copy serial);
    INSERT INTO store_raw.payments
        SELECT n, n / 10, 100, 'buyer' || n || '@example.com' FROM generate_series(0, 99) n;
    INSERT INTO store_raw.payments
        SELECT id, day, cents, email FROM store_raw.payments WHERE day = 9;
    RESET ROLE;
"""
DEDUPLICATE = "DELETE FROM store_raw.payments WHERE copy > 100"
_EVERYTHING = """
    SELECT nspname, relname, c.oid, relacl::text, CASE WHEN relkind IN ('r', 'S') THEN
        query_to_xml(format('SELECT * FROM %I.%I', nspname, relname), true, false, '')::text END
    FROM pg_namespace n LEFT JOIN pg_class c ON n.oid = relnamespace
    WHERE nspname !~ '^pg_|information_schema' ORDER BY 1, 2
"""


def build(folder, warehouse):
    """Build production once. The unique test fails, and the tables are built all the same."""
    warehouse.run(RAW)
    host = psycopg.conninfo.conninfo_to_dict(warehouse.owner_url)["host"]
    output = f"type: postgres, host: {host}, port: 5432, dbname: warehouse, schema: store"
    secret = "password: \"{{ env_var('DBT_PW') }}\""
    profile = f"store: {{target: prod, outputs: {{prod: {{{output}, user: store_dbt, {secret}}}}}}}"
    for name, content in (FILES | {"profiles.yml": profile}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    done = subprocess.run(
        [warm_dbt(), "build", "--exclude-resource-type", "test"],
        cwd=folder,
        env=os.environ | {"DBT_PW": "hunter2", "DO_NOT_TRACK": "1"},
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stdout


class Store:
    def __init__(self, world, folder):
        self.world, self.folder = world, folder
        self.config = {"name": "dbt", "kind": "dbt_core", "project": str(folder)}
        self.config |= {"project_name": "store", "warehouse": "warehouse"}
        self.config["env"] = {"DBT_PW": "${STORE_PASSWORD}"}
        owners = {"store_raw.payments": "engineer", "store_marts.fct_orders": "finance"}
        owners |= dict.fromkeys(["store.stg_payments", "store.daily", "store.fees"], "owner")
        revenue = {"name": "revenue-fits", "asset": "store.daily", "kind": "metric", "max": 110}
        unique = {"name": "one-order", "asset": "store_marts.fct_orders", "kind": "unique"}
        world.apply(
            connections=[self.config],
            assets=[
                {"name": name, "owner": email(owner), "domain": "shop", "connection": "warehouse"}
                for name, owner in owners.items()
            ],
            checks=[
                revenue | {"sql": "SELECT sum(amount) FROM store_marts.fct_orders"},
                unique | {"column": "id"},
            ],
        )
        from_dbt(COMMAND, read_folder(folder / "target/manifest.json"))

    def configure(self, **settings):
        self.world.apply(connections=[self.config | settings])

    def confine(self):
        self.world.warehouse.run("CREATE SCHEMA spellbook_preview AUTHORIZATION store_preview")
        self.configure(preview_url="${PREVIEW_URL}")

    def connector(self):
        return Connection.objects.get(name="dbt").connector

    def incident(self, check="revenue-fits"):
        self.world.run_check(check)
        return Incident.objects.get()

    def diff(self, files=None):
        text = "".join(
            unified(path, FILES.get(path), content)
            for path, content in (files or {PAYMENTS: GOOD}).items()
        )
        step = {"key": "edit", "kind": "diff", "title": "Edit", "asset": "store.stg_payments"}
        return step | {"diff": text}

    def ask(self, incident, *steps, by=None, guards=(), **more):
        written = parse(ProposalDraft, draft(*steps, checks=[], **more))
        actor = self.world.actor(by) if by else WORKER
        return actions.request_preview(actor, incident, written, guards)

    def preview(self, incident, *steps, **more):
        """Whatever it finds, it must leave the whole warehouse as it was."""
        before = self.everything()
        preview = runner.run_now(self.ask(incident, *steps, **more))
        assert self.everything() == before
        return preview

    def everything(self):
        return self.world.warehouse.run(_EVERYTHING).fetchall()
