from contextlib import closing

import pytest

from approvals.cases.undos import UndoDraft, propose_undo
from approvals.execution import step_runs
from approvals.models import Execution
from core.errors import Invalid
from demo.fakes.schema_registry import FakeSchemaRegistry
from demo.fakes.server import Reply
from tests.sources.systems import add, connect, schema
from tests.world import email

SUBJECT = "payments-value"
FIRST, SECOND = schema(amount="int"), schema(amount="long")
THIRD = schema({"name": "note", "type": "string", "default": ""}, amount="double")
UNDO = "Delete version 3."


@pytest.fixture
def registry(world, monkeypatch):
    monkeypatch.setattr("connectors.transport.http.FIRST_PAUSE_SECONDS", 0)
    topic = {"name": "payments", "kind": "topic", "domain": "shop", "owner": email("finance")}
    world.apply(assets=[topic])
    with closing(FakeSchemaRegistry()) as system:
        system.add(SUBJECT, FIRST)
        system.add(SUBJECT, SECOND)
        add(world, connect(system, monkeypatch, "schema_registry", "username", "password"))
        yield system


def step(avro=THIRD, **more):
    written = {"key": "fix", "kind": "schema", "title": "Widen the amount", "undo": UNDO}
    return written | {"subject": SUBJECT, "avro": avro} | more


def registrations(registry):
    path = f"/subjects/{SUBJECT}/versions"
    return sum((call.method, call.path) == ("POST", path) for call in registry.calls)


def test_the_topics_owner_sees_the_difference_and_one_version_is_registered(world, registry):
    proposal = world.propose(step(asset="shop.orders"))
    assert world.asked(proposal) == {"fix": ["finance"]}
    page = world.browser("finance").get(proposal.get_absolute_url()).text
    assert "Compatibility is BACKWARD, and it passes. Against version 2: amount changed" in page
    assert "from long to double; note was added as string." in page
    world.approve(proposal, "finance")
    world.revise(proposal, step(f"\ufeff{THIRD}\r\n", title="Renamed"))
    world.work()
    assert (registry.subjects[SUBJECT][3], registrations(registry)) == (THIRD, 1)
    assert world.step(proposal).note == "It is registered as version 3 (id 103) of payments-value."
    assert {call.method for call in registry.calls} == {"GET", "POST"}


def test_what_could_not_become_the_latest_version_is_refused(world, registry):
    incident = world.open()
    for written, refusal in [
        (step(schema(amount="string")), "avro: .*would refuse it.*BACKWARD.*TYPE_MISMATCH"),
        (step(FIRST), "already, as version 1. Sending it again would not make it the latest"),
        (step(SECOND), r"already, as version 2\.$"),
        (step("{"), "avro: cannot be read"),
        (step('"nothing"'), "not valid Avro"),
        (step(subject="payment-value"), "subject: There is no subject.*payments-value"),
        (step(registry="other"), "registry: Name the registry.*schema_registry"),
        (step(undo=""), "needs an undo"),
    ]:
        with pytest.raises(Invalid, match=refusal):
            world.propose(written, incident=incident)
    registry.outage = Reply({}, 500)
    with pytest.raises(Invalid, match="dry run failed"):
        world.propose(step(), incident=incident)
    assert registrations(registry) == 0


@pytest.mark.parametrize(
    ("meanwhile", "reason"),
    [
        (lambda r: r.add(SUBJECT, schema(amount="float")), "is now at version 3 (id 103)"),
        (lambda r: r.levels.update({SUBJECT: "FULL"}), "incompatible"),
        (lambda r: setattr(r, "outage", Reply({}, 503)), "HTTP 503"),
    ],
)
def test_it_fails_cleanly_when_the_registry_has_moved_on(world, registry, meanwhile, reason):
    proposal = world.propose(step())
    meanwhile(registry)
    world.approve(proposal, "finance")
    world.work()
    failed = world.step(proposal)
    assert (failed.status, THIRD in registry.subjects[SUBJECT].values()) == ("failed", False)
    assert failed.note.startswith("Nothing was registered.")
    assert reason in failed.note


def test_rule_11_after_a_crash_the_schema_is_only_looked_up(world, registry):
    proposal = world.propose(step())
    world.work()
    world.approve(proposal, "finance")
    world.sweep()
    slow = step_runs.claim(world.step(proposal))

    def poll():
        Execution.objects.update(lease_until=slow.started_at)
        world.work()
        return world.step(proposal).status

    assert (poll(), registrations(registry)) == ("unknown", 0)
    slow.runner.start(slow)  # It takes effect, and its worker dies before it can say so.
    assert (poll(), registrations(registry)) == ("done", 1)


def test_a_version_from_the_form_is_undone_by_instructions_that_others_approve(world, registry):
    incident = world.open()
    form = {f"fix.{name}": value for name, value in step().items()}
    form |= {"step": "fix", "cause": "Too narrow.", "checks": "id-unique"}
    sent = world.browser("engineer").post(f"{incident.get_absolute_url()}propose/", form)
    assert sent.status_code == 302
    proposal = incident.proposals.get()
    world.work()
    world.warehouse.remove_duplicate()
    world.approve(proposal, "finance")
    world.work()
    assert world.receipt(incident).payload.outcome == "verified"
    undo = propose_undo(world.actor("oncall"), proposal, UndoDraft())
    back = world.step(undo)
    assert (back.kind, back.asset.name) == ("manual", "payments")
    assert back.content.work == {"instructions": UNDO}
    assert {author.name for author in back.authors} == {"Engineer", "Oncall"}
    world.approve(undo, "finance")
    world.work()
    world.report(undo, "finance")
    world.work()
    assert world.step(proposal).is_undone
