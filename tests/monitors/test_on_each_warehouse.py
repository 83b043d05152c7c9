"""Monitors on PostgreSQL, on fakesnow, and through two more drivers on fakes."""

from datetime import timedelta

import pytest

from catalog.models import Asset, Connection
from checks.models import Monitor
from checks.monitors import scanning
from checks.monitors.budgets import budget_of
from checks.monitors.selectors import anomalies_of, profile_of
from tests.time_of_day import judge_freshness_as_at_six
from tests.warehouses import everywhere, only
from tests.warehouses import servers as servers
from tests.warehouses import site as site

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")


def sales(server, first, last, amount="10 + n % 7", method="'card'"):
    """Thirty rows on each of those days, counted back from today."""
    other = "'o''clock'"
    server.run(
        "INSERT INTO sales.daily VALUES "
        + ", ".join(
            f"({100 * ago + n}, '{server.now - timedelta(days=ago):%F} {n % 24:02}:00:00+00:00',"
            f" {amount.replace('n', str(n))}, {method if n % 2 else other}, 'p{n}@example.com',"
            f" {n % 3 == 0})"
            for ago in range(last, first + 1)
            for n in range(30)
        )
    )


@pytest.fixture
def monitored(site, monkeypatch):
    judge_freshness_as_at_six(monkeypatch)
    site.configure(monitors="on")
    site.server.run(
        "CREATE TABLE sales.daily (id int, sold_at timestamptz,"
        " amount decimal(10, 2), method text, email text, gift boolean)"
    )
    sales(site.server, 16, 2)
    Asset.objects.create(name="sales.daily", connection=Connection.objects.get())
    yield site
    site.server.run("DROP TABLE sales.daily")


def scanned():
    report = scanning.scan()
    assert report.skipped == {}
    return [(a.shape, a.column, a.became) for a in anomalies_of(report.runs[0])]


@everywhere
def test_monitors_find_the_same_faults(monitored):
    assert scanned() == []
    profile = profile_of(Asset.objects.get())
    assert (profile.time_column.lower(), profile.rows) == ("sold_at", 450)
    assert [sorted(labels) for labels in profile.categories.values()] == [["card", "o'clock"]]
    sales(monitored.server, 1, 1, amount="1000 + n", method="'Card'")
    monitored.server.run("INSERT INTO sales.daily SELECT * FROM sales.daily WHERE id = 901")
    monitored.server.run("UPDATE sales.daily SET email = '***' WHERE id < 300")
    assert [(shape, column.lower(), became) for shape, column, became in scanned()] == [
        ("duplicates", "id", ""),
        ("bad_values", "method", "Card"),
        ("bad_values", "amount", ""),
        ("masked", "email", ""),
    ]


@only("bigquery")
def test_monitors_filter_partitions_and_stop_at_the_days_bytes(monitored):
    server = monitored.server
    server.required_filters, server.bytes_read = {"daily": "sold_at"}, 2**30
    monitored.configure(monitors="on", scan_bytes_per_day="5GiB")
    assert scanned() == []
    assert budget_of(Connection.objects.get()).bytes == len(server.queries) * 2**30 == 4 * 2**30
    Monitor.objects.update(due_at=server.now)
    assert scanning.scan_next()
    assert len(server.queries) == 4, "Its metadata shows that it has not changed."
    assert scanned() == []
    assert "budget of 5.0 GiB" in scanning.scan().skipped["sales.daily"]
