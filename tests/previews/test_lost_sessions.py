"""A preview that loses the warehouse still gets its scratch schema removed. No dbt runs here."""

import time
from contextlib import closing

import psycopg
import pytest

from connectors.errors import Unreachable
from connectors.previews import sandbox, scratch
from connectors.previews.limits import CannotPreview
from previews import runner
from previews.models import SandboxPreview
from tests.previews.samples import connect_project
from tests.previews.test_scratch import CONFINED, held, login, scratch_tables


def end_sessions(warehouse):
    ours = "pg_stat_activity WHERE starts_with(application_name, 'spellbook-preview')"
    warehouse.run(f"SELECT pg_terminate_backend(pid, 5000) FROM {ours}")


def refuse(*_):
    raise Unreachable("It is down.")


@pytest.fixture(autouse=True)
def no_schema_afterwards(warehouse):
    yield
    warehouse.run(f"DROP SCHEMA IF EXISTS {scratch.SCHEMA} CASCADE")


def test_a_new_session_removes_the_schema(warehouse):
    with held(warehouse):
        assert scratch_tables(warehouse)
        end_sessions(warehouse)

    assert scratch_tables(warehouse) == []


@pytest.fixture(params=[None, "confined"])
def role(request, warehouse):
    if request.param:
        warehouse.run(CONFINED)
    yield request.param
    if request.param:
        warehouse.run("DROP OWNED BY confined, helper CASCADE; DROP ROLE confined, helper")


def test_a_query_that_outlives_dbt_is_ended_and_a_waiting_preview_is_not(
    warehouse, role, monkeypatch
):
    monkeypatch.setattr(scratch, "CLEAN_UP_SECONDS", 5)
    its, sleeping = login(warehouse, role), "SELECT FROM pg_stat_activity WHERE wait_event = %s"
    name = its.profiles()["shop"]["outputs"]["prod"]["application_name"]
    with psycopg.connect(its.url, application_name="spellbook-preview") as next_preview:
        with held(warehouse, role) as ours:
            with ours.transaction(writes=True) as db:
                db.run(f"CREATE TABLE {scratch.SCHEMA}.model AS SELECT 1")
            with closing(psycopg.connect(its.url, application_name=name)) as dbt:
                dbt.pgconn.send_query(f"SELECT pg_sleep(15) FROM {scratch.SCHEMA}.model".encode())
                while not next_preview.execute(sleeping, ["PgSleep"]).rowcount:
                    next_preview.rollback()
                    time.sleep(0.05)

        assert scratch_tables(warehouse) == []
        next_preview.rollback()
        assert next_preview.execute(sleeping, ["PgSleep"]).rowcount == 0


def test_a_worker_removes_it_once_the_warehouse_is_back(world, tmp_path, settings, monkeypatch):
    def lose_the_warehouse_while_dbt_runs(*_, **__):
        end_sessions(world.warehouse)
        outage.setattr(scratch, "connect", refuse)
        raise CannotPreview("dbt ended before it built anything in the scratch schema.")

    settings.RUNS_FOLDER = tmp_path / "runs"
    monkeypatch.setattr(sandbox, "login_for", lambda *_, **__: login(world.warehouse))
    monkeypatch.setattr(sandbox.Sandbox, "try_change", lose_the_warehouse_while_dbt_runs)
    with monkeypatch.context() as outage:
        preview = runner.run_now(connect_project(world, tmp_path).own_draft())
    assert (preview.status, bool(scratch_tables(world.warehouse))) == ("not_run", True)

    world.work()

    assert scratch_tables(world.warehouse) == []
    assert not runner.abandoned().exists()


def test_a_retry_that_finds_the_warehouse_down_leaves_the_clean_up_due(
    world, tmp_path, settings, monkeypatch
):
    settings.RUNS_FOLDER = tmp_path / "runs"
    monkeypatch.setattr(sandbox, "login_for", lambda *_, **__: login(world.warehouse))
    preview = connect_project(world, tmp_path).own_draft()
    # As a worker leaves them when it dies.
    SandboxPreview.objects.update(status="running", attempts=1, needs_clean_up=True)
    with monkeypatch.context() as outage:
        with held(world.warehouse):
            end_sessions(world.warehouse)
            outage.setattr(scratch, "connect", refuse)
        preview = runner.run_now(preview)
    assert (preview.status, bool(scratch_tables(world.warehouse))) == ("not_run", True)

    world.work()

    assert scratch_tables(world.warehouse) == []
