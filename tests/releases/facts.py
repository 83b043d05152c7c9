"""What a release's database means, as today's code reads it. A later release must read the same."""

from accounts.models import Passkey
from accounts.settings_edits import read_entry
from answers.models import Metric
from checks.monitors import history
from checks.monitors.models import Monitor
from checks.selectors import definitions_in_use
from receipts.models import KeptText
from spend.report import report
from waves.board import board_of
from waves.models import MigrationPlan


def facts():
    monitors = Monitor.objects.exclude(scanned_at=None)
    monitored = definitions_in_use([monitor.listed_check for monitor in monitors])
    ledger = read_entry("assets", "shop.ledger")
    return {
        "days learned": {
            name: sorted(history.load(definition).periods)
            for name, (definition, *_) in monitored.items()
        },
        "approved owner": read_entry("assets", "app.sales")["owner"],
        "quorum": ledger["approvals_needed"],
        "passkeys": dict(Passkey.objects.values_list("person__email", "public_key")),
        "erased in": sorted(KeptText.objects.filter(text="").values_list("erased_in", flat=True)),
        "costs": {line.name: float(line.cost) for line in report(30, "").assets},
        "waves": [
            [wave.phase, wave.assets, wave.tables_in_parity]
            for plan in MigrationPlan.objects.all()
            for wave in board_of(plan).waves
        ],
        "metrics": sorted(Metric.objects.values_list("name", flat=True)),
    }
