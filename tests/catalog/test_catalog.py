from datetime import datetime

import pytest

from catalog import lineage
from catalog.schedules import Schedule
from catalog.selectors import asset_by_name
from core.errors import NotFound


def radius(name):
    return [(each.asset.name, each.depth) for each in lineage.downstream(asset_by_name(name))]


def test_the_blast_radius_lists_everything_downstream_nearest_first(world):
    assert radius("loader") == [("shop.orders", 1), ("revenue", 2), ("payouts", 3)]
    assert radius("payouts") == []


def test_diamonds_cycles_and_self_edges_give_each_asset_once_at_its_shortest_depth(world):
    world.apply(
        assets=[
            {"name": "payouts", "reads": ["revenue", "shop.orders", "payouts"]},
            {"name": "shop.orders", "reads": ["payouts"]},
        ]
    )
    assert radius("shop.orders") == [("payouts", 1), ("revenue", 1)]


def test_an_asset_answers_to_its_aliases(world):
    world.apply(assets=[{"name": "revenue", "aliases": ["model.shop.revenue"]}])
    assert radius("model.shop.revenue") == [("payouts", 1)]


def test_rule_12_an_unknown_asset_is_an_error_that_suggests_near_names(world):
    with pytest.raises(NotFound, match=r"no asset “shop.order”. Did you mean “shop.orders”"):
        radius("shop.order")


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
