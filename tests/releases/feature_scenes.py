"""What a release's database holds beyond incidents and their fixes."""

from contextlib import closing

from django.test import override_settings
from django.utils import timezone

from accounts.settings_edits import Edit
from approvals.cases.records import comment
from checks.monitors.scanning import scan
from incidents.expected import mark_expected
from incidents.selectors import incidents
from receipts import log
from receipts.models import KeptText
from steps.erase.actions import propose_erasure
from steps.settings.review import save_or_propose
from tests.answers import project as metrics
from tests.fakes.authenticator import enrol
from tests.fakes.timestamp_authority import TimestampAuthority
from tests.incidents.estate import SOURCES
from tests.spend import project as spend
from tests.waves.estate import Estate
from tests.world import email, manual

PASTED = "The password is only-for-this-release."


def monitors(world):
    """A table is learned, changes, and is accepted as it now is."""
    world.warehouse.run(SOURCES.format(today=timezone.now().date()))
    place = {"connection": "watched", "domain": "shop", "owner": email("owner")}
    world.apply(assets=[{"name": "app.sales"} | place])
    scan()
    world.settle(20)
    newest = "sold_at::date = (SELECT max(sold_at)::date FROM app.sales)"
    world.warehouse.run(f"UPDATE app.sales SET amount = amount * 100 WHERE {newest}")
    scan()
    world.work()
    incident = incidents().get(asset__name="app.sales")
    mark_expected(world.actor("owner"), incident, note="Amounts are in cents now.")
    world.work()


def a_settings_change(world):
    edit = Edit("assets", "app.sales", {"owner": email("finance")})
    world.approve(save_or_propose(world.actor("admin"), [edit]), "owner")
    world.work()


def a_migration(world):
    estate = Estate(world, None)
    estate.plan(assets=["shop.customers"], connection="warehouse", to_schema="mart")
    wave = estate.propose()
    estate.approve(wave)
    world.warehouse.run(world.step(wave, "create").content.work["statement"])
    world.warehouse.run("INSERT INTO mart.customers SELECT * FROM shop.customers")
    for key in ("create", "copy", "cutover"):
        world.report(wave, "finance", key)
        world.work()


def costs(world):
    project = spend.Project(world, "billed")
    for day in range(5, 0, -1):
        project.report({spend.ORDERS: 20, spend.UNIQUE: 2, spend.OLD: 12}, at=spend.days_ago(day))
    spend.spend()
    world.work()


def a_governed_metric(world):
    world.warehouse.run("DROP TABLE shop.customers")  # The migration has moved it.
    metrics.set_up(world)
    metrics.allow(world, "analyst", metrics.COUNTRY)
    world.work()


def a_signed_quorum(world, folder):
    """Return its case, and the files that `verify` holds it to. The clock must be the real one."""
    with (
        closing(TimestampAuthority(folder)) as authority,
        override_settings(TSA_URL=authority.address),
    ):
        world.apply(domains=[{"name": "ledgers", "signed_decisions": True}])
        keys = {role: enrol(world, role) for role in ("analyst", "engineer", "admin")}
        world.warehouse.run("CREATE TABLE shop.ledger AS SELECT NULL::int AS cents")
        world.run_check("posted")
        incident = incidents().get(asset__name="shop.ledger")
        comment(world.actor("oncall"), incident, PASTED)
        proposal = world.propose(manual(asset="shop.ledger"), incident=incident, checks=[])
        for role in ("analyst", "engineer"):
            keys[role].decide(world, proposal, role)
        world.work()
        world.warehouse.run("UPDATE shop.ledger SET cents = 1")
        world.report(proposal, "analyst")
        world.work()
        pasted = KeptText.objects.get(text=PASTED)
        erasure = propose_erasure(world.actor("oncall"), [pasted.pk], "It is a secret.")
        keys["admin"].decide(world, erasure, "admin")
        world.work()
    return {
        "signed-receipt.json": bytes(log.latest_receipt(incident.log_subject).file),
        "people.txt": "".join(f"{key.pin(role)}\n" for role, key in keys.items()).encode(),
        "tsa-root.pem": authority.root.read_bytes(),
    }
