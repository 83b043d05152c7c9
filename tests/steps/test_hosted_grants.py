"""Grants on Snowflake, BigQuery and Databricks, through their real clients on strict fakes."""

from datetime import timedelta

import pytest

from approvals.execution import step_runs
from core.errors import Invalid
from steps.grant import access
from steps.grant.models import Grant, OrphanGrant
from tests.execution.test_planned import change
from tests.hosted import cloud, clouds, on, on_each  # noqa: F401
from tests.shop import grant
from tests.spellbook.test_every_route import bearer
from tests.steps.test_grant_lifetime import backed_up
from tests.world import email

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")


def ask(world, cloud, **more):
    return change(world, grant(**{"asset": "crm.people", "role": cloud.person} | more))


def granted(world, cloud, approvers=("owner",), **more):
    proposal = ask(world, cloud, **more)
    world.approve(proposal, *approvers)
    world.work()
    assert world.steps(proposal) == {"fix": "done"}, world.step(proposal).note
    return proposal


def summary(world, proposal):
    return world.step(proposal).preview.summary.lower()


@pytest.mark.thorough
@on_each
def test_overlapping_grants_end_separately_and_leave_other_access(wait, world, cloud):
    short = granted(world, cloud, lasts="1h")
    assert "select on" in summary(world, short)
    assert "look sensitive: email in" in summary(world, short)
    long = granted(world, cloud, lasts="2h")
    assert (cloud.can_read("crm.people"), cloud.can_read("crm.deals")) == (True, False)
    wait(minutes=61)
    assert (world.status(short), cloud.can_read("crm.people")) == ("done", True)
    wait(minutes=60)
    assert (world.status(long), cloud.can_read("crm.people")) == ("done", False)

    # Access that an admin gives meanwhile stays, as does access from before.
    granted(world, cloud)
    cloud.give("crm.people")
    again = granted(world, cloud)
    assert "nothing new. it already has select on" in summary(world, again)
    wait(minutes=61)
    assert cloud.can_read("crm.people")
    assert not cloud.leftovers()
    assert not access.live_grants()


@pytest.mark.thorough
@on_each
def test_a_schema_needs_each_owner_and_covers_no_other_table(wait, world, cloud):
    proposal = ask(world, cloud, role=cloud.team, whole_schema=True)
    assert sorted(world.asked(proposal)["fix"]) == ["finance", "owner"]
    assert "crm.scratch, which the catalog does not list" in summary(world, proposal)
    assert "the same for each" in summary(world, proposal)
    assert cloud.writes == 0
    cloud.run("CREATE TABLE crm.later (id int)")
    world.apply(assets=[{"name": "crm.later", "connection": "cloud", "domain": "shop"}])
    world.approve(proposal, "owner", "finance")
    world.work()
    readable = [t for t in ("people", "deals", "scratch", "later") if cloud.can_read(f"crm.{t}")]
    assert readable == ["people", "deals"]

    cloud.rebuild("crm.people")
    wait(minutes=2)
    assert cloud.can_read("crm.people")
    cloud.remove_by_hand()
    wait(minutes=2)
    assert (world.status(proposal), cloud.can_read("crm.people")) == ("done", False)


@pytest.mark.thorough
@on_each
def test_whichever_write_is_the_last_the_record_is_true_and_nothing_stays(wait, world, cloud):
    for last in range(1, 20):
        proposal = ask(world, cloud)
        world.approve(proposal, "owner")
        cloud.writes, cloud.last_write = 0, last
        step_runs.work_on_one()
        was_cut, cloud.outage, cloud.last_write = cloud.outage, None, None
        assert Grant.objects.filter(step__proposal=proposal).exists()
        wait(minutes=1)
        assert world.step(proposal).status == ("done" if cloud.can_read("crm.people") else "failed")
        wait(hours=1)
        assert not cloud.leftovers()
        assert not access.live_grants()
        if not was_cut:
            break
    assert 1 < last < 19


@pytest.mark.thorough
@on_each
def test_a_revocation_that_cannot_be_read_back_is_not_recorded(wait, world, cloud):
    granted(world, cloud)
    cloud.demote()
    wait(minutes=61)
    wait(minutes=3)
    assert access.live_grants().get().is_overdue
    # BigQuery's condition has ended it all the same.
    assert cloud.can_read("crm.people") == (cloud.config["kind"] != "bigquery")


@on_each
def test_the_dry_run_refuses_what_would_be_unsafe_or_fail(world, cloud):
    for role, reason in [
        (cloud.everyone, "cannot be granted to"),
        (cloud.own, "Spellbook"),
        ('o\'neil "x" \\', "has no|cannot be granted to"),
    ]:
        with pytest.raises(Invalid, match=reason):
            ask(world, cloud, role=role)
    with pytest.raises(Invalid, match=r"shop.orders is not on “cloud”"):
        ask(world, cloud, more_assets=["shop.orders"])
    if cloud.config["kind"] != "snowflake":
        with pytest.raises(Invalid, match=r"only SELECT can be|SELECT alone"):
            ask(world, cloud, privileges=["insert"])
    cloud.demote()
    with pytest.raises(Invalid, match=r"MANAGE|Data Owner"):
        ask(world, cloud)
    world.apply(connections=[cloud.settings])
    with pytest.raises(Invalid, match=f"has no {next(iter(cloud.granting))}"):
        ask(world, cloud)
    assert cloud.writes == 0


@pytest.mark.thorough
@on("snowflake", "databricks")
def test_a_grant_that_a_restore_lost_is_found_and_revoked_on_time(wait, world, cloud):
    with backed_up():
        granted(world, cloud)
    wait(minutes=11)
    assert OrphanGrant.objects.get().revoked_at is None
    assert cloud.can_read("crm.people")
    wait(minutes=50)
    assert OrphanGrant.objects.get().revoked_at
    assert not cloud.leftovers()


@on("databricks")
def test_a_worker_that_finishes_after_the_revocation_takes_its_grant_back(clock, world, cloud):
    proposal = ask(world, cloud)
    world.approve(proposal, "owner")
    slow = step_runs.claim(world.step(proposal))
    clock.shift(timedelta(minutes=1))
    world.work()
    assert (world.step(proposal).status, access.live_grants().count()) == ("failed", 0)
    step_runs.start(slow)
    assert cloud.writes
    assert not cloud.leftovers()


@pytest.mark.thorough
@on("snowflake")
def test_names_stay_names_and_another_grant_role_can_revoke(wait, world, cloud):
    role, table = 'o\'neil "x"; --', 'crm."odd ""one"""'
    cloud.comments[role], cloud.members[role] = "", {("USER", "ANA")}
    cloud.run(f"CREATE TABLE {table} (id int)")
    odd = {"name": "odd", "table": table, "owner": email("owner"), "domain": "shop"}
    world.apply(assets=[odd | {"connection": "cloud"}])
    granted(world, cloud, asset="odd", role=role)
    assert cloud.can_read(table)
    cloud.comments["NEXT"], cloud.privileges["NEXT"] = "", cloud.privileges["GRANTER"]
    cloud.demote()
    world.apply(connections=[cloud.settings | {"grant_role": "next"}])
    wait(minutes=61)
    assert not cloud.can_read(table)
    assert not access.live_grants()


@on("snowflake")
def test_an_iceberg_table_is_granted_but_not_to_a_role_that_everyone_holds(world, cloud):
    cloud.members["ANALYSTS"].add(("ROLE", "PUBLIC"))
    with pytest.raises(Invalid, match="analysts, which everyone holds"):
        ask(world, cloud, role=cloud.team)
    cloud.rebuild("crm.people", "ICEBERG_TABLE")
    granted(world, cloud)
    assert cloud.can_read("crm.people")


@pytest.mark.thorough
@on("bigquery")
def test_a_grant_whose_outcome_is_unknown_is_listed(wait, world, cloud):
    proposal = ask(world, cloud)
    world.approve(proposal, "owner")
    cloud.last_write = 1
    world.work()
    wait(minutes=3)
    assert (world.step(proposal).status, cloud.can_read("crm.people")) == ("unknown", True)
    [listed] = bearer(world.token()).get("/api/v1/grants").json()["items"]
    assert listed["problem"].startswith("Spellbook cannot find out how it went.")
    page = world.browser("owner").get("/access/").text
    assert "is approved to select on" in page
    assert "cannot find out how it went" in page


@pytest.mark.thorough
@on("bigquery")
def test_many_tables_fit_iams_limits_and_no_other_edit_is_lost(wait, world, cloud):
    names = [f"crm.t{number}" for number in range(11)]
    cloud.run(";".join(f"CREATE TABLE {name} (id int)" for name in names))
    listed = {"connection": "cloud", "domain": "shop", "owner": email("owner")}
    world.apply(assets=[{"name": name} | listed for name in names])
    proposal = ask(world, cloud, more_assets=names)
    others = [{"role": "READER", "groupByEmail": f"{number}@example.com"} for number in range(4)]
    cloud.meanwhile += others
    world.approve(proposal, "owner")
    world.work()
    assert all(map(cloud.can_read, names))
    wait(minutes=61)
    assert not cloud.leftovers()
    assert all(entry in cloud.access["crm"] for entry in others)

    unknown = ask(world, cloud, role="nobody@example.com")
    world.approve(unknown, "owner")
    world.work()
    assert "Check that the grantee exists" in world.step(unknown).note
