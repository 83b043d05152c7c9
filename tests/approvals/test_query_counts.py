"""What `make bench` times is mostly statements, so their number is held here. BEGIN counts too."""

from django.utils import timezone

from approvals.execution.advancement import (
    LOOK_OVER_EVERY,
    advance,
    advance_cases,
    conclude_cases,
    look_over_proposals,
)
from approvals.models import Proposal
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from approvals.requests import decisions
from core.schemas import parse
from tests.world import draft


def test_proposing_approving_and_starting_a_step(world, django_assert_num_queries):
    bot, owner, incident = world.actor("bot"), world.actor("owner"), world.open()
    with django_assert_num_queries(30):
        proposal = submission.propose(bot, incident, parse(ProposalDraft, draft(checks=[])))
    shown = world.shown(proposal, "owner")
    with django_assert_num_queries(21):
        decisions.decide(owner, proposal, shown, "approved")
    with django_assert_num_queries(31):
        advance(incident.pk)
    assert world.steps(proposal) == {"fix": "running"}


def test_the_sweep_leaves_waiting_proposals_alone(world, django_assert_num_queries):
    for _ in range(3):
        world.propose()
    world.work()
    with django_assert_num_queries(13):
        advance_cases()
        conclude_cases()
        look_over_proposals()


def test_an_approved_step_does_not_wait_for_routine_looks(clock, world):
    *waiting, approved = [world.propose() for _ in range(3)]
    world.work()
    clock.shift(LOOK_OVER_EVERY)
    world.approve(approved, "owner")
    looked_at = Proposal.objects.filter(looked_at__gte=timezone.now())
    advance_cases()
    assert world.steps(approved) == {"fix": "running"}
    assert list(looked_at.all()) == [approved]
    look_over_proposals()
    assert list(looked_at.all()) == [*waiting, approved]
