"""A step keeps the name that its asset had, and the log's history must still know that name."""

import pytest

from tests.imports.samples import ORDERS, dataset, event, load, manifest, send
from tests.world import email, hold, manual

TABLE = "db.mart.orders"


@pytest.mark.parametrize("merged_by", ["the settings", "an import"])
@pytest.mark.parametrize("stage", ["asked", "started", "returned"])
@pytest.mark.thorough
def test_the_log_verifies_after_a_held_asset_is_merged(wait, world, merged_by, stage):
    own = {"name": "Orders", "domain": "shop", "owner": email("finance"), "aliases": [ORDERS]}
    world.apply(assets=[own], ownership=[{"name": "all", "owner": email("finance")}])
    send(event([dataset(TABLE)]))
    held = hold(asset=f"postgres://db.example.com:5432/{TABLE}")
    proposal = world.propose(held, manual(), by="analyst")
    if stage == "started":
        world.approve(proposal, "finance")
    if stage == "returned":
        world.deny(proposal, "owner")
    world.work()
    if merged_by == "an import":
        load(manifest())
    else:
        world.apply(assets=[own | {"aliases": [ORDERS, held["asset"]]}])
    assert world.step(proposal, "pause").asset.name == "Orders"
    wait(minutes=31)
    if stage == "returned":
        world.revise(proposal, held, manual(instructions="More gently."), by="engineer")
    else:
        world.approve(proposal, *{each.approver.name.lower() for each in world.requests(proposal)})
        world.work()
    world.verify_log()
