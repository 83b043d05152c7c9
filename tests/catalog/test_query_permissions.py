"""Rule 13: a probe with a free condition is for a table's owners, and whom they allow."""

import pytest

from accounts.models import Agent
from catalog import query_permissions
from catalog.models import Domain, QueryPermission
from catalog.query_permissions import forbidden_assets
from catalog.selectors import asset_by_name
from receipts import log
from receipts.proof import events
from tests.agents import Assistant, Refusal
from tests.world import email

SPELLING = {"kind": "pattern", "asset": "shop.orders", "column": "id", "matches": "^1"}


def allow(world, by="owner", **more):
    form = {"action": "allow_queries", "grantee": f"agent:{Agent.objects.get(name='bot').pk}"}
    return world.browser(by).post(asset_by_name("shop.orders").get_absolute_url(), form | more)


def test_rule_13_a_pattern_probe_needs_an_owners_permission(world, assistant):
    with pytest.raises(Refusal, match="Owner can allow bot to query it"):
        assistant.run_quality_check(probe=SPELLING)
    assert allow(world, by="admin").status_code == 403
    allow(world)
    [run] = assistant.run_quality_check(probe=SPELLING)["unfinished"]
    world.work()
    assert assistant.get_check_runs(runs=[run])["runs"][0]["status"] == "failed"

    other = world.token("owners-bot")
    with pytest.raises(Refusal, match="can allow owners-bot"):
        Assistant(other).get_check_runs(runs=[run])
    assert Assistant(other).http.get(f"/api/v1/check-runs/{run}").status_code == 403


def test_rule_13_a_permission_ends_when_it_is_removed_or_its_giver_stops_owning(world):
    orders, loader = asset_by_name("shop.orders"), asset_by_name("loader")
    payouts, bot = asset_by_name("payouts"), world.actor("bot").identity()
    allow(world, on_all="on")
    assert forbidden_assets(bot, [orders, loader, payouts]) == [payouts]
    world.apply(assets=[{"name": "loader", "owner": email("finance")}])
    assert forbidden_assets(bot, [orders, asset_by_name("loader")]) == [loader]

    owner = world.browser("owner")
    assert "on everything that they own" in owner.get(orders.get_absolute_url()).text
    form = {"action": "disallow_queries", "permission": QueryPermission.objects.get().pk}
    owner.post(orders.get_absolute_url(), form)
    assert forbidden_assets(bot, [orders]) == [orders]
    logged = log.history(orders.log_subject).all(events.QueryPermissionChanged)
    assert [logged.event.allowed for logged in logged] == [True, False]


def test_rule_13_a_pattern_probe_on_a_view_needs_the_owners_behind_it(world, assistant):
    world.warehouse.run("""
        CREATE TABLE shop.salaries AS SELECT 731 AS id;
        CREATE VIEW shop.pay AS TABLE shop.salaries;
        GRANT SELECT ON shop.pay TO PUBLIC;
    """)
    listing = {"domain": "shop", "connection": "warehouse"}
    world.apply(assets=[listing | {"name": "shop.pay", "owner": email("owner")}])
    bot, probe = Agent.objects.get(name="bot"), SPELLING | {"asset": "shop.pay"}
    query_permissions.allow(world.actor("owner"), asset_by_name("shop.pay"), bot)
    with pytest.raises(Refusal, match=r"reads shop\.salaries, which is no asset"):
        assistant.run_quality_check(probe=probe)
    world.apply(assets=[listing | {"name": "shop.salaries", "owner": email("finance")}])
    with pytest.raises(Refusal, match=r"values in shop\.salaries"):
        assistant.run_quality_check(probe=probe)
    query_permissions.allow(world.actor("finance"), asset_by_name("shop.salaries"), bot)
    assert assistant.run_quality_check(probe=probe)["unfinished"]


@pytest.mark.parametrize("setting", [{"approvals_needed": 2}, {"signed_decisions": True}])
def test_one_owner_s_permission_is_no_way_round_a_quorum_or_a_passkey(world, assistant, setting):
    allow(world, on_all="on")
    Domain.objects.filter(assets__name="shop.orders").update(**setting)
    orders = asset_by_name("shop.orders")
    assert forbidden_assets(world.actor("bot").identity(), [orders]) == [orders]
    assert forbidden_assets(world.actor("owner").identity(), [orders]) == []
    with pytest.raises(Refusal, match="needs several approvals or a passkey"):
        assistant.run_quality_check(probe=SPELLING)
    assert allow(world).status_code == 403
    page = world.browser("owner").get(orders.get_absolute_url()).text
    assert "no owner’s permission applies here" in page
    assert "Allow a person or an agent" not in page
