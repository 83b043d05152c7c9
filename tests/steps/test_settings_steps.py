"""An admin's change that moves who may approve is a proposal, with an undo and a receipt."""

from argparse import Namespace

import pytest
from django.test import Client

from accounts import sign_in, tokens
from accounts.actors import COMMAND, Actor
from accounts.models import Agent, Person
from accounts.settings_edits import Edit, read_entry, save_edits
from accounts.setup import make_admin
from approvals.cases.undos import UndoDraft, propose_undo
from approvals.models import AutoApprovalRule, Proposal
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from core.errors import Conflict, Forbidden, Invalid
from core.schemas import InvalidFields, parse
from receipts.models import Entry
from receipts.proof.encoding import NotVerified
from spellbook.cli.people import login_link
from spellbook.settings_file.apply import apply_settings
from steps.settings import review
from steps.settings.kind import SettingsStep
from tests.world import draft, email, manual

TAKE_ORDERS = Edit("assets", "shop.orders", {"owner": email("admin")})
NEWCOMER = Edit("people", email("newcomer"), {"name": "Newcomer"})


@pytest.fixture
def two_admins(world):
    world.apply(people=[{"email": email("director"), "role": "admin"}])
    return world


def edit(world, *edits, by="admin"):
    return review.save_or_propose(world.actor(by), edits)


def asked(world, proposal):
    return sorted(world.asked(proposal).get("settings", []))


def carry_out(world, proposal, *approvers):
    assert asked(world, proposal) == sorted(approvers)
    world.approve(proposal, *approvers)
    world.work()
    return proposal


def owner_of(name):
    return read_entry("assets", name)["owner"]


def test_rule_3_the_owner_approves_a_new_owner_and_it_has_a_receipt_and_an_undo(world):
    page = "/settings/assets/edit/?name=shop.orders"
    proposal = edit(world, Edit("assets", "shop.orders", {"owner": email("finance")}))
    assert owner_of("shop.orders") == email("owner")
    shown = world.browser("owner").get(proposal.get_absolute_url()).text
    assert f"<del>{email('owner')}</del>" in shown
    assert f"<ins>{email('finance')}</ins>" in shown
    carry_out(world, proposal, "owner")
    assert owner_of("shop.orders") == email("finance")
    assert world.receipt(proposal.case).payload.outcome == "completed"
    assert f"The approved change {proposal.case} changed" in world.browser("admin").get(page).text

    with pytest.raises(Forbidden):
        propose_undo(world.actor("bot"), proposal, UndoDraft())
    undo = carry_out(world, propose_undo(world.actor("admin"), proposal, UndoDraft()), "finance")
    assert owner_of("shop.orders") == email("owner")
    assert world.receipt(undo.case).payload.outcome == "undone"
    assert world.verify_log().started_steps == 2


def test_a_form_leads_to_the_proposal_and_saves_nothing(world):
    form = {"action": "assign_all", "owner": email("admin")}
    admin, address = world.browser("admin"), "/settings/assets/?q=payouts"
    reply = admin.post(address, form | {"seen": admin.get(address).context["version"]})
    assert reply["Location"] == Proposal.objects.get().get_absolute_url()
    assert owner_of("payouts") == email("finance")


@pytest.mark.parametrize(
    ("change", "approvers"),
    [
        (Edit("teams", "analytics", {"members": [email("analyst")]}), ["engineer"]),
        (Edit("people", email("owner"), {"slack": "U0ADMIN"}), ["owner"]),
        (Edit("people", email("lead"), {"role": "admin"}), ["director"]),
        (Edit("people", email("invented"), {"role": "admin"}), ["director"]),
        (Edit("agents", "owners-bot", {"acts_for": None}), ["director"]),
        (Edit("domains", "shop", {"escalate_to": [email("admin"), email("director")]}), ["lead"]),
        (Edit("domains", "default", {"autonomy": "L4"}), ["director"]),
        (Edit("assets", "loader", {"also_approves": []}), ["governance"]),
        (Edit("assets", "twin", {"connection": "warehouse", "table": "SHOP.orders"}), ["owner"]),
        (Edit("checks", "has-rows", {"min": 0}), ["owner"]),
    ],
    ids=lambda value: f"{value.section} {value.name}" if isinstance(value, Edit) else "",
)
def test_whoever_would_lose_the_say_approves_and_the_undo_puts_it_back(
    two_admins, change, approvers
):
    world, before = two_admins, read_entry(change.section, change.name)
    proposal = edit(world, change)
    assert read_entry(change.section, change.name) == before
    carry_out(world, proposal, *approvers)
    after = read_entry(change.section, change.name)
    assert after | change.values == after
    undo = propose_undo(world.actor("admin"), proposal, UndoDraft())
    world.approve(undo, asked(world, undo)[0])
    world.work()
    assert world.steps(undo) == {"settings": "done"}
    assert read_entry(change.section, change.name) != after
    assert before in (None, read_entry(change.section, change.name))


def test_a_higher_level_needs_everyone_who_approves_in_the_domain(world):
    proposal = edit(world, Edit("domains", "shop", {"autonomy": "L3"}))
    assert asked(world, proposal) == ["analyst", "engineer", "finance", "governance", "owner"]


def test_a_checks_sql_needs_the_owners_of_the_tables_that_it_names(world):
    world.apply(assets=[{"name": "payouts", "connection": "warehouse"}])
    check = {"kind": "metric", "asset": "payouts", "sql": "SELECT max(id) FROM shop.orders"}
    proposal = edit(world, Edit("checks", "peek", check))
    assert asked(world, proposal) == ["finance", "owner"]
    assert world.step(proposal, "settings").draft.undo_edits == [Edit("checks", "peek", None)]


def test_removing_a_check_needs_its_assets_owner_and_can_be_undone(world):
    before = read_entry("checks", "has-rows")
    proposal = carry_out(world, edit(world, Edit("checks", "has-rows", None)), "owner")
    assert read_entry("checks", "has-rows") is None
    carry_out(world, propose_undo(world.actor("admin"), proposal, UndoDraft()), "owner")
    assert read_entry("checks", "has-rows") == before


def test_an_ownership_rule_and_a_messaging_connection_need_another_admin(two_admins, mail):
    for change in (
        Edit("ownership", "all", {"owner": email("admin")}),
        Edit("connections", "email", {"sender": email("admin")}),
    ):
        assert asked(two_admins, edit(two_admins, change)) == ["director"]


@pytest.mark.thorough
def test_a_job_and_a_playbook_are_listed_on_approval_and_retired_by_the_undo(two_admins, shop):
    world, steps = two_admins, [manual()]
    for change, approver in [
        (Edit("jobs", "copy", read_entry("jobs", "reprice")), "owner"),
        (Edit("playbooks", "p", {"assets": ["*"], "symptom": "stale", "steps": steps}), "director"),
    ]:
        proposal = carry_out(world, edit(world, change), approver)
        assert not read_entry(change.section, change.name).get("retired")
        carry_out(world, propose_undo(world.actor("admin"), proposal, UndoDraft()), approver)
        assert read_entry(change.section, change.name)["retired"]


def test_what_only_tightens_applies_at_once(world):
    edits = [
        Edit("domains", "shop", {"autonomy": "L1"}),
        Edit("assets", "payouts", {"also_approves": [email("governance")]}),
        Edit("people", email("engineer"), {"active": False}),
    ]
    assert len(edit(world, *edits)) == 3
    assert read_entry("domains", "shop")["autonomy"] == "L1"
    assert not Proposal.objects.exists()


def test_rule_5_another_admin_is_asked_if_they_stay_silent_and_silence_grants_nothing(
    two_admins, wait
):
    proposal = edit(two_admins, TAKE_ORDERS)
    two_admins.work()
    wait(hours=11)
    assert asked(two_admins, proposal) == ["owner"]
    wait(hours=2)
    assert asked(two_admins, proposal) == ["director"]
    wait(hours=13)
    assert (two_admins.status(proposal), owner_of("shop.orders")) == ("stalled", email("owner"))


def test_one_other_admin_answers_for_all_who_have_left(two_admins):
    two_admins.apply(people=[{"email": email(r), "active": False} for r in ("owner", "finance")])
    edits = [TAKE_ORDERS, TAKE_ORDERS._replace(name="payouts")]
    carry_out(two_admins, edit(two_admins, *edits), "director")
    assert owner_of("payouts") == email("admin")
    two_admins.verify_log()


def test_the_only_admin_cannot_get_there_by_deactivating_everyone_and_is_told_of_apply(world):
    others = Person.objects.exclude(email=email("admin"))
    edit(world, *(Edit("people", person.email, {"active": False}) for person in others))
    entries = Entry.objects.count()
    with pytest.raises(Invalid, match=r"needs approval, so nothing was saved.*spellbook apply"):
        edit(world, TAKE_ORDERS)
    assert (Entry.objects.count(), owner_of("shop.orders")) == (entries, email("owner"))
    world.apply(assets=[{"name": "shop.orders", "owner": email("admin")}])
    assert owner_of("shop.orders") == email("admin")


def test_rule_4_it_is_cancelled_if_the_setting_changes_meanwhile(world):
    proposal = edit(world, TAKE_ORDERS)
    world.approve(proposal, "owner")
    world.apply(assets=[{"name": "shop.orders", "owner": email("finance")}])
    world.work()
    step = world.step(proposal, "settings")
    assert (step.status, owner_of("shop.orders")) == ("cancelled", email("finance"))
    assert "Someone changed the asset “shop.orders” after this was proposed" in step.note
    page = world.browser("admin").get(f"{proposal.get_absolute_url()}revise/", follow=True)
    assert "withdraw it" in page.text.lower()


def test_it_cannot_be_undone_once_the_setting_has_changed_again(world):
    proposal = carry_out(world, edit(world, TAKE_ORDERS), "owner")
    world.apply(assets=[{"name": "shop.orders", "owner": email("finance")}])
    with pytest.raises(Conflict, match="Someone has changed the asset"):
        propose_undo(world.actor("admin"), proposal, UndoDraft())


@pytest.mark.parametrize("had_saved", [False, True])
def test_rule_11_it_applies_once_if_its_worker_dies(world, wait, monkeypatch, had_saved):
    proposal, start = edit(world, TAKE_ORDERS), SettingsStep.start

    def die(self, step):
        monkeypatch.undo()
        if had_saved:
            start(self, step)
            world.apply(assets=[{"name": "shop.orders", "owner": email("owner")}])
        raise RuntimeError

    monkeypatch.setattr(SettingsStep, "start", die)
    carry_out(world, proposal, "owner")
    wait(minutes=2)
    assert world.steps(proposal) == {"settings": "done"}
    assert owner_of("shop.orders") == email("owner" if had_saved else "admin")


def test_no_entrance_accepts_a_written_settings_step(world):
    written = world.step(edit(world, TAKE_ORDERS), "settings").written
    with pytest.raises(InvalidFields, match="kind"):
        parse(ProposalDraft, draft(written))


def test_a_value_cannot_pose_as_another_field(world):
    text = "Orders.\nAsset x: owner\u2028Before: <b>a</b>"
    proposal = edit(world, TAKE_ORDERS._replace(values=TAKE_ORDERS.values | {"description": text}))
    assert len(world.step(proposal, "settings").content.work["instructions"].splitlines()) == 6
    assert "<b>a</b>" not in world.browser("owner").get(proposal.get_absolute_url()).text


def test_rule_7_the_owners_approve_opening_a_class(shop):
    world = shop.world
    form = {"action": "open_class", "class": "job:reprice", "reason": "It has earned it."}
    world.browser("admin").post("/domains/shop/", form)
    assert not AutoApprovalRule.objects.exists()
    proposal = carry_out(world, Proposal.objects.get(), "owner")
    assert AutoApprovalRule.objects.get().opened_by["email"] == email("admin")
    assert world.receipt(proposal.case).payload.cause == "It has earned it."
    carry_out(world, propose_undo(world.actor("admin"), proposal, UndoDraft()), "owner")
    assert not AutoApprovalRule.objects.exists()
    world.verify_log()


def test_rule_2_an_admin_and_a_person_whom_they_added_count_as_one_until_confirmed(two_admins):
    world = two_admins
    edit(world, NEWCOMER)
    world.apply(assets=[{"name": "shop.orders", "owner": email("admin")}])
    carry_out(world, edit(world, Edit("assets", "payouts", {"owner": NEWCOMER.name})), "finance")

    def who_is_asked():
        theirs = world.propose(manual(), by="newcomer")
        admins = world.propose(manual(asset="payouts"), by="admin", incident=world.open("payouts"))
        found = world.asked(theirs)["fix"] + world.asked(admins)["fix"]
        for proposal in (theirs, admins):
            submission.withdraw(world.actor("admin"), proposal)
        return found

    assert who_is_asked() == ["lead", "lead"]
    page = f"/settings/people/edit/?name={NEWCOMER.name}"
    world.browser("admin").post(page, {"action": "confirm"})
    carry_out(world, Proposal.objects.latest("pk"), "director")
    assert who_is_asked() == ["admin", "newcomer"]


@pytest.mark.parametrize("command", ["apply", "login-link"])
def test_the_servers_commands_confirm_a_person(world, command):
    edit(world, NEWCOMER)
    assert world.person("newcomer").added_by == world.person("admin")
    if command == "apply":
        world.apply(people=[{"email": NEWCOMER.name}])
    else:
        login_link(Namespace(email=NEWCOMER.name, reset_two_step=False, reset_passkeys=False))
    assert world.person("newcomer").added_by is None
    # The log must say so too, or it would show them approving their own sponsor's work.
    world.apply(assets=[{"name": "shop.orders", "owner": NEWCOMER.name}])
    proposal = world.propose(by="admin")
    world.approve(proposal, "newcomer")
    world.verify_log()


def test_rule_2_an_admin_is_an_author_of_what_is_proposed_with_a_token_that_they_saw(world):
    world.apply(assets=[{"name": "shop.orders", "owner": email("admin")}])
    secret = tokens.issue_token(world.actor("admin"), Agent.objects.get(name="bot"), ["propose"])
    bot = tokens.actor_for_token(secret, "api")
    proposal = submission.propose(bot, world.open(), parse(ProposalDraft, draft()))
    assert world.asked(proposal) == {"fix": ["lead"]}


@pytest.mark.parametrize("ending", ["signs in", "is confirmed"])
def test_set_up_applies_at_once_and_never_resumes(transactional_db, ending):
    founder = Actor("browser", person=make_admin(COMMAND, email("founder")))
    second = Edit("people", email("second"), {"role": "admin"})
    owned = Edit("assets", "orders", {"owner": second.name})
    review.save_or_propose(founder, [second, owned])
    review.save_or_propose(founder, [Edit("domains", "default", {"autonomy": "L3"})])
    assert read_entry("domains", "default")["autonomy"] == "L3"
    if ending == "signs in":
        secret = sign_in.issue_login_link(COMMAND, Person.objects.get(email=second.name))
        Client().post(f"/sign-in/link/{secret}/")
        # The founder could have invented them, so they cannot approve the founder's changes.
        with pytest.raises(Invalid, match="needs approval"):
            review.save_or_propose(founder, [owned._replace(values={"owner": email("founder")})])
    else:
        apply_settings(COMMAND, {"people": [{"email": second.name}]})
    review.save_or_propose(founder, [second._replace(values={"active": False})])
    with pytest.raises(Invalid, match="needs approval"):
        review.save_or_propose(founder, [Edit("domains", "default", {"autonomy": "L4"})])


def test_rule_3_the_logs_verifier_refuses_an_admins_unreviewed_change_of_owner(world):
    save_edits(world.actor("admin"), [TAKE_ORDERS])
    with pytest.raises(NotVerified, match="Admin changed the owner of “shop"):
        world.verify_log()


def test_rule_2_the_logs_verifier_refuses_an_invented_persons_approval(world, monkeypatch):
    edit(world, NEWCOMER)
    carry_out(world, edit(world, TAKE_ORDERS._replace(values={"owner": NEWCOMER.name})), "owner")
    monkeypatch.setattr(Person, "with_sponsors", lambda person: [person])
    world.approve(world.propose(by="admin"), "newcomer")
    with pytest.raises(NotVerified, match="Newcomer decided on the work of the admin who added"):
        world.verify_log()


def test_slack_shows_the_before_and_after_and_takes_the_approval(world, slack, text):
    edit(world, TAKE_ORDERS)
    world.work()
    card = text(slack.to("owner")[-1])
    assert f"Before: {email('owner')}" in card
    assert "None" not in card
    slack.press("owner", "approve")
    world.work()
    assert owner_of("shop.orders") == email("admin")


def test_an_email_shows_the_before_and_after(world, mail):
    edit(world, TAKE_ORDERS)
    world.work()
    body = mail.to("owner")[-1].get_content()
    assert f"After: {email('admin')}" in body
    assert "None" not in body
