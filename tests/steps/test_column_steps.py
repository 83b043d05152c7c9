"""A column's change from the request to the receipt, run by Spellbook or by its owner."""

import re
from datetime import timedelta

import pytest
import sqlglot

from approvals.cases.planned_changes import ChangeDraft, propose_change
from approvals.cases.undos import UndoDraft, propose_undo
from approvals.execution import step_runs
from approvals.models import Proposal
from catalog.selectors import asset_by_name
from checks.selectors import check_by_name, freeze, latest_run
from core.errors import Conflict, Invalid
from core.schemas import parse
from incidents.drafting.column_changes import ColumnChangeRequest, draft_column_change
from tests.drafting.store import STAGING, store  # noqa: F401
from tests.execution.test_planned import change, receipt_page
from tests.hosted import cloud, clouds, on  # noqa: F401
from tests.spellbook.test_every_route import bearer
from tests.world import email

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
RENAME = {"asset": "shop.prices", "change": "rename", "column": "cents", "new_name": "amount"}


@pytest.fixture
def shop(shop, world):
    world.warehouse.run("""
        ALTER TABLE shop.prices OWNER TO shop_writer; GRANT CREATE ON SCHEMA shop TO shop_writer
    """)
    return shop


def ask(world, **asked):
    actor = world.actor("analyst")
    drafted = draft_column_change(actor, parse(ColumnChangeRequest, asked))
    return propose_change(actor, parse(ChangeDraft, drafted.proposal("It is tidier.")))


def columns(world):
    return [each.name for each in world.warehouse.run("TABLE shop.prices").description]


def test_a_person_asks_from_the_assets_page_and_it_is_run_and_undone(world, shop):
    world.apply(checks=[{"name": "shape", "asset": "shop.prices", "kind": "schema"}])
    world.run_check("shape")
    analyst, asset = world.browser("analyst"), asset_by_name("shop.prices")
    address = f"{asset.get_absolute_url()}change-column/"
    assert address in analyst.get(asset.get_absolute_url()).text
    refused = analyst.get(f"{address}?change=rename&column=cent&to=amount")
    assert (refused.status_code, "Did you mean “cents”" in refused.text) == (422, True)
    address += "?change=rename&column=cents&to=amount"
    page = analyst.get(address).text
    assert "RENAME COLUMN &quot;amount&quot; TO &quot;cents&quot;" in page
    assert "payouts" in page
    assert "All of it is assumed" in page
    review = world.browser("owner").get(analyst.post(address, {"cause": "Clearer."}).url).text
    assert "It can reach 2 assets: revenue and payouts." in review
    proposal = Proposal.objects.get()
    assert columns(world) == ["id", "cents"]
    world.approve(proposal, "owner")
    world.work()
    assert (world.status(proposal), columns(world)) == ("done", ["id", "amount"])
    assert "Rollback SQL" in receipt_page(world, proposal)
    assert asset.changes.earliest("pk").columns == ["cents", "amount"]
    world.run_check("shape")
    assert latest_run(freeze(check_by_name("shape"))).passed

    disguised = {"key": "a", "kind": "column", "title": "Harmless", "asset": "shop.prices"}
    disguised |= {"change": "add", "column": "note", "type": "text"}
    with pytest.raises(Invalid, match="no such change"):
        change(world, disguised | {"rolls_back": world.step(proposal, "column").digest})
    undo = propose_undo(world.actor("analyst"), proposal, UndoDraft())
    world.approve(undo, "owner")
    world.work()
    assert (world.status(undo), columns(world)) == ("done", ["id", "cents"])


def test_an_agent_drafts_it_and_only_a_purge_deletes_the_values(world, shop, assistant):
    asked = {"asset": "shop.prices", "change": "drop", "column": "cents"}
    drafted = assistant.draft_steps(schema_change=asked)
    assert (
        drafted
        == bearer(world.token())
        .post("/api/v1/schema-changes/draft", asked, "application/json")
        .json()
    )
    assert "its values are kept in cents__old" in drafted["schema_change"]["loses"]
    progress = assistant.propose_change(title="Drop it", cause="Unused.", steps=drafted["steps"])
    assert progress["must_approve"] == [
        email(r) for r in ("analyst", "engineer", "finance", "owner")
    ]
    world.approve(Proposal.objects.get(), "owner", "finance", "engineer")
    world.work()
    assert columns(world) == ["id", "cents__old"]
    purge = ask(world, asset="shop.prices", change="purge", column="cents__old")
    assert world.step(purge, "column").is_irreversible
    world.approve(purge, "owner")
    world.work()
    assert columns(world) == ["id"]
    with pytest.raises(Conflict, match="cents__old is missing"):
        propose_undo(world.actor("analyst"), Proposal.objects.earliest("pk"), UndoDraft())


def test_a_view_that_appears_is_approved_before_it_is_rebuilt(world, shop):
    proposal = ask(world, asset="shop.prices", change="retype", column="cents", type="bigint")
    world.approve(proposal, "owner")
    world.warehouse.run(
        "SET ROLE shop_writer; CREATE VIEW shop.dear AS SELECT cents FROM shop.prices; RESET ROLE"
    )
    listed = {"connection": "warehouse", "domain": "shop", "owner": email("finance")}
    world.apply(assets=[{"name": "shop.dear"} | listed])
    world.work()
    assert sorted(world.asked(proposal)["column"]) == ["finance", "owner"]
    world.approve(proposal, "owner", "finance")
    world.work()
    assert world.warehouse.run("SELECT pg_typeof(cents)::text FROM shop.dear").fetchone() == (
        "bigint",
    )
    with pytest.raises(Invalid, match=r"The view shop.dear reads it"):
        ask(world, asset="shop.prices", change="drop", column="cents")
    with pytest.raises(Invalid, match=r"lacks membership of .*, which owns shop.orders"):
        ask(world, asset="shop.orders", change="add", column="note", type="text")


@pytest.mark.parametrize("has_committed", [True, False])
def test_after_a_crash_the_marker_says_whether_it_ran(clock, world, shop, has_committed):
    proposal = ask(world, **RENAME)
    world.approve(proposal, "owner")
    step = step_runs.claim(world.step(proposal, "column"))
    if has_committed:
        step.runner.start(step)
    clock.shift(timedelta(minutes=1))
    world.work()
    step_runs.start(step)  # The worker was only slow.
    outcome = world.step(proposal, "column").status, columns(world)[1]
    assert outcome == (("done", "amount") if has_committed else ("failed", "cents"))


def test_below_l2_the_owner_runs_it_on_postgresql(world, shop):
    shop.set_level(1)
    proposal = ask(world, **RENAME)
    world.approve(proposal, "owner")
    world.work()
    with pytest.raises(Conflict, match="cents is there and amount is missing"):
        world.report(proposal, key="column")
    world.warehouse.run(world.step(proposal, "column").content.work["statement"])
    world.report(proposal, key="column")
    assert "schema check of shop.prices passed" in world.step(proposal, "column").note


def run_by_hand(cloud, sql):
    dialect, sql = cloud.config["kind"], re.sub(r".* TBLPROPERTIES .*\n", "", sql)
    # sqlglot knows only the form with brackets of Databricks' DROP COLUMN.
    for statement in sqlglot.parse(
        sql, "mysql" if "DROP COLUMN" in sql and dialect == "databricks" else dialect
    ):
        assert not statement.find(sqlglot.exp.Command), statement
        cloud.run(statement.sql(dialect if dialect == "snowflake" else "duckdb"))


@on(
    pytest.param("snowflake", marks=pytest.mark.thorough),
    pytest.param("bigquery", marks=pytest.mark.thorough),
    "databricks",
)
@pytest.mark.thorough
def test_elsewhere_the_owner_runs_it_and_a_schema_check_verifies_it(world, cloud):
    def carry_out(proposal):
        world.approve(proposal, "owner")
        world.work()
        with pytest.raises(Conflict, match=r"(?i)schema check of .*crm.people failed"):
            world.report(proposal, key="column")
        run_by_hand(cloud, world.step(proposal, "column").content.work["statement"])
        world.report(proposal, key="column")
        world.work()
        assert world.status(proposal) == "done"
        return proposal

    retyped = carry_out(
        ask(world, asset="crm.people", change="retype", column="score", type="string")
    )
    assert "DROP NOT NULL" in world.step(retyped, "column").content.work["statement"]
    carry_out(propose_undo(world.actor("analyst"), retyped, UndoDraft()))
    for asked in [
        {"change": "add", "column": "seen_on", "type": "date"},
        {"change": "rename", "column": "email", "new_name": "address"},
        {"change": "drop", "column": "score"},
        {"change": "purge", "column": "score__old"},
    ]:
        carry_out(ask(world, asset="crm.people", **asked))
    with pytest.raises(Invalid, match="not the name of a type"):
        ask(world, asset="crm.people", change="add", column="a", type="int, drop column id")


@pytest.mark.thorough
def test_a_dbt_project_builds_the_same_marts_through_each_change_with_no_alarm(world, store):
    store.build()
    marts = store.marts()
    for asked, edit in [
        ({"change": "rename", "column": "state", "new_name": "status"}, "status as state"),
        (
            {"change": "retype", "column": "cents", "type": "varchar(9)"},
            "cast(cents as integer) as cents",
        ),
        ({"change": "purge", "column": "cents__old"}, ""),
        ({"change": "drop", "column": "id"}, "cast(null as integer) as sale_id"),
    ]:
        assert store.carry_out(ask(world, asset="raw.sales", **asked)) == "done"
        assert edit in (store.folder / STAGING).read_text()
        assert store.marts() == marts
        assert asked["change"] == "drop" or store.alarm() is None
    with pytest.raises(Invalid, match="dbt builds"):
        ask(world, asset="mart.daily", change="drop", column="sales")
