"""Every table that a statement can change is touched: by cascade, trigger, partition or parent."""

import pytest

from approvals.cases.undos import UndoDraft, propose_undo
from core.errors import Forbidden, Invalid
from tests.shop import sql
from tests.steps.test_sql_reads import list_table
from tests.world import email

DROP_ONE = "DELETE FROM shop.prices WHERE id = 1"
LINES = """
    CREATE TABLE shop.lines (price int REFERENCES shop.prices ON DELETE CASCADE);
    INSERT INTO shop.lines SELECT 1 FROM generate_series(1, 5000)
"""
AUDIT = """
    CREATE TABLE shop.audit (id int); GRANT ALL ON shop.audit TO shop_writer;
    CREATE FUNCTION shop.note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO shop.audit VALUES (OLD.id); RETURN NULL; END';
    CREATE TRIGGER noted AFTER UPDATE ON shop.prices FOR EACH ROW EXECUTE FUNCTION shop.note()
"""
DAYS = """
    CREATE TABLE shop.days (day int PRIMARY KEY) PARTITION BY RANGE (day);
    CREATE TABLE shop.early PARTITION OF shop.days FOR VALUES FROM (0) TO (10);
    CREATE TABLE shop.late PARTITION OF shop.days FOR VALUES FROM (10) TO (20);
    INSERT INTO shop.days VALUES (1), (11);
    GRANT ALL ON shop.days, shop.early, shop.late TO shop_writer
"""


@pytest.fixture(autouse=True)
def other_domain(world, shop):
    world.apply(domains=[{"name": "hr", "autonomy": "L2", "escalate_to": [email("director")]}])


def lines(world):
    return world.warehouse.run("SELECT count(*) FROM shop.lines").fetchone()[0]


def test_rule_3_the_owner_of_a_cascades_table_is_asked_and_its_rows_are_shown(world, shop):
    world.warehouse.run(LINES)
    list_table(world, "lines", "finance")
    proposal = shop.propose(sql(statement=DROP_ONE), checks=[])
    page = world.browser("finance").get(proposal.get_absolute_url()).text
    assert "By cascade, it would also delete 5,000 rows in shop.lines." in page
    world.approve(proposal, "owner")
    world.work()
    assert (world.asked(proposal), lines(world)) == ({"fix": ["finance"]}, 5000)
    world.approve(proposal, "finance")
    world.work()
    assert (world.step(proposal).note, lines(world)) == (
        "It deleted 1 row. By cascade or trigger, it also deleted 5,000 rows in shop.lines.",
        0,
    )


def test_a_cascade_needs_a_listed_table_its_level_and_room_in_the_limit(world, shop):
    world.warehouse.run(LINES)
    shop.allow_queries()
    step = sql(statement=DROP_ONE, row_limit=1)
    with pytest.raises(Invalid, match=r"No asset is the table shop\.lines"):
        shop.propose(step)
    list_table(world, "lines", "finance")
    with pytest.raises(Invalid, match=r"touched 5,001 rows, which is more.* in shop\.lines"):
        shop.propose(step)
    world.apply(domains=[{"name": "hr", "autonomy": "L1"}])
    with pytest.raises(Forbidden, match=r"shop\.lines is in the domain “hr”, at L1"):
        shop.propose(step, by="oncall")


def test_a_cascade_that_was_added_after_the_approval_stops_the_step(world, shop):
    world.warehouse.run("REVOKE INSERT ON shop.prices FROM shop_writer")  # So it has no undo.
    proposal = shop.propose(sql(statement=DROP_ONE, row_limit=10_000))
    world.warehouse.run(LINES)
    list_table(world, "lines", "finance")
    world.approve(proposal, "owner")
    world.work()
    assert "would change shop.lines, which its approval does not" in world.step(proposal).note
    assert lines(world) == 5000


def test_a_triggers_table_is_approved_and_fits_the_default_limit(world, shop):
    world.warehouse.run(AUDIT)
    list_table(world, "audit", "finance")
    step = world.step(shop.carried_out(sql(), approvers=["owner", "finance"]))
    assert "Triggers or rules also write shop.audit." in step.preview.withheld
    assert step.note.endswith("it also added 2 rows in shop.audit.")


@pytest.mark.parametrize(
    ("table", "owners"),
    [("days", ["analyst", "finance"]), ("early", ["analyst", "finance"]), ("late", ["finance"])],
)
@pytest.mark.thorough
def test_partitions_and_parents_approve_a_change_and_its_undo(world, shop, table, owners):
    world.warehouse.run(DAYS)
    list_table(world, "days", "finance")
    list_table(world, "early", "analyst")
    proposal = shop.propose(sql(statement=f"DELETE FROM shop.{table}"), sql("mend"))
    assert sorted(world.asked(proposal)["fix"]) == owners
    world.approve(proposal, "owner", *owners)
    world.work()
    undo = propose_undo(world.actor("oncall"), proposal, UndoDraft(steps=["fix"]))
    assert sorted(world.asked(undo)["fix"]) == owners


def test_an_undo_that_failed_in_the_rehearsal_is_put_as_irreversible(world, shop):
    shop.allow_queries()
    world.warehouse.run(
        "ALTER TABLE shop.prices ADD CONSTRAINT set CHECK (cents IS NOT NULL) NOT VALID"
    )
    step = world.step(shop.carried_out(sql()))
    assert (step.is_irreversible, shop.prices()) == (True, [100, 1, 1])
    assert "would break the constraint set" in step.content.undo.text
