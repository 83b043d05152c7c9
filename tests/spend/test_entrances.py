import csv
import json
from decimal import Decimal

import pytest
from django.test import Client

from catalog.models import Asset
from core.errors import Invalid
from tests.onboarding.projects import command
from tests.spend.project import DAILY, ORDERS, UNIQUE, Project, days_ago, price_postgres


def test_every_entrance_gives_the_same_spend(clock, world, assistant, capsys):
    project = Project(world)
    world.apply(people=[{"email": "owner@example.com", "name": "=<b>Owner"}])
    price_postgres(world, currency="EUR")
    owner = world.browser("owner")
    assert "It has not been read yet" in owner.get("/spend/").text
    project.report({ORDERS: 1200, UNIQUE: 0.5, DAILY: 2})
    project.report({ORDERS: 3}, at=days_ago(13))

    command("spend", "--days", 7, "--json")
    printed = json.loads(capsys.readouterr().out)
    assert [printed[name] for name in ("currency", "total", "unattributed", "previous")] == [
        *("EUR", "1202.50", "0.00", "3.00")
    ]
    assert [(each["name"], each["cost"], each["tests"]) for each in printed["assets"]] == [
        ("mart.orders", "1200.50", "0.50"),
        ("mart.daily", "2.00", "0.00"),
    ]
    api = Client(headers={"Authorization": f"Bearer {world.token(scopes=['read'])}"})
    served = api.get("/api/v1/spend?days=7").json()
    for answer in (served, assistant.get_spend(days=7)):
        assert answer | {"sources": []} == printed | {"sources": []}
    assert assistant.get_spend(days=7, asset=DAILY)["assets"] == printed["assets"][1:]
    command("spend", "--days", 7)
    assert "1,202.50 EUR in 7 days (-3.00 on" in capsys.readouterr().out

    page = owner.get("/spend/?days=7").text
    assert "1,202.50 EUR" in page
    assert "=&lt;b&gt;Owner" in page
    file = owner.get("/spend/spend.csv?days=7").content.decode("utf-8-sig")
    rows = list(csv.DictReader(file.splitlines()))
    assert sum(Decimal(row["cost"] or 0) for row in rows) == Decimal("1202.50")
    assert (rows[0]["owner"], rows[0]["change"]) == ("'=<b>Owner", "-3.00")
    asset = owner.get(Asset.objects.get(name="mart.orders").get_absolute_url()).text
    assert "1,203.50 EUR" in asset
    assert "0.50 of it for tests" in asset
    for wrong in ("days=0", "days=9999", "days=soon", "currency=GBP"):
        assert api.get(f"/api/v1/spend?{wrong}").status_code == 422
        assert owner.get(f"/spend/?{wrong}").status_code == 422


def test_with_no_price_nothing_looks_like_zero(world, capsys):
    assert "No spend data yet" in world.browser("owner").get("/spend/").text
    with pytest.raises(Invalid, match="price_per_hour"):
        command("spend", "--json")
    assert json.loads(capsys.readouterr().out)["total"] is None
