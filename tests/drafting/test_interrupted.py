"""When drafting is tried again."""

from unittest.mock import patch

import pytest
from django.db import OperationalError

from incidents.drafting import proposer
from tests.drafting.test_drafts import alarm
from tests.drafting.test_drafts import shop as shop


@pytest.fixture
def incident(clock, world, shop):
    world.drafts_fixes = False
    proposer.request_drafting(incident := alarm(world))
    world.drafts_fixes = True
    return incident


def test_another_worker_takes_over_within_seconds_of_a_crash(incident, wait):
    assert proposer._claim()
    wait(seconds=15)
    assert not incident.proposals.exists()
    wait(seconds=10)
    assert incident.proposals.exists()


def test_it_goes_on_within_seconds_of_losing_the_database(incident, wait):
    outage = patch.object(proposer, "draft_fix", side_effect=OperationalError)
    with outage, pytest.raises(OperationalError):
        proposer.work_on_one()
    wait(seconds=25)
    assert incident.proposals.exists()


def test_one_that_found_no_fix_yet_waits_for_minutes(incident, wait):
    with patch.object(proposer, "draft_fix", return_value=False):
        proposer.work_on_one()
    wait(seconds=110)
    assert not incident.proposals.exists()
    wait(seconds=15)
    assert incident.proposals.exists()


def test_one_that_kills_every_worker_is_given_up(incident, wait, world):
    world.drafts_fixes = False
    for _ in range(7):
        assert proposer._claim()
        wait(seconds=25)
    assert not proposer._claim()


def test_one_that_meets_a_database_error_every_time_is_given_up(incident, wait, world):
    world.drafts_fixes = False
    with patch.object(proposer, "draft_fix", side_effect=OperationalError):
        for _ in range(7):
            with pytest.raises(OperationalError):
                proposer.work_on_one()
            wait(seconds=25)
    assert proposer.count_due() == 0
