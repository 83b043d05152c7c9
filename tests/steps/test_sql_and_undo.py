import hashlib
from datetime import timedelta

import pytest

from approvals.cases.undos import UndoDraft, propose_undo
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from approvals.verification.verification import check_again
from core.errors import Conflict, Forbidden, Invalid
from core.schemas import parse
from core.text import TEXT_LIMIT
from incidents.selectors import incidents
from receipts import log
from receipts.models import Entry
from spellbook.worker.tasks import tidy
from tests.shop import job, sql
from tests.spellbook.test_every_route import bearer
from tests.world import draft, email, hold, manual

DIFF = "--- a/m.sql\n+++ b/m.sql\n@@ -1 +1 @@\n-old\n+new\n"
WRONG = "UPDATE shop.prices SET cents = 5 WHERE id = 1"


def undo(world, proposal, by="oncall", **asked):
    return propose_undo(world.actor(by), proposal, UndoDraft(**asked))


def test_the_owner_sees_the_rehearsal_before_anything_changes(world, shop, slack, text):
    proposal = shop.propose(sql())
    world.work()
    for shown in (
        world.browser("owner").get(proposal.get_absolute_url()).text,
        text(slack.to("owner")[-1]),
    ):
        assert "It would change 2 rows in shop.prices." in shown
        assert "SET cents = 1 WHERE cents IS NULL" in shown
        assert "puts back exactly the rows that it changed, by id" in shown
    assert shop.prices() == [100, None, None]
    slack.press("owner", "approve")
    world.work()
    assert (shop.prices(), world.status(proposal)) == ([100, 1, 1], "verified")
    assert world.step(proposal).note == "It changed 2 rows."


def test_rule_3_the_table_in_the_statement_names_the_approvers(world, shop):
    world.apply(assets=[{"name": "shop.prices", "owner": email("finance")}])
    assert world.asked(shop.propose(sql(asset="shop.orders"))) == {"fix": ["finance"]}


def test_a_table_with_two_names_needs_both_owners(world, shop):
    twin = {"name": "price list", "domain": "shop", "owner": email("finance")}
    world.apply(assets=[twin | {"connection": "warehouse", "table": "SHOP.Prices"}])
    assert sorted(world.asked(shop.propose(sql()))["fix"]) == ["finance", "owner"]


def test_sql_that_nobody_could_approve_or_that_cannot_run_is_refused(world, shop):
    world.warehouse.run("CREATE TABLE shop.stray (id int); GRANT ALL ON shop.stray TO shop_writer")
    shop.allow_queries()
    for step, refusal in [
        (sql(statement="DELETE FROM shop.stray"), "No asset is the table shop.stray"),
        (sql(statement="DROP TABLE shop.prices"), r"steps\[0\].statement"),
        (sql(statement="UPDATE shop.prices SET pence = 1"), "dry run failed"),
        (sql(row_limit=1), "row_limit: The dry run touched 2 rows"),
        (sql(asset="revenue"), "revenue is not a table on a PostgreSQL connection"),
    ]:
        with pytest.raises(Invalid, match=refusal):
            shop.propose(step)


def test_below_l2_an_agents_sql_is_not_even_rehearsed(world, shop, monkeypatch):
    shop.set_level(1)
    monkeypatch.delenv("WAREHOUSE_URL")
    with pytest.raises(Forbidden, match="only from L2"):
        shop.propose(sql())


def test_it_rolls_back_above_the_approved_row_limit(world, shop):
    proposal = shop.propose(sql())
    world.warehouse.run("INSERT INTO shop.prices VALUES (4, NULL)")
    world.approve(proposal, "owner")
    world.work()
    assert (shop.prices(), world.steps(proposal)) == ([100, None, None, None], {"fix": "failed"})


def test_a_revision_keeps_an_unchanged_statements_approval_though_its_rows_differ(world, shop):
    proposal = shop.propose(sql(), manual("other", "payouts"))
    world.approve(proposal, "owner")
    world.warehouse.run("INSERT INTO shop.prices VALUES (4, NULL)")
    world.revise(proposal, sql(), manual("other", "payouts", undo="Ask."), checks=["priced"])
    assert world.asked(proposal) == {"other": ["finance"]}


def test_rule_6_sql_on_a_table_with_no_key_is_undone(world, shop):
    rows = "SELECT ROW(o.*)::text FROM shop.orders o ORDER BY 1"
    before = world.warehouse.run(rows).fetchall()
    proposal = shop.carried_out(sql(statement="DELETE FROM shop.orders WHERE id = 2"))
    assert "by all their values" in world.step(proposal).content.undo.text
    assert len(world.warehouse.run(rows).fetchall()) == len(before) - 2
    world.approve(undo(world, proposal), "owner")
    world.work()
    assert world.warehouse.run(rows).fetchall() == before


def test_rule_6_sql_that_updates_the_key_is_irreversible(world, shop):
    proposal = shop.propose(sql(statement="UPDATE shop.prices SET id = id + 10"))
    assert world.step(proposal).is_irreversible
    world.approve(proposal, "owner")
    world.work()
    with pytest.raises(Conflict, match=r"nothing to undo.*cannot be undone"):
        undo(world, proposal)


def test_a_dry_run_names_the_approvers_and_leaves_no_trace(world, shop):
    incident, actor = world.open("shop.prices"), world.actor("bot")
    entries = Entry.objects.count()
    (step,) = submission.dry_run(actor, incident, parse(ProposalDraft, draft(sql())))
    assert (step.approvers, step.undo.kind) == ([email("owner")], "row_images")
    assert (Entry.objects.count(), incident.proposals.count(), incident.runs.count()) == (
        entries,
        0,
        0,
    )


def test_an_undo_needs_approval_restores_the_rows_and_has_its_own_receipt(clock, world, shop):
    proposal = shop.carried_out(sql())
    first = log.latest_receipt(proposal.case.log_subject)
    (step,) = world.receipt(proposal.case).history.started_steps()
    assert step.ended.event.undo_until == step.ended.entry.at + timedelta(days=14)
    page = world.browser("oncall").get(first.get_absolute_url()).text
    assert "It can be undone until 2027-03-15 05:30:00 UTC" in page
    assert f"/proposals/{proposal.pk}/undo/" in page

    api, key = bearer(world.token()), {"Idempotency-Key": "once"}
    replies = [
        api.post(
            f"/api/v1/proposals/{proposal.pk}/undo",
            content_type="application/json",
            data="",
            headers=key,
        )
        for _ in "ab"
    ]
    assert [reply.status_code for reply in replies] == [201, 201]
    taking_back = proposal.undos.get()
    world.work()
    assert shop.prices() == [100, 1, 1]
    world.approve(taking_back, "owner")
    world.work()
    assert shop.prices() == [100, None, None]
    receipt = world.receipt(taking_back.case)
    assert (receipt.payload.kind, receipt.payload.outcome) == ("undo", "undone")
    assert receipt.history.logged[0].event.undoes.receipt == hashlib.sha256(first.file).hexdigest()
    latest = api.get(f"/api/v1/incidents/{proposal.case_id}/receipt").content
    assert latest == bytes(log.latest_receipt(taking_back.case.log_subject).file)
    assert (
        "This has since been undone" in world.browser("auditor").get(first.get_absolute_url()).text
    )
    with pytest.raises(Conflict, match="nothing to undo"):
        undo(world, proposal)


def test_an_undo_refuses_with_a_count_if_rows_were_written_since(world, shop):
    proposal = shop.carried_out(sql())
    taking_back = undo(world, proposal)
    world.warehouse.run("UPDATE shop.prices SET cents = 7 WHERE id = 2")
    world.approve(taking_back, "owner")
    world.work()
    assert (shop.prices(), world.steps(taking_back)) == ([100, 7, 1], {"fix": "failed"})
    assert "1 " in world.step(taking_back).note
    submission.withdraw(world.actor("oncall"), taking_back)
    world.work()
    assert world.receipt(taking_back.case).payload.outcome == "withdrawn"
    with pytest.raises(Conflict, match=r"“Step fix” cannot be undone now.* 1 "):
        undo(world, proposal)


def test_an_undo_is_refused_once_the_images_have_expired(wait, world, shop):
    proposal = shop.carried_out(sql())
    wait(days=15)
    tidy()
    assert not world.step(proposal).execution.has_images
    with pytest.raises(Conflict, match="row images were kept until 2027-03-15"):
        undo(world, proposal)


def test_a_failed_verification_offers_the_undo_and_the_incident_stays_open(world, shop):
    proposal = shop.propose(hold(), sql(statement=WRONG))
    world.approve(proposal, "owner", "finance")
    world.work()
    world.report(proposal, "finance", "pause")
    world.work()
    oncall, address = world.browser("oncall"), f"/proposals/{proposal.pk}/undo/"
    assert address in oncall.get(proposal.case.get_absolute_url()).text
    assert 'value="fix" checked' in oncall.get(address).text
    assert oncall.post(address, {"steps": "fix"}).status_code == 302
    taking_back = proposal.undos.get()
    with pytest.raises(Conflict, match="is undoing this"):
        world.revise(proposal, hold(), sql(statement=WRONG), manual("more"))
    with pytest.raises(Conflict, match="already undoing"):
        undo(world, proposal)
    world.approve(taking_back, "owner")
    world.work()
    world.work()
    incident = proposal.case
    incident.refresh_from_db()
    assert (shop.prices()[0], incident.phase, incident.holds.get().status) == (
        100,
        "needs_fix",
        "held",
    )
    assert not log.history(incident.log_subject).was_fixed()


@pytest.mark.thorough
def test_every_kind_is_undone_in_reverse_and_reruns_come_last(world, shop):
    diff = {"key": "code", "kind": "diff", "title": "Code", "asset": "shop.prices", "diff": DIFF}
    proposal = shop.propose(
        hold(),
        manual("first", "shop.prices"),
        diff | {"after": ["first"]},
        job("derive", after=["code"]),
        job("send", "publish", parameters={"day": "2027-03-01"}, after=["derive"]),
        manual("last", "shop.prices", undo="", irreversible="It was said.", after=["send"]),
    )
    world.approve(proposal, "owner", "finance", "analyst")
    for role, key in [
        ("finance", "pause"),
        ("owner", "first"),
        ("owner", "code"),
        ("owner", "last"),
    ]:
        shop.work()
        world.report(proposal, role, key)
    shop.work()

    taking_back = undo(world, proposal)
    steps = taking_back.current_steps()
    assert [step.key for step in steps] == ["send", "code", "first", "derive", "pause"]
    assert "-new\n+old" in steps[1].content.work["diff"]
    assert steps[2].content.work["instructions"] == "Take first back."
    assert "It was said." in taking_back.latest_revision().draft["evidence"][0]
    world.approve(taking_back, "owner", "finance")
    for role, key in [("owner", "code"), ("owner", "first"), ("finance", "pause")]:
        shop.work()
        world.report(taking_back, role, key)
    shop.work()
    assert shop.ran[2:] == [("unpublish", {"day": "2027-03-01"}), "reprice"]
    assert proposal.case.holds.get().status == "released"


def test_rule_2_neither_who_asks_for_an_undo_nor_who_wrote_it_approves_it(world, shop):
    proposal = shop.carried_out(manual(asset="shop.prices"), by="lead")
    world.report(proposal)
    world.work()
    assert world.asked(undo(world, proposal, by="owner")) == {"fix": ["director"]}


def test_nobody_can_write_a_restore_or_revise_an_undo(world, shop):
    with pytest.raises(Invalid, match="no kind “restore”"):
        shop.propose(sql() | {"kind": "restore"})
    with pytest.raises(Conflict, match="follows from what was done"):
        world.revise(undo(world, shop.carried_out(sql())), manual())


def test_a_fix_that_is_still_moving_cannot_be_undone(world, shop):
    proposal = shop.carried_out(sql(), manual("then", "shop.prices", after=["fix"]))
    with pytest.raises(Conflict, match="“Step then” is still running"):
        undo(world, proposal)


def test_a_table_whose_first_name_is_on_a_reading_connection_can_be_changed(world, shop):
    world.apply(
        connections=[{"name": "reading", "kind": "postgres", "url": "${WAREHOUSE_URL}"}],
        assets=[{"name": "shop.prices", "connection": "reading"}],
    )
    proposal = shop.carried_out(sql(asset="shop.orders"))
    assert (world.steps(proposal), shop.prices()) == ({"fix": "done"}, [100, 1, 1])


def test_two_statements_on_the_same_rows_are_undone_together(world, shop):
    doubling = sql("double", "UPDATE shop.prices SET cents = cents * 2", after=["fix"])
    taking_back = undo(world, shop.carried_out(sql(), doubling))
    assert shop.prices() == [200, 2, 2]
    world.approve(taking_back, "owner")
    world.work()
    assert shop.prices() == [100, None, None]


def test_a_long_reason_for_one_step_does_not_prevent_undoing_another(world, shop):
    final = manual("last", "shop.prices", undo="", irreversible="x" * TEXT_LIMIT)
    proposal = shop.carried_out(sql(), final)
    world.report(proposal, key="last")
    assert world.steps(undo(world, proposal)) == {"fix": "waiting"}


def test_rule_9_a_pass_from_before_an_undo_does_not_count(clock, wait, world, shop):
    world.run_check("priced")
    incident = incidents().get()
    proposal = shop.carried_out(sql(), manual("then", "shop.prices"), incident=incident)
    submission.withdraw(world.actor("bot"), proposal)
    taking_back = undo(world, proposal)
    check_again(world.actor("oncall"), incident)
    wait(minutes=1)
    world.approve(taking_back, "owner")
    wait(minutes=1)
    incident.refresh_from_db()
    assert (shop.prices(), incident.phase) == ([100, None, None], "needs_fix")
