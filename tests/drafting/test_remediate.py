"""An agent's `remediate` meets Spellbook's own draft as the API's proposals do."""

import pytest

from tests.agents import Refusal
from tests.drafting.test_drafts import alarm, shop  # noqa: F401
from tests.world import draft


@pytest.mark.usefixtures("shop")
def test_it_replaces_a_draft_until_someone_has_answered_that(world, assistant):
    incident = alarm(world)
    drafted = incident.proposals.get()
    assert assistant.remediate(incident=incident.pk, dry_run=True, **draft())["must_approve"]
    assert world.status(drafted) == "pending"
    assistant.remediate(incident=incident.pk, **draft())
    assert [world.status(each) for each in incident.proposals.order_by("pk")] == [
        "withdrawn",
        "pending",
    ]

    answered = alarm(world, "priced")
    world.approve(answered.proposals.get(), "owner")
    with pytest.raises(Refusal, match="already has proposal"):
        assistant.remediate(incident=answered.pk, **draft())
