import subprocess
import sys

import pytest

from receipts.proof import events, keys, receipt
from tests.stack.installation import ROOT, Installation, install


@pytest.fixture
def installation(tmp_path):
    """From a wheel, outside the checkout, with no extras."""
    python = tmp_path / "venv/bin/python"
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True
    )
    install(python, "--constraint", ROOT / "requirements.txt", *tmp_path.glob("*.whl"))
    assert list(tmp_path.glob("venv/lib/*/site-packages/spellbook/static/css/base.css"))
    # A user's own folder of this name must not be imported in place of ours.
    (tmp_path / "core").mkdir()
    (tmp_path / "core/__init__.py").write_text("raise SystemExit('the wrong core')")
    installed = Installation(tmp_path, program=[python.with_name("spellbook")])
    installed.variables["DATABASE_URL"] = "postgresql://%2Fnowhere/a-real-installation"
    return installed


@pytest.mark.thorough
def test_an_installed_wheel_plays_the_payments_demo_to_a_verified_receipt(installation):
    said = installation.output_of("demo", "payments", "--play", "--out", "out")
    assert 'asset: "raw.payments", kind: "volume", segment_by: ["country", "method"]' in said
    out = installation.folder / "out"
    key = keys.read_public((out / "key.pem").read_bytes())
    history = receipt.verify((out / "receipt.json").read_bytes(), key).history
    checked = installation.output_of("verify", "out/receipt.json", "--key", "out/key.pem")
    assert "Outcome    verified" in checked

    own, validio = (logged.event.measurement.summary for logged in history.signals())
    assert own.startswith("country=DE, method=SEPA is 0; expected")
    assert validio.startswith("Validio reported")

    diagnosis = history.last(events.Diagnosed).event
    cause = diagnosis.causes[0]
    assert cause.confidence == "likely"
    assert "Version 7 of the schema payments-value: mandate_id changed" in cause.title
    assert "warehouse-sink writes mandate_id to raw.payments.mandate_id." in cause.supporting
    assert any("RUNNING" in s and "errors.tolerance is all" in s for s in cause.supporting)
    (precedent,) = diagnosis.precedents
    assert precedent.cause.startswith("March’s incident, re-enacted")

    *_, replay, rebuild = history.steps.values()
    gates = rebuild.started.event.gates
    assert [(gate.check, gate.status) for gate in gates] == [
        ("none-doubled", "passed"),
        ("none-missing", "passed"),
    ]
    assert all(gate.started_at >= replay.ended.entry.at for gate in gates)
