"""A model that dbt stops building must not go stale under a monitor."""

import pytest

from checks.models import Check
from checks.monitors import actions as monitors
from tests.imports.samples import load, manifest, node
from tests.imports.test_binding import in_warehouse

KEY = "model.store.unread"
OWNED, BOUND = {"owner": "owner@example.com"}, {"connection": "warehouse"}


def is_monitored():
    monitors.sync()
    return not Check.objects.get(name="monitor:mart.unread").is_retired


@pytest.mark.parametrize(
    ("settings", "disabled", "stays"),
    [(OWNED, [KEY], False), (BOUND, [KEY], False), (OWNED, [], False), (BOUND, [], True)],
)
def test_also_if_the_settings_name_it(world, settings, disabled, stays):
    warehouse = {"name": "warehouse", "kind": "postgres", "url": "${WAREHOUSE_URL}"}
    world.apply(connections=[warehouse | {"monitors": "on"}])
    whole = in_warehouse(manifest(node(KEY, "select 1")))
    load(whole)
    declared = [{"name": "mart.unread"} | settings]
    world.apply(assets=declared)
    assert is_monitored()
    load(in_warehouse(manifest()) | {"disabled": {key: [{}] for key in disabled}})
    world.apply(assets=declared)
    assert is_monitored() == stays
    if settings == OWNED and not disabled:
        world.apply(assets=[{"name": "mart.unread"} | BOUND])
    else:
        load(whole)
    assert is_monitored()
