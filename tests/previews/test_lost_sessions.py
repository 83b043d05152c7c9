"""A preview that loses the warehouse still gets its scratch schema removed. No dbt runs here."""

import pytest

from connectors.errors import Unreachable
from connectors.previews import sandbox, scratch
from connectors.previews.limits import CannotPreview
from previews import runner
from previews.models import SandboxPreview
from tests.previews.samples import connect_project
from tests.previews.test_scratch import held, login, scratch_tables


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
