from connectors.grants.postgres_labels import Label, role_of
from tests.execution.test_planned import change
from tests.shop import grant
from tests.world import email


def test_a_grants_comment_names_nobody(world, shop):
    world.apply(agents=[{"name": "bot", "acts_for": email("lead")}])
    proposal = change(world, grant())
    world.approve(proposal, "owner")
    shop.work()
    role = role_of(world.step(proposal).attempt)
    [(comment,)] = world.warehouse.run(f"SELECT shobj_description('{role}'::regrole, 'pg_authid')")
    [requester] = Label.model_validate_json(comment).requested_by
    assert "@" not in requester
