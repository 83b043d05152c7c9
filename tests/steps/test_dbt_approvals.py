"""Rule 4 for a job on real dbt Core: the approval covers what it builds, and that code."""

import subprocess
import time
from difflib import unified_diff

import psycopg
import pytest
from django.utils import timezone

from approvals.execution import preflight, step_runs
from approvals.execution.advancement import advance
from approvals.models import Execution
from core.errors import Invalid
from receipts.proof import events, job_runs
from steps.diff.models import DiffBranch
from tests import snapshots
from tests.execution.test_planned import change
from tests.shop import job
from tests.world import email

PAYMENTS = "models/payments.sql"
FILES = {
    "dbt_project.yml": "{name: shop, profile: shop}",
    "profiles.yml": """
        shop:
          target: prod
          outputs:
            prod: {type: postgres, host: "{{ env_var('HOST') }}", user: "{{ env_var('USER') }}",
                   password: "", port: 5432, dbname: warehouse, schema: shop}
    """,
    PAYMENTS: "SELECT 1 AS cents\n",
    "models/totals.sql": "SELECT sum(cents) AS cents FROM {{ ref('payments') }}\n",
    "models/other.sql": "SELECT 0 AS cents\n",
}
OWNERS = {"payments": "owner", "totals": "owner", "other": "finance"}


class Checkout:
    """The project is a folder inside its repository. The job lists only one of its two models."""

    def __init__(self, world, root):
        self.world, self.root, self.project = world, root, root / "analytics"
        (self.project / "models").mkdir(parents=True)
        self.git("init", "-q")
        self.commit(FILES)
        address = psycopg.conninfo.conninfo_to_dict(world.warehouse.owner_url)
        env = {"HOST": address["host"], "USER": address["user"], "API_TOKEN": "${API_TOKEN}"}
        listing = {"name": "build", "connection": "dbt", "runs": "run --select payments+"}
        world.apply(
            connections=[
                {"name": "dbt", "kind": "dbt_core", "project": str(self.project), "env": env}
            ],
            assets=[
                {"name": f"shop.{name}", "domain": "shop", "owner": email(owner)}
                for name, owner in OWNERS.items()
            ],
            jobs=[listing | {"writes": ["shop.payments"], "rerunnable": True}],
        )

    def git(self, *arguments):
        identity = ["-c", "user.name=Analyst", "-c", f"user.email={email('analyst')}"]
        command = ["git", "-C", self.root, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files):
        for name, content in files.items():
            (self.project / name).write_text(content)
        self.git("add", "-A")
        self.git("commit", "-qm", "Edit")
        return self.git("rev-parse", "HEAD")

    def diff(self, path, new, key="edit"):
        file, name = self.project / path, f"analytics/{path}"
        old = file.read_text().splitlines(keepends=True) if file.exists() else []
        lines = unified_diff(old, [new], f"a/{name}" if old else "/dev/null", f"b/{name}")
        step = {"key": key, "kind": "diff", "title": f"Step {key}", "asset": "shop.payments"}
        return step | {"diff": "".join(lines)}

    def propose(self, *steps):
        return change(self.world, *steps or [job(name="build")])

    def finish(self):
        self.world.work()
        while Execution.objects.exclude(lease_until=None).update(lease_until=timezone.now()):
            time.sleep(0.2)
            self.world.work()

    def cents(self, table):
        if self.world.warehouse.run(f"SELECT to_regclass('shop.{table}')").fetchone()[0]:
            return self.world.warehouse.run(f"SELECT cents FROM shop.{table}").fetchone()[0]
        return None


@pytest.fixture
def checkout(world, tmp_path, settings, monkeypatch):
    settings.RUNS_FOLDER = tmp_path / "runs"
    monkeypatch.setenv("API_TOKEN", "hunter2")
    return Checkout(world, tmp_path / "repository")


def targets(step):
    return [target.asset for target in step.content.targets]


def test_rule_4_a_commit_that_widens_a_job_asks_again_and_an_unrelated_one_does_not(
    world, checkout
):
    proposal = checkout.propose()
    assert targets(world.step(proposal)) == ["shop.payments", "shop.totals"]
    page = world.browser("owner").get(proposal.get_absolute_url()).text
    shown = page.partition("<h2>The change")[2].partition("</section>")[0]
    assert (shown.count("warehouse.shop.totals"), "run --select payments+" in shown) == (1, True)
    checkout.commit({"models/other.sql": "SELECT cents FROM {{ ref('payments') }}\n"})
    world.approve(proposal, "owner")
    world.work()
    assert checkout.cents("payments") is None
    assert sorted(world.asked(proposal)["fix"]) == ["finance", "owner"]

    world.approve(proposal, "owner", "finance")
    commit = checkout.commit({"models/unrelated.sql": "SELECT 2\n", "README.md": "Hello"})
    checkout.finish()

    assert (world.status(proposal), checkout.cents("other")) == ("done", 1)
    [run] = job_runs.compare_jobs(world.receipt(proposal.case).history).values()
    assert (run.report.commit, run.report.uncommitted, run.overrun) == (commit, [], "")
    built = {name for output in run.report.outputs for name in output.assets}
    assert built == {"shop.payments", "shop.totals", "shop.other"}


def test_rule_4_a_job_is_approved_as_the_diffs_before_it_leave_the_code(world, checkout):
    edits = {PAYMENTS: "SELECT 2 AS cents\n", "models/new.sql": FILES["models/totals.sql"]}
    edit = checkout.diff(PAYMENTS, edits[PAYMENTS])
    add = checkout.diff("models/new.sql", edits["models/new.sql"], "add") | {"after": ["edit"]}
    proposal = checkout.propose(edit, add, job(name="build", after=["add"]))
    assert (checkout.project / PAYMENTS).read_text() == FILES[PAYMENTS]
    world.approve(proposal, "owner")
    for key, path in zip(("edit", "add"), edits, strict=True):
        world.work()
        assert (checkout.cents("payments"), world.asked(proposal)) == (None, {})
        checkout.commit({path: edits[path]})
        world.report(proposal, key=key)
    checkout.finish()

    assert (world.status(proposal), checkout.cents("new")) == ("done", 2)
    assert len(world.events(proposal.case, events.Proposed)) == 1
    [run] = job_runs.compare_jobs(world.receipt(proposal.case).history).values()
    assert (len(run.report.outputs), run.overrun) == (3, "")


@pytest.mark.thorough
def test_a_job_after_a_merge_runs_that_commit_and_leaves_the_working_tree(world, checkout):
    edit = checkout.diff(PAYMENTS, "SELECT 2 AS cents\n")
    (checkout.project / "models/totals.sql").write_text("SELECT 'work in progress\n")
    proposal = checkout.propose(edit, job(name="build", after=["edit"]))
    world.approve(proposal, "owner")
    world.work()
    checkout.git("merge", DiffBranch.objects.get().name)
    merged = checkout.git("rev-parse", "HEAD")
    checkout.commit({PAYMENTS: "SELECT 9 AS cents\n"})
    (checkout.project / PAYMENTS).write_text("SELECT 8 AS cents\n")
    DiffBranch.objects.update(lease_until=timezone.now())
    checkout.finish()

    assert (world.status(proposal), checkout.cents("totals")) == ("done", 2)
    [logged] = world.events(proposal.case, events.RunReported)
    assert (logged.event.commit, logged.event.uncommitted) == (merged, [])
    assert checkout.git("status", "--porcelain") == f"M analytics/{PAYMENTS}"


def ready(world, checkout):
    proposal = checkout.propose()
    world.approve(proposal, "owner")
    advance(proposal.case_id)
    assert preflight.passes(world.step(proposal))
    return proposal, step_runs.claim(world.step(proposal))


@pytest.mark.thorough
def test_rule_4_an_edit_after_the_last_look_stops_the_run(world, checkout):
    proposal, runner = ready(world, checkout)
    (checkout.project / PAYMENTS).write_text("SELECT 9 AS cents\n")
    step_runs.start(runner)
    assert (world.steps(proposal), checkout.cents("payments")) == ({"fix": "failed"}, None)
    assert "The project changed just as it was starting" in world.step(proposal).note


@pytest.mark.thorough
def test_rule_4_an_edit_after_the_start_does_not_reach_the_run(world, checkout):
    (checkout.project / PAYMENTS).write_text("SELECT 5 AS cents\n")
    proposal, runner = ready(world, checkout)
    step_runs.start(runner)
    (checkout.project / PAYMENTS).write_text("SELECT 9 AS cents\n")
    checkout.finish()
    [logged] = world.events(proposal.case, events.RunReported)
    assert (checkout.cents("payments"), logged.event.uncommitted) == (5, [PAYMENTS])


@pytest.mark.thorough
def test_rule_12_a_model_that_is_no_asset_is_refused(world, checkout):
    checkout.commit({"models/stray.sql": "SELECT * FROM {{ ref('payments') }}\n"})
    with pytest.raises(Invalid, match=r"would build warehouse\.shop\.stray, which no asset is"):
        checkout.propose()


@pytest.mark.thorough
def test_rule_13_an_unapproved_diff_cannot_read_a_secret(world, checkout):
    model = "{{ config(alias=env_var('API_TOKEN')) }} {{ ref('payments') }}\n"
    leak = checkout.diff("models/leak.sql", model)
    proposal = checkout.propose(leak, job(name="build", after=["edit"]))
    assert (
        "warehouse.shop.hidden from models/leak.sql" in world.step(proposal).content.work["builds"]
    )


@pytest.mark.thorough
def test_rule_4_a_job_that_could_not_be_inspected_is_asked_again_once_it_can(world, checkout):
    away = checkout.project.rename(checkout.root / "away")
    proposal = checkout.propose()
    assert "not known yet" in world.step(proposal).preview.summary
    away.rename(checkout.project)
    world.approve(proposal, "owner")
    world.work()
    assert (checkout.cents("payments"), world.asked(proposal)) == (None, {"fix": ["owner"]})
    assert targets(world.step(proposal)) == ["shop.payments", "shop.totals"]


@pytest.mark.thorough
def test_rule_11_after_a_restore_the_runs_folder_shows_the_repeat(world, checkout):
    proposal = checkout.propose()
    world.approve(proposal, "owner")
    go_back = snapshots.keep()
    checkout.finish()
    world.warehouse.run("DROP VIEW shop.payments CASCADE")
    go_back()
    checkout.finish()
    assert (world.status(proposal), checkout.cents("payments")) == ("done", None)
    assert "It had already run" in world.step(proposal).note
