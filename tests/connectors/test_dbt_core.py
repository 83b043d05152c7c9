"""Real dbt Core against real PostgreSQL. Each invocation is slow, so each proves several things."""

import json

import psycopg
import pytest

from connectors.errors import ConnectorError
from connectors.jobs.dbt_core import DbtCoreConnection, artifacts_folder
from tests.connectors.launches import ending, launch_of, until
from tests.warm_dbt import INSTALLED_DBT

FILES = {
    "dbt_project.yml": "{name: shop, profile: shop, on-run-start: ['SELECT 1']}",
    "profiles.yml": """
        shop:
          target: nowhere
          outputs:
            prod:
              type: postgres
              host: "{{ env_var('HOST') }}"
              user: "{{ env_var('DBT_ENV_SECRET_USER') }}"
              password: ""
              port: 5432
              dbname: warehouse
              schema: shop
    """,
    "models/staged.sql": "SELECT id, email FROM shop.orders",
    "models/report.sql": "SELECT count(*) FROM {{ ref('staged') }}",
    "models/leaky.sql": "{{ config(materialized='table') }} SELECT email::int FROM shop.orders",
    "models/slow.sql": "{{ config(materialized='table') }} SELECT pg_sleep(600)::text",
    "models/echo.sql": "SELECT $j${{ tojson(var('given', none)) }}$j$::jsonb AS given",
    "models/schema.yml": "models: [{name: staged, columns: [{name: id, data_tests: [unique]}]}]",
}
SLEEPING = """
    SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = 'warehouse'
"""


@pytest.fixture
def system(warehouse, tmp_path, monkeypatch):
    project = tmp_path / "my project"
    (project / "models").mkdir(parents=True)
    for name, content in FILES.items():
        (project / name).write_text(content)
    address = psycopg.conninfo.conninfo_to_dict(warehouse.owner_url)
    monkeypatch.setenv("DBT_OWNER", address["user"])
    return DbtCoreConnection(
        name="dbt",
        kind="dbt_core",
        project=str(project),
        target="prod",
        executable=INSTALLED_DBT,
        env={"HOST": address["host"], "DBT_ENV_SECRET_USER": "${DBT_OWNER}"},
    )


def finish(system, launch):
    return ending(system, launch, system.start(launch).id)


def test_a_build_gets_its_values_unchanged_and_keeps_its_files_apart(system, warehouse, tmp_path):
    warehouse.remove_duplicate()
    given = ['it\'s "x"; $(id) \\ }} 😀 é\u2028\n', "2027-03-01", "no", 1e22, 7, None, {"a": True}]
    launch = launch_of("build -s staged+ echo --exclude gone", tmp_path / "runs", given=given)

    run = finish(system, launch)

    assert (run.status, run.summary) == ("done", "3 models built, 1 test passed.")
    assert warehouse.run("SELECT given FROM shop.echo").fetchone() == (given,)
    assert json.loads(run.dbt_results)["args"]["send_anonymous_usage_stats"] is False
    assert (artifacts_folder(launch) / "manifest.json").is_file()
    left = {path.name for path in (tmp_path / "my project").iterdir()}
    assert left == {"dbt_project.yml", "profiles.yml", "models"}


def test_rule_13_a_failure_names_nodes_and_quotes_no_row(system, tmp_path):
    run = finish(system, launch_of("dbt build --select staged+ leaky", tmp_path / "runs"))

    assert run.status == "failed"
    assert "Errored: leaky. Failed: unique_staged_id. Skipped: report." in run.summary
    assert b"first@example.com" in run.dbt_results
    assert "example.com" not in run.summary


@pytest.mark.thorough
def test_a_misspelt_name_fails_the_run_though_dbt_is_content(system, tmp_path):
    run = finish(system, launch_of("run --select 'staged reprot'", tmp_path / "runs"))

    assert (run.status, run.summary) == ("failed", "1 model built. dbt found nothing for “reprot”.")


@pytest.mark.thorough
def test_cancelling_ends_the_query_in_the_warehouse(system, warehouse, tmp_path):
    launch = launch_of("run --select echo slow", tmp_path / "runs")
    run = system.start(launch)
    until(lambda: warehouse.run(SLEEPING).fetchone() == (1,))
    assert system.poll(launch, run.id).summary == "Running: 1 of 2 finished."

    system.cancel(launch, run.id)

    run = ending(system, launch, run.id)
    assert run.status == "failed"
    assert run.summary.endswith("It was cancelled.")
    until(lambda: warehouse.run(SLEEPING).fetchone() == (0,))


@pytest.mark.thorough
def test_the_connection_test_reaches_the_warehouse(system):
    assert system.test() == "runs dbt, and dbt reaches its warehouse."
    with pytest.raises(ConnectorError, match="cannot reach its warehouse"):
        system.model_copy(update={"executable": "/bin/false"}).test()
