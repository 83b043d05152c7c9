"""Workers that claim tables at the same moment. tests/stack/test_chaos.py runs real ones."""

from django.db import connection, transaction

from catalog.models import Asset
from checks.monitors import actions, scanning
from tests.world import together


def test_workers_take_a_table_of_each_connection_and_never_two_of_one(estate):
    def claim_slowly():
        with transaction.atomic(), connection.cursor() as cursor:
            monitor = scanning.claim_next()
            cursor.execute("SELECT pg_sleep(0.1)")
        return monitor and monitor.listed_check.asset.name

    estate.configure(name="other")
    estate.bind("shop.daily", reads=["shop.sales"])
    estate.bind("shop.stock", connection="other")
    actions.sync()
    actions.request_scan(Asset.objects.all())

    claimed = together(*[claim_slowly] * 4)

    assert sorted(filter(None, claimed)) == ["shop.sales", "shop.stock"]
