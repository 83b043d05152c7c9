from argparse import Namespace
from importlib import metadata

import pytest

from core.errors import SpellbookError
from demo import command
from receipts.proof import events, keys, receipt


@pytest.mark.thorough
def test_real_dbt_fails_and_is_mended_rebuilt_and_tested_again(installation):
    said = installation.output_of("demo", "catalog", "--play", "--out", "out")

    assert "2 models built." in said
    assert "The row count is 19,612 here and 19,612 in raw.akeneo_products." in said
    assert "/receipts/" in said.partition("The Kibana case has a comment")[2].splitlines()[0]
    model = installation.home / "demo/catalog-played/shop-analytics/models/stg_products.sql"
    assert "coalesce(price, price_eur)" in model.read_text()
    out = installation.folder / "out"
    key = keys.read_public((out / "key.pem").read_bytes())
    sealed = receipt.verify((out / "receipt.json").read_bytes(), key)
    assert sealed.payload.outcome == "verified"
    summaries = [signal.event.measurement.summary for signal in sealed.history.signals()]
    assert (len(summaries), summaries[0]) == (3, "dbt found 1,412 failing rows.")
    assert sealed.history.last(events.DraftTried).event.drafter == "read_changed_column"
    cause = sealed.history.last(events.Diagnosed).event.causes[0]
    assert (cause.asset, cause.confidence) == ("akeneo", "likely")
    assert "price_eur was removed" in cause.title


def test_without_dbt_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: metadata.distribution(f"no-{name}"))
    with pytest.raises(SpellbookError, match=r"not installed.*make run DEMO=catalog"):
        command.demo(Namespace(name="catalog"))
