"""One table is one asset, and whose it is."""

from itertools import permutations

import pytest

from accounts import settings_log
from accounts.models import Person
from catalog.models import Asset
from catalog.selectors import asset_by_name
from tests.imports.samples import (
    ORDERS,
    RAW,
    TOTALS,
    dataset,
    event,
    load,
    manifest,
    node,
    radius,
    send,
)
from tests.world import email


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize(
    "declared",
    [
        {"name": "mart.orders", "connection": "warehouse"},
        {"name": "DB.MART.ORDERS"},
        {"name": "Orders", "connection": "warehouse", "table": "mart.orders"},
        {"name": "Orders", "aliases": [ORDERS]},
    ],
)
def test_the_settings_dbt_and_openlineage_name_one_asset_in_any_order(world, order, declared):
    settings = {"assets": [declared | {"owner": email("finance")}]}
    steps = [
        lambda: world.apply(**settings),
        lambda: load(manifest()),
        lambda: send(event([dataset("db.mart.orders")], [dataset("out.csv", "s3://exports")])),
    ]
    for position in order:
        steps[position]()
    asset = asset_by_name(ORDERS)
    assert (asset.name, asset.owner.handle) == (declared["name"], email("finance"))
    assert asset_by_name("postgres://db.example.com:5432/db.mart.orders") == asset
    assert set(radius(ORDERS)) == {"mart.totals", "s3://exports/out.csv"}
    assert not world.apply(**settings).changes
    assert not load(manifest()).changed_the_catalog


def test_an_alias_added_later_merges_the_imported_asset_with_its_incidents(world):
    load(manifest())
    incident = world.open("mart.orders")
    world.apply(assets=[{"name": "revenue", "aliases": [ORDERS]}])
    incident.refresh_from_db()
    assert incident.asset.name == asset_by_name("mart.orders").name == "revenue"
    assert set(radius(RAW)) == {"revenue", "mart.totals", "payouts"}


def test_tables_of_one_name_in_other_databases_hosts_or_stores_stay_apart(db):
    load(manifest(node("model.store.twin", alias="orders", database="other")))
    assert asset_by_name("model.store.twin") != asset_by_name(ORDERS)
    before = Asset.objects.count()
    for namespace in ("postgres://one:5432", "postgres://one", "postgres://two", "snowflake://a"):
        send(event([dataset("db.mart.orders", namespace)], run=namespace))
    assert asset_by_name("postgres://one/db.mart.orders") == asset_by_name(ORDERS)
    assert Asset.objects.count() == before + 2


def test_a_model_that_moves_to_another_schema_keeps_its_asset(db):
    load(manifest())
    before = asset_by_name(ORDERS)
    load(manifest(schema="finance"))
    assert asset_by_name(ORDERS) == asset_by_name("db.finance.orders") == before


def test_cycles_self_edges_and_unknown_keys_are_ordinary(db):
    looped = node("model.store.loop", "select 1 as a", [TOTALS, "model.store.loop", "model.gone.x"])
    load(manifest(looped, depends_on={"nodes": [RAW, "model.store.loop"]}, novel={"a": [None]}))
    assert set(radius(ORDERS)) == {"mart.totals", "mart.loop"}


def owner(name):
    return getattr(asset_by_name(name).owner, "handle", None)


RULES = [
    {"name": "rest", "owner": email("lead")},
    {"name": "marts", "folder": "models/mart/totals.sql", "owner": "analytics", "domain": "shop"},
]


@pytest.mark.parametrize("rules_first", [True, False])
def test_owners_come_from_meta_then_rules_then_the_default(world, rules_first):
    steps = [
        lambda: world.apply(ownership=RULES),
        lambda: load(manifest(config={"meta": {"owner": "Finance@example.com"}})),
    ]
    for step in steps if rules_first else reversed(steps):
        step()
    assert [*map(owner, (ORDERS, TOTALS, RAW))] == [email("finance"), "analytics", email("lead")]
    assert asset_by_name(TOTALS).domain.name == "shop"


def test_a_group_gives_its_owner_and_a_domain_of_its_name(world):
    groups = {
        "group.store.shop": {"name": "shop", "owner": {"email": ["x@y.example", email("lead")]}}
    }
    load(manifest(group="shop") | {"groups": groups})
    assert (owner(ORDERS), asset_by_name(ORDERS).domain.name) == (email("lead"), "shop")


def test_rule_3_an_import_fills_an_owner_but_replaces_none_and_makes_no_person(world):
    bot, people, version = world.actor("bot"), Person.objects.count(), settings_log.version()
    load(manifest(meta={"owner": "stranger@example.com"}), actor=bot)
    assert (owner(ORDERS), Person.objects.count()) == (None, people)
    load(manifest(meta={"owner": email("finance")}), actor=bot)
    load(manifest(meta={"owner": email("lead")}), actor=bot)
    assert (owner(ORDERS), settings_log.version()) == (email("finance"), version + 1)


def test_rule_3_an_import_leaves_an_asset_in_the_default_domain_if_a_person_put_it_there(world):
    world.apply(assets=[{"name": "mart.orders", "domain": "default", "description": "Ours."}])
    load(manifest(meta={"domain": "shop"}, description="Theirs."), actor=world.actor("bot"))
    assert (asset_by_name(ORDERS).domain, asset_by_name(ORDERS).description) == (None, "Ours.")
