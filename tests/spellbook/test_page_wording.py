from approvals.execution import stop
from approvals.execution.advancement import conclude_cases
from receipts import log
from tests.world import email, manual


def test_what_changed_comes_before_the_ask_and_names_the_connection_in_words(world):
    proposal = world.propose(manual(asset="loader"))
    world.revise(proposal, manual(asset="shop.orders"))
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    assert page.index("since you were last asked") < page.index("Why you")
    assert "name warehouse" in page
    assert "{&#x27;" not in page


def test_a_denial_offers_the_revision_to_those_who_can_write_one(world):
    proposal = world.propose()
    world.deny(proposal, "owner")
    assert "Revise it" in world.browser("oncall").get(proposal.get_absolute_url()).text
    assert "Revise it" not in world.browser("auditor").get(proposal.get_absolute_url()).text


def test_access_with_no_privilege_ticked_is_refused_beside_the_boxes(world):
    form = {"asset": "shop.orders", "role": "guest", "lasts": "1h", "cause": "A query."}
    reply = world.browser("analyst").post("/changes/access/", form)
    assert reply.context["error"] == "Nothing was sent. Correct the marked fields."
    assert "Tick at least one." in reply.text


def test_the_settings_history_tells_of_the_stop(world):
    stop.lift(world.actor("admin"), stop.pull(world.actor("oncall"), "A <b>failover</b>.").pk)
    page = world.browser("auditor").get("/settings/history/").text
    assert "Oncall pulled the stop: A &lt;b&gt;failover" in page
    assert "Admin lifted the stop" in page


def test_a_team_is_awaited_as_any_one_of_its_members(world):
    proposal = world.propose(manual("a", asset="shop.orders"), manual("b", asset="revenue"))
    for page in (proposal, proposal.case):
        said = world.browser("oncall").get(page.get_absolute_url()).text
        assert "Waiting for Owner and either Analyst or Engineer." in said


def main_of(reply):
    return reply.text.partition("<main")[2]


def test_a_request_names_the_problem_once_and_before_the_ask(world):
    proposal = world.propose()
    page = main_of(world.browser("owner").get(proposal.get_absolute_url()))
    assert page.count("Orders are doubled") == 1
    assert page.index("Orders are doubled") < page.index("Why you")
    watching = main_of(world.browser("auditor").get(proposal.get_absolute_url()))
    assert watching.count("Orders are doubled") == 1


def test_a_connection_can_be_edited_from_where_its_health_is_shown(world):
    admin, link = world.browser("admin"), "/settings/connections/edit/?name=warehouse"
    assert f'href="{link}"' in admin.get("/connections/").text
    assert "price_per_hour" in admin.get(link).text


def test_the_inbox_names_a_requests_first_step_and_counts_the_rest(world):
    world.propose(*(manual(key, title=f"Reload {key}") for key in "abc"))
    assert "Reload a (and 2 more steps)" in world.browser("owner").get("/").text


def test_checks_that_wait_for_the_same_workers_say_so_once(world):
    proposal = world.started(checks=["id-unique", "has-rows"])
    world.report(proposal)
    conclude_cases()
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    assert page.count("A run of ") == 2
    assert page.count("<code>spellbook doctor</code>") == 1


def test_a_receipt_does_not_repeat_an_address_that_is_also_the_name(world):
    world.apply(people=[{"email": email("owner"), "name": email("owner")}])
    case = world.fixed().case
    url = log.latest_receipt(case.log_subject).get_absolute_url()
    for path in (url, f"{url}print/"):
        page = world.browser("auditor").get(path).text
        assert f"<b>{email('owner')}</b>," in page
