"""Rule 9: a dbt test counts in the form in which it ran, which the run's own manifest gives."""

import json
import os
import subprocess
import time

import psycopg
from django.utils import timezone

from accounts.actors import COMMAND
from catalog.imports.dbt import read_own_results
from connectors.dbt.artifacts import read_folder
from incidents.models import Incident
from spellbook import imports
from steps.job.models import Retest
from tests.execution.test_edited_dbt_tests import TEST, Project, accepted
from tests.imports.samples import manifest, results
from tests.steps.test_dbt_approvals import PAYMENTS, checkout  # noqa: F401
from tests.warm_dbt import warm_dbt
from tests.world import manual

SCHEMA = (
    "models: [{name: payments, columns: [{name: cents, data_tests: [{unique: {config: %s}}]}]}]"
)


def test_a_raised_threshold_proves_nothing_in_spellbooks_own_run(world, checkout, tmp_path):  # noqa: F811
    def retest():
        world.work()
        while Retest.objects.update(lease_until=timezone.now()):
            time.sleep(0.2)
            world.work()
        return world.status(proposal)

    doubled = "SELECT 1 AS cents UNION ALL SELECT 1\n"
    checkout.commit({PAYMENTS: doubled, "models/schema.yml": SCHEMA % "{}"})
    address = psycopg.conninfo.conninfo_to_dict(world.warehouse.owner_url)
    env = os.environ | {"HOST": address["host"], "USER": address["user"], "DO_NOT_TRACK": "1"}
    build = [warm_dbt(), "build", "-s", "payments"]
    build += ["--target-path", tmp_path / "target", "--log-path", tmp_path / "logs"]
    subprocess.run(build, cwd=checkout.project, env=env, capture_output=True, check=False)
    imports.from_dbt(COMMAND, read_folder(tmp_path / "target"))
    job = {"name": "test", "connection": "dbt", "runs": "test --select payments"}
    world.apply(jobs=[job | {"tests": ["shop.payments"]}])
    step = manual(asset="shop.payments")
    proposal = world.started(step, incident=Incident.objects.get(), checks=[])
    retest()
    checkout.commit({"models/schema.yml": SCHEMA % "{error_if: '>99', warn_if: '>99'}"})
    world.report(proposal)
    assert retest() == "verification_failed"


def test_a_pass_that_its_manifest_does_not_vouch_for_proves_nothing(wait, world):
    project = Project(world, wait)
    project.build("fail", accepted())
    project.fix()
    assert project.send(results({TEST: "pass"}, failures=3)) == "verification_failed"
    passed = json.dumps(results({TEST: "pass"})).encode()
    for file, is_known in [(b"", False), (json.dumps(manifest(accepted())).encode(), True)]:
        (found,) = read_own_results(passed, file).reports[0].findings
        assert ("source" in found.fingerprint) == is_known
    assert project.send(results({TEST: "pass"}, failures=0)) == "verified"
