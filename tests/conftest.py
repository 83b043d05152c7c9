import gc
import os
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import hypothesis
import psycopg
import pytest
from django.conf import settings
from django.db import connection
from django.test import TransactionTestCase

from spellbook.runtime.home import Home
from spellbook.runtime.servers import PrivateServers
from tests.migrated import copy_database_to
from tests.snapshots import empty_every_table
from tests.warehouse import Warehouse
from tests.world import World

pytest_plugins = [
    "tests.shop",
    "tests.prefect_server",
    "tests.services",
    "tests.agents",
    "tests.warm_dbt",
]
ROOT = Path(__file__).parents[1]
# Google's library reads this on import. Without it, a search for default credentials ends by
# probing the cloud metadata address.
os.environ["NO_GCE_CHECK"] = "true"
SERVER_OPTIONS = """
fsync = off
full_page_writes = off
jit = off
"""

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail if any test is skipped")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    yield
    # The longest tests go first, so that the processes end together.
    # A file's tests stay together, so that a server that it starts is started once.
    items.sort(key=lambda item: (not item.path.is_relative_to(ROOT / "tests/stack"), item.path))
    # What is imported by now stays for good, so the collector need not keep walking it.
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--forbid-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("SPELLBOOK_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("The public test data is absent. SPELLBOOK_TEST_DATA names its folder.")
    return folder


@pytest.fixture(scope="session")
def postgres():
    """The address of a real server, started as `spellbook up` starts its own."""
    home = Home.from_environment()
    copy_database_to(home)
    with (home.postgres / "data/postgresql.conf").open("a") as options:
        options.write(SERVER_OPTIONS)
    with closing(PrivateServers(home, holds_warehouse=True)) as servers:
        yield servers.start_postgres()


@pytest.fixture(scope="session")
def django_db_setup(postgres, django_test_environment):
    """In place of pytest-django's, which would migrate. The server's database is a fresh copy."""
    address = psycopg.conninfo.conninfo_to_dict(postgres)
    settings.DATABASES["default"] |= {
        "HOST": address["host"],
        "PORT": 5432,
        "USER": address["user"],
        "NAME": address["dbname"],
    }
    connection.close_pool()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", empty_every_table)
        yield
    connection.close_pool()


@pytest.fixture(scope="session")
def warehouse_server(postgres):
    with closing(Warehouse(postgres)) as warehouse:
        yield warehouse


@pytest.fixture
def warehouse(warehouse_server, monkeypatch):
    warehouse_server.reset()
    monkeypatch.setenv("WAREHOUSE_URL", warehouse_server.url)
    return warehouse_server


@pytest.fixture
def world(transactional_db, warehouse, caplog):
    """A small organisation. Transactions really commit, so locks and races are real."""
    world = World(warehouse)
    yield world
    # Whatever a test did, the offline verifier must accept every receipt that came of it.
    world.verify_every_receipt()
    # Sweeps log a fault and carry on. In a test that must not pass unseen.
    assert not [record for record in caplog.get_records("call") if record.name == "core.sweeps"]


@pytest.fixture
def during_set_up(monkeypatch):
    """Settings are saved with no review, which tests/steps/test_settings_steps.py covers."""
    monkeypatch.setattr("steps.settings.review.is_being_set_up", lambda: True)


@pytest.fixture
def wait(clock, world):
    """Lets time pass, and then the workers work."""

    def wait(**span):
        world.work()
        clock.shift(timedelta(**span))
        world.work()

    return wait


@pytest.fixture
def clock(time_machine):
    """Stops the clock at a known Monday morning. Request it before `world`."""
    time_machine.move_to("2027-03-01 05:30:00+00:00", tick=False)
    return time_machine
