"""An emergency's step never starts in Spellbook, and can still be undone."""

from approvals.cases.undos import UndoDraft, propose_undo
from tests.execution.test_planned import emergency


def test_its_page_links_to_its_undo(world, shop):
    proposal = emergency(world, undo="Empty them again.")
    world.approve(proposal, "lead")
    world.work()
    undo = propose_undo(world.actor("oncall"), proposal, UndoDraft())
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    assert "An undo is proposed." in page
    assert f'href="{undo.get_absolute_url()}">See the undo' in page
