"""The diagnosis's queries, through each hosted warehouse's real driver on a fake."""

from datetime import timedelta

import pytest

from catalog.models import Asset, Connection
from incidents.diagnosis.upstream.origins import find_origins
from receipts.proof.records import Symptom
from tests.warehouses import hosted
from tests.warehouses import servers as servers
from tests.warehouses import site as site

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")


@pytest.mark.thorough
@hosted
def test_the_diagnosis_measures_the_same(site):
    site.configure(monitors="on")
    now = site.server.now
    rows = [
        f"({day * 100 + n}, '{now.date() - timedelta(days=day)} 09:{n:02}:00+00:00', "
        + ("'CARD', NULL)" if day == 1 else "'card', 5)")
        for day in range(1, 16)
        for n in [*range(12), *range(12 if day == 1 else 0)]
    ]
    site.server.run(
        "CREATE TABLE sales.payments (id int, paid_at timestamptz, method text, amount int);"
        f"INSERT INTO sales.payments VALUES {', '.join(rows)}"
    )
    Asset.objects.create(name="sales.payments", connection=Connection.objects.get(name="w"))

    def measured(shape, column):
        symptom = Symptom(asset="sales.payments", shape=shape, column=column, failed_at=now)
        return find_origins([symptom])[0].evidence[0]

    copies = measured("duplicates", "id")
    assert (copies.surplus_rows, copies.exact_copies) == (12, 12)
    assert copies.period.end.date() == now.date()
    assert measured("nulls", "amount").rows == 24
    assert measured("bad_values", "method").new == "CARD"
    assert measured("stale", "").newest.minute == 11
