"""Rule 11 after a restore. The database is dumped and restored by PostgreSQL's own programs."""

import subprocess
import uuid
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
from django.db import connection
from django.utils import timezone

from approvals.execution import stop
from approvals.models import DatabaseIdentity, RestoredStep, Revision
from spellbook.diagnostics import doctor
from spellbook.runtime import binaries
from tests import snapshots
from tests.execution.test_planned import change
from tests.fakes.dbt_cloud import FakeDbtCloud
from tests.releases.test_releases import use_database
from tests.shop import ADD_ONE, SQL_CLASS, job, sql
from tests.world import manual


@pytest.fixture
def back_up(world, postgres, tmp_path):
    """Returns a function that restores the backup into a new database, and moves Django there."""
    usual, server = connection.settings_dict["NAME"], postgres.rpartition("/")[0]

    def run(program, database, *arguments):
        path = binaries.postgres_client(program, connection.pg_version // 10_000)
        subprocess.run([path, f"--dbname={server}/{database}", *arguments], check=True)

    def back_up():
        world.work()
        run("pg_dump", usual, "--format=custom", f"--file={tmp_path / 'dump'}")
        return restore

    def restore():
        name = f"restored_{uuid.uuid4().hex}"
        with psycopg.connect(postgres, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        run("pg_restore", name, tmp_path / "dump")
        use_database(name)

    yield back_up
    use_database(usual)


def lift(world):
    stop.lift(world.actor("admin"), stop.current().pk)


def approved_under_the_stop(world, shop, *steps):
    stop.pull(world.actor("oncall"), "For the backup.")
    proposal = shop.propose(*steps)
    world.approve(proposal, "owner")
    return proposal


def problems():
    return " ".join(verdict.text for verdict in doctor.examine() if verdict.remedy)


def test_rule_11_what_ran_since_the_backup_is_recognised_and_the_rest_runs(world, shop, back_up):
    steps = [sql("add", ADD_ONE), job("run", after=["add"]), sql("more", ADD_ONE, after=["run"])]
    proposal = change(world, *steps)
    restore = back_up()
    shop.prefect.is_working.clear()
    world.approve(proposal, "owner")
    world.work()
    assert (shop.prices()[0], len(shop.prefect.runs)) == (101, 1)

    restore()
    assert "The database was restored" in problems()
    assert "holds 1 change that Spellbook made and this database has no record of" in problems()
    world.work()
    world.approve(proposal, "owner")
    shop.prefect.is_working.set()
    shop.work()
    assert set(world.steps(proposal).values()) == {"waiting"}
    lift(world)
    shop.work()

    assert (shop.prices()[0], shop.ran) == (102, ["reprice"])
    assert set(world.steps(proposal).values()) == {"done"}
    assert "It had already run" in world.step(proposal, "add").note
    assert "It changed 1 row" in world.step(proposal, "add").note
    assert "already" not in world.step(proposal, "more").note
    assert "restored" not in problems()
    assert "no record" not in problems()
    world.receipt(proposal.case)


@pytest.mark.thorough
def test_rule_11_a_new_step_with_a_lost_ones_ids_is_no_repeat(world, shop, back_up):
    restore = back_up()
    lost = world.step(shop.carried_out(sql(statement=ADD_ONE), job("run")))
    restore()
    world.work()
    lift(world)
    new = world.step(shop.carried_out(sql(statement=ADD_ONE), job("run")))
    assert (new.pk, new.proposal_id, new.written) == (lost.pk, lost.proposal_id, lost.written)
    assert (shop.prices()[0], shop.ran) == (102, ["reprice", "reprice"])


def test_rule_11_a_restore_that_leaves_no_sign_repeats_nothing_and_doctor_sees_it(world, shop):
    proposal = shop.propose(sql(statement=ADD_ONE))
    world.work()
    go_back = snapshots.keep()
    world.revise(proposal, sql(statement=ADD_ONE, row_limit=5), checks=["priced"])
    world.approve(proposal, "owner")
    shop.work()
    go_back()
    assert "no record of: 1 row of shop.prices" in problems()
    world.approve(proposal, "owner")
    shop.work()
    assert (shop.prices()[0], world.steps(proposal)) == (101, {"fix": "done"})


def test_an_approval_from_before_a_restore_is_asked_for_again(world, shop):
    proposal = approved_under_the_stop(world, shop, sql(statement=ADD_ONE))
    restored_here(world)
    assert "revoked since are live again" in world.browser("admin").get("/stop/").text
    lift(world)
    shop.work()
    assert (shop.prices()[0], world.asked(proposal)) == (100, {"fix": ["owner"]})
    world.approve(proposal, "owner")
    shop.work()
    assert shop.prices()[0] == 101
    stop.pull(world.actor("oncall"), "Something else.")
    assert "live again" not in world.browser("admin").get("/stop/").text


def restored_here(world):
    """As if the rows had been copied from another database."""
    world.work()
    DatabaseIdentity.objects.update(fingerprint="another")
    world.work()


@pytest.mark.parametrize("doubt", ["a person's step", "an old run", "dbt Core", "an upgrade"])
def test_rule_11_where_no_system_would_know_a_repeat_its_approvers_are_asked_again(
    world, shop, doubt
):
    if doubt == "dbt Core":
        dbt = {"name": "dbt", "kind": "dbt_core", "project": "/srv/dbt"}
        listing = {"name": "reprice", "connection": "dbt", "runs": "run", "rerunnable": True}
        world.apply(connections=[dbt], jobs=[listing | {"writes": ["shop.prices"]}])
    step = manual(asset="shop.prices") if doubt == "a person's step" else job()
    proposal = approved_under_the_stop(world, shop, step, sql("known"))
    if doubt == "an old run":
        Revision.objects.update(created_at=timezone.now() - timedelta(days=8))
    if doubt == "an upgrade":
        RestoredStep.objects.create(step=world.step(proposal), is_from_before_upgrade=True)
    restored_here(world)
    lift(world)
    world.work()

    assert world.asked(proposal) == {"fix": ["owner"], "known": ["owner"]}
    assert shop.prefect.runs == {}
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    assert "may have" in world.step(proposal).progress
    assert f"<b>{world.step(proposal).progress}</b>" in page
    assert "Nothing can tell whether these ran after the backup: “Step fix”" in problems()


def test_rule_11_after_a_restore_nothing_runs_unasked_for_an_incident_from_before_it(world, shop):
    shop.set_level(3)
    shop.open_class(SQL_CLASS)
    incident = world.open("shop.prices")
    restored_here(world)
    lift(world)
    old = shop.propose(sql(statement=ADD_ONE), incident=incident)
    world.work()
    assert (shop.prices()[0], world.asked(old)) == (100, {"fix": ["owner"]})
    shop.propose(sql(statement=ADD_ONE))
    world.work()
    assert shop.prices()[0] == 101


def test_rule_11_dbt_cloud_is_searched_back_to_the_proposal(world, shop, monkeypatch):
    with closing(FakeDbtCloud()) as cloud:
        monkeypatch.setenv("DBT_TOKEN", cloud.token)
        cloud.jobs[1] = ["dbt build"]
        dbt = {"name": "dbt", "kind": "dbt_cloud", "url": cloud.address, "account": cloud.account}
        listing = {"name": "reprice", "connection": "dbt", "runs": 1, "rerunnable": True}
        world.apply(
            connections=[dbt | {"token": "${DBT_TOKEN}"}],
            jobs=[listing | {"writes": ["shop.prices"]}],
        )
        proposal = shop.propose(job())
        world.approve(proposal, "owner")
        go_back = snapshots.keep()
        world.work()
        for _ in range(250):
            cloud.add_run(1, "Scheduled")
        go_back()
        world.work()
        assert (len(cloud.runs), world.step(proposal).execution.run_id) == (251, "1000")
