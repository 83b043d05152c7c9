"""A grant is in force from its start to its deadline, and ends then, whatever happens around it."""

from contextlib import contextmanager
from datetime import timedelta

import psycopg
import pytest
from django.utils import timezone

from approvals.execution import stop
from connectors.grants.base import Access
from connectors.grants.postgres import PostgresGrants
from connectors.grants.postgres_labels import Terms, role_of
from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.warehouses.postgres import PostgresConnection
from core.errors import Conflict, Forbidden
from receipts.models import Entry
from receipts.proof import events
from receipts.sequencer import place_entries
from spellbook.diagnostics import doctor
from spellbook.worker import tasks
from steps.connections import approved_connection
from steps.grant import revocation
from steps.grant.models import Grant, OrphanGrant
from tests import snapshots
from tests.connectors.launches import ending, launch_of
from tests.execution.test_planned import change, granted, receipt_page
from tests.shop import grant
from tests.sweep_threads import stage_threads
from tests.world import email

REBUILD = "DROP TABLE shop.prices; CREATE TABLE shop.prices (id int PRIMARY KEY, cents int)"
BY_DEFAULT = """
    ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT SELECT ON TABLES TO shop_writer WITH GRANT OPTION
"""
PROFILE = """
    shop:
      target: prod
      outputs:
        prod: {{type: postgres, host: "{host}", user: {user}, password: "", port: 5432,
               dbname: warehouse, schema: shop}}
"""


@contextmanager
def backed_up():
    """Afterwards, Spellbook's database is as it was before, and the warehouse is not."""
    place_entries()
    restore = snapshots.keep()
    yield
    restore()


def changes_page(world, role="owner"):
    return world.browser(role).get("/changes/").text


def problems():
    return [each.text for each in doctor.examine() if each.remedy and "grant" in each.text]


def logged(mail, subject):
    return sorted(str(each["To"]) for each in mail.received if subject in each["Subject"])


def orphan_events():
    entries = Entry.objects.filter(subject="access").order_by("number")
    return [name.partition(".")[2] for name in entries.values_list("event", flat=True)]


def write_through(world, variable, name="warehouse"):
    urls = {"url": "${WAREHOUSE_URL}", "write_url": f"${{{variable}}}"}
    world.apply(connections=[{"name": name, "kind": "postgres"} | urls])


def writer_url(world, **changes):
    return psycopg.conninfo.make_conninfo(
        world.warehouse.owner_url, **{"user": "shop_writer"} | changes
    )


def test_a_grant_survives_dbt_run_until_its_deadline_and_no_longer(wait, world, shop, tmp_path):
    address = psycopg.conninfo.conninfo_to_dict(world.warehouse.owner_url)
    (tmp_path / "models").mkdir()
    (tmp_path / "dbt_project.yml").write_text("{name: shop, profile: shop}")
    (tmp_path / "profiles.yml").write_text(PROFILE.format(**address))
    (tmp_path / "models/prices.sql").write_text(
        "{{ config(materialized='table') }} SELECT 1 AS id, 100 AS cents"
    )
    dbt = DbtCoreConnection(name="dbt", kind="dbt_core", project=str(tmp_path))
    world.warehouse.run(BY_DEFAULT)
    proposal = granted(world)
    launch = launch_of("run", tmp_path / "runs")
    assert ending(dbt, launch, dbt.start(launch).id).status == "done"
    assert (shop.prices(), shop.guest_can_read()) == ([100], False)
    wait(seconds=5)
    assert shop.guest_can_read()
    wait(hours=1)
    assert not shop.guest_can_read()
    assert len(world.receipt(proposal.case).history.all(events.GrantReapplied)) == 1


@pytest.mark.parametrize(
    "loss",
    [
        "DROP TABLE shop.prices; CREATE VIEW shop.prices AS SELECT 1 AS id",
        "ALTER TABLE shop.prices RENAME TO old; CREATE TABLE shop.prices ()",
        "REVOKE SELECT ON shop.prices FROM shop_writer CASCADE;"
        " GRANT SELECT ON shop.prices TO shop_writer WITH GRANT OPTION",
        f"DROP SCHEMA shop CASCADE; CREATE SCHEMA shop; {BY_DEFAULT}; CREATE TABLE shop.prices ();"
        " GRANT USAGE ON SCHEMA shop TO shop_writer WITH GRANT OPTION",
    ],
)
def test_every_way_of_rebuilding_is_followed(wait, world, shop, loss):
    world.warehouse.run(BY_DEFAULT)
    proposal = granted(world)
    world.warehouse.run(loss)
    assert not shop.guest_can_read()
    wait(seconds=5)
    with psycopg.connect(writer_url(world, user="shop_guest")) as guest:
        guest.execute("SELECT FROM shop.prices")
    wait(hours=1)
    role = role_of(world.step(proposal).attempt)
    assert world.warehouse.run(f"SELECT to_regrole('{role}')").fetchone() == (None,)


def test_a_rebuild_after_the_deadline_gets_nothing_even_before_the_revocation(clock, world, shop):
    world.warehouse.run(BY_DEFAULT)
    granted(world)
    world.warehouse.run(REBUILD)
    Grant.objects.update(due_at=timezone.now() + timedelta(days=1))
    clock.shift(timedelta(hours=1))
    world.work()
    assert not shop.guest_can_read()


@pytest.mark.thorough
def test_a_grant_that_cannot_be_applied_again_says_so_once_and_recovers(wait, world, shop, mail):
    proposal = granted(world)
    world.warehouse.run(REBUILD)
    wait(seconds=5)
    page = changes_page(world)
    assert "Not in force" in page
    assert "lacks SELECT WITH GRANT OPTION on shop.prices" in page
    assert logged(mail, "not in force") == []
    wait(minutes=2)
    wait(minutes=2)
    assert logged(mail, "not in force") == [email("admin"), email("analyst"), email("owner")]
    assert f"The access of {proposal.case} may not be in force." in [
        each.text for each in doctor.examine()
    ]
    world.warehouse.run("GRANT SELECT ON shop.prices TO shop_writer WITH GRANT OPTION")
    wait(seconds=5)
    assert shop.guest_can_read()
    assert "Not in force" not in changes_page(world)


def test_rule_8_nothing_is_applied_again_under_the_stop(wait, world, shop):
    world.warehouse.run(BY_DEFAULT)
    granted(world)
    stop.pull(world.actor("oncall"), "Careful.")
    world.warehouse.run(REBUILD)
    wait(seconds=5)
    assert not shop.guest_can_read()
    assert "once the stop is lifted" in changes_page(world)


def test_access_removed_in_the_warehouse_is_not_given_back(wait, world, shop):
    proposal = granted(world)
    role = role_of(world.step(proposal).attempt)
    world.warehouse.run(f"SET ROLE shop_writer; REVOKE {role} FROM shop_guest; RESET ROLE")
    wait(seconds=5)
    assert not shop.guest_can_read()
    ended = world.receipt(proposal.case).history.last(events.RevocationAsked)
    assert "already been removed in the warehouse" in ended.event.note


@pytest.mark.parametrize("replacement", ["a new variable", "a new connection", "a superuser"])
def test_a_grant_is_revoked_through_whatever_replaced_its_connection(
    wait, world, shop, monkeypatch, replacement
):
    proposal = granted(world)
    monkeypatch.delenv("WAREHOUSE_WRITE_URL")
    is_superuser = replacement == "a superuser"
    monkeypatch.setenv("NEW_URL", world.warehouse.owner_url if is_superuser else writer_url(world))
    if replacement == "a new connection":
        write_through(world, "NEW_URL", "renamed")
        world.apply(assets=[{"name": "shop.prices", "connection": "renamed"}])
    else:
        write_through(world, "NEW_URL")
    wait(hours=1)
    assert not shop.guest_can_read()
    assert world.receipt(proposal.case).payload.outcome == "completed"


@pytest.mark.parametrize("variable", ["WAREHOUSE_WRITE_URL", "NEW_URL"])
def test_another_database_cannot_confirm_a_revocation(wait, world, shop, monkeypatch, variable):
    proposal = granted(world)
    monkeypatch.delenv("WAREHOUSE_WRITE_URL")
    elsewhere = psycopg.conninfo.make_conninfo(world.warehouse.owner_url, dbname="postgres")
    monkeypatch.setenv(variable, elsewhere)
    write_through(world, variable)
    wait(minutes=63)
    record = world.step(proposal).grant
    assert (record.revoked_at, record.is_overdue) == (None, True)
    assert "no trace" in record.error


def test_an_admin_can_close_an_overdue_grant_that_no_connection_reaches(
    wait, world, shop, pagerduty, monkeypatch
):
    proposal = granted(world)
    with pytest.raises(Conflict, match="overdue"):
        revocation.confirm_revoked(world.actor("admin"), Grant.objects.get(), "Gone.")
    with monkeypatch.context() as patch:
        patch.delenv("WAREHOUSE_WRITE_URL")
        wait(minutes=63)
        with pytest.raises(Forbidden):
            revocation.confirm_revoked(world.actor("owner"), Grant.objects.get(), "Gone.")
        form = {"action": "confirm_grant", "grant": Grant.objects.get().pk}
        assert world.browser("admin").post("/changes/", form).status_code == 422
        world.browser("admin").post("/changes/", form | {"note": "The server is retired."})
        world.work()
    revoked = world.receipt(proposal.case).history.last(events.Revoked)
    assert revoked.entry.actor.name == "Admin"
    assert "warehouse has not confirmed that. The server is retired." in revoked.event.note
    (page,) = pagerduty.incidents
    assert [event["event_action"] for event in page["events"]] == ["trigger", "resolve"]
    # The admin was wrong, and that shows as soon as the warehouse can be reached.
    assert shop.guest_can_read()
    wait(minutes=1)
    assert not shop.guest_can_read()


def deactivate(world, role):
    world.apply(people=[{"email": email(role), "active": False}])


@pytest.mark.parametrize("by", ["analyst", "analysts-bot"])
def test_a_deactivated_persons_request_cannot_be_approved(world, shop, mail, by):
    world.apply(agents=[{"name": "analysts-bot", "acts_for": email("analyst")}])
    proposal = change(world, grant(), by=by)
    world.work()
    deactivate(world, "analyst")
    with pytest.raises(Conflict, match="Analyst, who asked for it, is deactivated"):
        world.approve(proposal, "owner")
    world.work()
    assert not shop.guest_can_read()
    assert world.receipt(proposal.case).payload.outcome == "withdrawn"
    assert logged(mail, "deactivated") == [email("admin"), email("owner")]

    again = change(world, grant(), by="engineer")
    world.approve(again, "owner")
    world.work()
    assert shop.guest_can_read()


def test_an_approved_request_does_not_start_once_its_person_is_deactivated(world, shop):
    proposal = shop.propose(grant(), by="analyst")
    world.approve(proposal, "owner")
    deactivate(world, "analyst")
    world.work()
    assert (world.steps(proposal), shop.guest_can_read()) == ({"fix": "cancelled"}, False)


def test_deactivating_a_person_ends_their_access_and_tells_the_owner(world, shop, mail):
    proposal = granted(world)
    deactivate(world, "engineer")
    world.work()
    assert shop.guest_can_read()
    deactivate(world, "analyst")
    world.work()
    assert not shop.guest_can_read()
    assert "Analyst, who asked for it, is deactivated" in receipt_page(world, proposal)
    assert logged(mail, "deactivated") == [email("admin"), email("owner")]


def lose_a_grant(world):
    world.work()
    with backed_up():
        granted(world)
    assert not Grant.objects.exists()


def test_a_grant_made_since_a_restored_backup_is_revoked_on_time(wait, world, shop, mail):
    lose_a_grant(world)
    (problem,) = problems()
    assert "shop_guest can select on shop.prices" in problem
    stop.pull(world.actor("oncall"), "Restored.")
    wait(minutes=59)
    assert shop.guest_can_read()
    assert "Made after the restored backup" in changes_page(world)
    wait(minutes=1)
    assert not shop.guest_can_read()
    assert (orphan_events(), problems()) == (["found", "revoked"], [])
    assert logged(mail, "missing from its records") == [email("admin")]
    world.verify_log()


@pytest.mark.parametrize("how", ["button", "deactivation"])
def test_an_orphan_grant_can_end_early(wait, world, shop, how):
    lose_a_grant(world)
    wait(minutes=1)
    if how == "button":
        form = {"action": "revoke_orphan", "orphan": OrphanGrant.objects.get().pk}
        assert world.browser("auditor").post("/changes/", form).status_code == 403
        world.browser("oncall").post("/changes/", form)
    else:
        deactivate(world, "analyst")
    world.work()
    assert not shop.guest_can_read()
    assert orphan_events() == ["found", "revocation_asked", "revoked"]


def test_an_orphan_grant_that_cannot_be_revoked_is_reported(wait, world, shop, mail, monkeypatch):
    lose_a_grant(world)
    wait(minutes=1)
    monkeypatch.delenv("WAREHOUSE_WRITE_URL")
    wait(minutes=62)
    assert logged(mail, "overdue") == [email("admin")]
    form = {"action": "confirm_orphan", "orphan": OrphanGrant.objects.get().pk, "note": "Dropped."}
    world.browser("admin").post("/changes/", form)
    assert orphan_events() == ["found", "overdue", "revoked"]


def test_a_grant_step_that_runs_again_after_a_restore_keeps_its_first_deadline(
    clock, wait, world, shop
):
    proposal = change(world, grant())
    world.approve(proposal, "owner")
    with backed_up():
        world.work()
    clock.shift(timedelta(minutes=20))
    wait(minutes=39)
    assert shop.guest_can_read()
    wait(minutes=1)
    assert not shop.guest_can_read()
    assert world.receipt(proposal.case).payload.outcome == "completed"


def test_another_installations_grant_is_left_alone(wait, world, shop):
    warehouse = approved_connection(world.step(granted(world)), PostgresConnection)
    theirs = Terms(
        installation="spellbook/another", description="", requested_by=[], expires_at=timezone.now()
    )
    PostgresGrants(warehouse).grant(Access("shop_guest", ["shop.prices"], ["select"]), "x", theirs)
    wait(hours=2)
    assert shop.guest_can_read()
    assert (orphan_events(), problems()) == ([], [])


def test_a_grant_of_the_first_release_is_labelled_if_known_and_otherwise_reported(
    wait, world, shop
):
    world.work()
    with backed_up():
        lost = role_of(world.step(granted(world)).attempt)
        world.warehouse.run(f"COMMENT ON ROLE {lost} IS NULL")
        wait(seconds=5)
        comment = f"SELECT shobj_description('{lost}'::regrole, 'pg_authid')"
        assert "shop_guest can select" in world.warehouse.run(comment).fetchone()[0]
        world.warehouse.run(f"COMMENT ON ROLE {lost} IS NULL")
    wait(hours=2)
    assert problems() == [f"“warehouse” holds grants with no known deadline: {lost}."]
    assert shop.guest_can_read()


def test_the_scheduled_sweep_hands_out_the_work_on_grants(clock, world, shop, monkeypatch):
    tasks.register_jobs()
    monkeypatch.setattr(tasks.app, "send_task", lambda name, **_: tasks.app.tasks[name].run())

    def sweep_after(**span):
        clock.shift(timedelta(**span))
        tasks.pulse.run()
        with stage_threads():
            tasks.scheduled_sweep.run()

    world.warehouse.run(BY_DEFAULT)
    lose_a_grant(world)
    sweep_after(hours=1)
    sweep_after(seconds=3)
    assert (orphan_events(), shop.guest_can_read()) == (["found", "revoked"], False)
    granted(world)
    world.warehouse.run(REBUILD)
    sweep_after(seconds=5)
    assert shop.guest_can_read()
