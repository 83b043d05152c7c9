import random
from datetime import datetime

import pytest

from catalog import lineage
from catalog.blast_radius import blast_radius, nearest_affected
from catalog.imports import bulk
from catalog.models import Asset, Edge
from catalog.schedules import Schedule
from catalog.selectors import asset_by_name
from core.errors import NotFound


def radius(name):
    return [(each.name, each.depth) for each in blast_radius(asset_by_name(name))]


def test_the_blast_radius_lists_everything_downstream_nearest_first(world):
    assert radius("loader") == [("shop.orders", 1), ("revenue", 2), ("payouts", 3)]
    assert radius("payouts") == []


def test_an_asset_is_listed_once_with_all_its_aliases_in_order(world):
    world.apply(assets=[{"name": "revenue", "aliases": ["sales", "income", "takings"]}])
    found, total = nearest_affected(asset_by_name("shop.orders"), [], limit=2)
    assert total == 2
    assert [(each.name, each.aliases) for each in found] == [
        ("revenue", ["income", "sales", "takings"]),
        ("payouts", []),
    ]


def test_diamonds_cycles_and_self_edges_give_each_asset_once_at_its_shortest_depth(world):
    world.apply(
        assets=[
            {"name": "payouts", "reads": ["revenue", "shop.orders", "payouts"]},
            {"name": "shop.orders", "reads": ["payouts"]},
        ]
    )
    assert radius("shop.orders") == [("payouts", 1), ("revenue", 1)]


@pytest.mark.parametrize("seed", range(4))
def test_every_way_of_walking_agrees_with_a_slow_and_plain_one(db, seed):
    chance = random.Random(seed)
    assets = Asset.objects.bulk_create(Asset(name=f"m{n}") for n in chance.sample(range(99), 20))
    edges = {(chance.choice(assets), chance.choice(assets)) for _ in range(35)}
    Edge.objects.bulk_create(
        Edge(upstream=up, downstream=down, origin=origin) for up, down in edges for origin in "ab"
    )
    for origin in assets[:5]:
        depths = {origin: 0}
        for depth in range(20):
            depths = {down: depth + 1 for up, down in edges if depths.get(up) == depth} | depths
        assert set(lineage.at_or_below([origin.pk])) == set(depths)
        above = lineage.ancestors({each.pk for each in assets})
        assert {a: above[a.pk][origin.pk] for a in assets if origin.pk in above[a.pk]} == depths
        expected = sorted((depth, asset.name) for asset, depth in depths.items() if depth)
        assert [(each.depth, each.name) for each in blast_radius(origin)] == expected
        first, total = nearest_affected(origin, [], limit=3)
        assert ([(a.depth, a.name) for a in first], total) == (expected[:3], len(expected))
        nearest, count = lineage.nearest_below([origin], 3)
        assert ([(r.depth, r.asset.name) for r in nearest], count) == (expected[:3], len(expected))
        for each in lineage.walk(origin):
            parents = {
                up.pk: depths[up] for up, down in edges if up != down == each.asset and up in depths
            }
            assert sorted(each.parent_ids) == sorted(parents)
            assert parents[each.parent_ids[0]] == each.depth - 1


def test_an_asset_answers_to_its_aliases(world):
    world.apply(assets=[{"name": "revenue", "aliases": ["model.shop.revenue"]}])
    assert radius("model.shop.revenue") == [("payouts", 1)]


def test_rule_12_an_unknown_asset_is_an_error_that_suggests_near_names(world):
    with pytest.raises(NotFound, match=r"no asset “shop.order”. Did you mean “shop.orders”"):
        radius("shop.order")


def test_rule_12_a_near_name_is_found_among_thousands_that_begin_alike(db):
    names = [*(f"analytics.model_{n}" for n in range(5100)), "analytics.revenue"]
    bulk.insert([Asset(name=name) for name in names])
    with pytest.raises(NotFound, match=r"Did you mean “analytics\.revenue”"):
        asset_by_name("analytics.reveneu")


@pytest.mark.parametrize(
    ("schedule", "now", "expected"),
    [
        ("10:00 America/Chicago", "2027-03-01T05:30Z", "2027-03-01T16:00Z"),
        ("10:00 America/Chicago", "2027-03-01T16:00Z", "2027-03-02T16:00Z"),
        ("10:00 America/Chicago", "2027-03-13T17:00Z", "2027-03-14T15:00Z"),  # Clocks go forward.
        ("02:30 America/Chicago", "2027-03-14T00:00Z", "2027-03-14T07:30Z"),  # It is skipped.
        ("01:30 America/Chicago", "2027-11-07T00:00Z", "2027-11-07T06:30Z"),  # It comes twice.
        ("01:30 America/Chicago", "2027-11-07T06:45Z", "2027-11-07T07:30Z"),
        ("7:00 pacific/auckland", "2027-03-01T17:00Z", "2027-03-01T18:00Z"),  # Tomorrow there.
        ("Mon-Fri 07:30 UTC", "2027-03-05T08:00Z", "2027-03-08T07:30Z"),
        ("Sat-Mon, Wed 07:30 UTC", "2027-03-01T08:00Z", "2027-03-03T07:30Z"),
    ],
)
def test_the_next_time_a_process_acts(schedule, now, expected):
    found = Schedule.parse(schedule).next_after(datetime.fromisoformat(now))
    assert found == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("10:00", "with its zone"),
        ("25:00 UTC", "with its zone"),
        ("10:00 America/Chicgo", "America/Chicago"),
        ("Someday 10:00 UTC", "does not name days"),
    ],
)
def test_a_bad_schedule_names_its_fault(text, said):
    with pytest.raises(ValueError, match=said):
        Schedule.parse(text)
