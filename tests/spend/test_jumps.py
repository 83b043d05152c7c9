"""A model's builds become costlier. A second costs 1.00."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from answers.health import health_of
from answers.models import Metric
from approvals.cases.endings import close_unverified
from catalog.models import Asset
from checks.models import Check
from incidents import coverage
from incidents.expected import mark_expected
from incidents.models import Incident
from integrations.verification_status import verification_waits
from receipts.proof import events
from spend.models import Saving
from spend.savings.builds import Build, of_main_user
from spend.savings.jumps import jump_in
from tests.spend.project import DAILY, ORDERS, UNIQUE, Project, price_postgres
from tests.world import manual


def builds(*costs, user="", price=1):
    start = datetime(2027, 1, 1, tzinfo=UTC)
    return [
        Build(start + timedelta(days=n), user, "USD", [("credit", Decimal(cost), Decimal(price))])
        for n, cost in enumerate(costs)
    ]


@pytest.mark.parametrize(
    ("costs", "costly"),
    [
        ((10, 11, 9, 30), 1),
        ((10, 11, 9, 10, 30, 31, 29), 3),
        ((10, 50, 9, 10, 30, 31), 2),
        ((10, 11, 30), 0),
        ((10, 11, 9, 19, 19), 0),
        ((10, 11, 9, 30, 10), 0),
        ((10, 10, 40, 40, 10, 10, 10, 10, 10, 40, 40), 0),  # Each weekend's full refresh.
        (tuple(range(10, 60, 2)), 0),
    ],
)
def test_what_counts_as_a_jump(costs, costly):
    jump = jump_in(builds(*costs))
    assert (len(jump.costly) if jump else 0) == costly


def test_neither_a_new_price_nor_noise_nor_a_developers_builds_are_a_jump():
    assert jump_in(builds(1, 1, 1) + builds(1, 1, price=5)) is None
    assert jump_in(builds(1, 1, 1, 4, 4), noise=Decimal(5)) is None
    assert (
        jump_in(of_main_user(builds(1, 1, 1, user="developer") + builds(9, 9, user="dbt"))) is None
    )


@pytest.fixture
def build(clock, world, wait):
    project = Project(world)
    price_postgres(world)

    def build(*seconds, **more):
        for each in seconds:
            wait(hours=6)
            project.report({ORDERS: each, UNIQUE: 0.1}, **more)
        world.work()

    build.project, build.clock = project, clock
    build(2, 2, 2)
    return build


def jumped(build):
    build(10)
    assert not Incident.objects.exists(), "With no edit, one costly build may be chance."
    build(10)
    build.clock.shift(timedelta(minutes=1))
    return Incident.objects.get()


def fixed(world, incident):
    proposal = world.started(manual(asset="mart.orders"), incident=incident, checks=[])
    world.report(proposal)
    world.work()
    return proposal


def test_rule_9_only_a_later_build_that_costs_less_and_passes_its_tests_verifies(build, world):
    incident = jumped(build)
    assert incident.title == "mart.orders: it costs 10.00 USD a build, up from 2.00 USD"
    proposal = fixed(world, incident)
    assert {each.name for each in incident.proof_definitions()} > {UNIQUE}
    assert "The cost of a build of mart.orders after" in str(
        verification_waits(Incident.objects.get())
    )
    build.project.report({ORDERS: 0.1}, status="error")
    build.project.report({UNIQUE: 0.1})
    price_postgres(world, price_per_hour=36)
    world.work()
    assert world.status(proposal) == "verifying", (
        "A build that failed is cheap, and proves nothing."
    )
    build(10)
    assert world.status(proposal) == "verification_failed", "Nor does a discount."


@pytest.mark.thorough
def test_the_receipt_has_the_estimate_beside_the_result(build, world):
    incident = jumped(build)
    fixed(world, incident)
    build(3)
    incident.refresh_from_db()
    assert incident.ending == "verified"
    [result, _] = world.receipt(incident).history.last(events.Verified).event.measurements
    assert result.summary == (
        "It cost 3.00 USD a build, down from 10.00 USD. That saves 840.00 USD a month. "
        "The estimate was 960.00 USD."
    )
    assert Check.objects.get(name=result.check).is_retired
    build(2, 10, 10)
    assert Incident.objects.count() == 2, "The costly builds did not become the usual."


@pytest.mark.thorough
def test_a_saving_that_breaks_a_test_is_not_verified(build, world, wait):
    proposal = fixed(world, jumped(build))
    wait(hours=1)
    build.project.report({ORDERS: 2})
    build.project.report({UNIQUE: 0.1}, status="fail")
    world.work()
    assert world.status(proposal) == "verification_failed"


@pytest.mark.thorough
def test_it_pages_nobody_and_says_nothing_of_the_data(build, world, pagerduty, wait):
    incident = jumped(build)
    assert incident.severity == "low"
    [health] = coverage.health_of([Asset.objects.get(name="mart.orders")])
    assert health.state != "failing"
    assert health_of(Metric(name="revenue"), [incident.asset]).state == "unknown"
    world.propose(manual(asset="mart.orders"), incident=incident, checks=[])
    for _ in range(3):
        wait(minutes=31)
    incident.refresh_from_db()
    assert (incident.phase, list(incident.pages.all())) == ("stalled", [])


@pytest.mark.thorough
def test_a_fault_in_the_data_gets_an_incident_of_its_own(build, world):
    costly = jumped(build)
    build.project.report({DAILY: 1}, status="error")
    world.work()
    assert Incident.objects.exclude(pk=costly.pk).get().asset.name == "mart.daily"


def test_one_dear_build_after_an_edit_is_enough_and_the_edit_is_named(build, world):
    build.project.code[ORDERS] = "select distinct 1 as id"
    build(10, manifest=True)
    [cause] = world.events(Incident.objects.get(), events.Diagnosed)[-1].event.causes
    assert (cause.asset, cause.confidence) == ("mart.orders", "likely")


@pytest.mark.thorough
def test_a_jump_that_ends_by_itself_recovers_and_one_that_is_closed_stays_closed(build, world):
    incident = jumped(build)
    build(2)
    incident.refresh_from_db()
    assert incident.ending == "recovered"
    build(10, 10)
    close_unverified(
        world.actor("owner"), Incident.objects.get(status="open"), "It has more to do."
    )
    build(10, 11, 10)
    assert not Incident.objects.filter(status="open").exists()
    assert not Saving.objects.filter(is_measured=True).exists()


@pytest.mark.thorough
def test_an_owner_accepts_the_new_cost_as_expected(build, world):
    incident = jumped(build)
    assert "Is this cost right" in world.browser("owner").get(incident.get_absolute_url()).text
    mark_expected(world.actor("owner"), incident)
    build(10, 10)
    assert Incident.objects.get().ending == "expected"
