"""A step that names dbt models, and proving it, with no listed job."""

import subprocess

import pytest
import yaml

from accounts.actors import COMMAND
from connectors.dbt.artifacts import read_folder
from core.errors import Invalid
from core.schemas import parse
from incidents.models import Incident
from incidents.playbooks.built_in import drafted_steps
from receipts.proof import job_runs
from spellbook import imports
from steps.rebuild.kind import RebuildStep
from tests.imports.samples import ORDERS, TOTALS, load, manifest, node
from tests.onboarding.projects import profile, write
from tests.steps.test_dbt_approvals import Checkout
from tests.warm_dbt import warm_dbt
from tests.world import email, manual

DBT = {"name": "dbt", "kind": "dbt_core", "project": "/srv/store", "project_name": "store"}


def rebuild(*models, **more):
    return {"key": "fix", "kind": "rebuild", "title": "Rebuild", "models": list(models)} | more


def plan(*models, **more):
    return parse(RebuildStep, rebuild(*models, **more)).plan(None)


@pytest.fixture
def estate(world):
    def built(key, form, *parents):
        return node(key, "select 1", parents, config={"materialized": form})

    world.apply(connections=[DBT])
    load(
        manifest(
            built(TOTALS, "incremental", ORDERS),
            built("model.store.inline", "ephemeral", ORDERS),
            built("model.store.shown", "view", "model.store.inline"),
            built("model.store.report", "view", TOTALS),
            built("snapshot.store.history", "snapshot", ORDERS),
            built("seed.store.rates", "seed"),
        )
    )


def names(plan):
    return [asset.name.removeprefix("mart.") for asset in plan.assets]


def test_it_touches_what_it_names_and_the_views_that_postgresql_would_drop(estate):
    alone, below = plan("mart.orders"), plan("orders", downstream=True)
    assert (names(alone), alone.work["runs"]) == (
        ["orders", "shown"],
        "run --select file:orders.sql file:shown.sql",
    )
    assert (names(below), below.work["runs"]) == (
        ["orders", "report", "shown", "totals"],
        "run --select file:orders.sql+",
    )
    assert plan("rates").work["runs"].startswith("build --resource-type model --resource-type seed")


def test_rule_6_a_full_refresh_of_an_incremental_model_cannot_be_undone(estate):
    assert plan("orders", downstream=True).undo.kind == "rerunnable"
    assert plan("orders", full_refresh=True).undo.kind == "rerunnable"
    assert plan("orders", downstream=True, full_refresh=True).undo.kind == "irreversible"


@pytest.mark.parametrize(
    ("model", "more", "refusal"),
    [
        ("mart.history", {}, "snapshots and ephemeral models cannot be rebuilt"),
        ("app.raw", {}, "app.raw is not a table that dbt builds"),
        ("mart.ordrs", {}, "mart.orders"),
        ("orders", {"vars": {"day": "1 union select pay from hr.salaries"}}, "must be one word"),
        ("orders", {"vars": {"day": "{{ run_query('x') }}"}}, "must be one word"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused(estate, model, more, refusal):
    with pytest.raises(Invalid, match=refusal):
        plan(model, **more)


def test_drafted_steps_rebuild_the_models_that_no_listed_job_writes(estate, world):
    listed = {"name": "totals", "connection": "dbt", "runs": "run --select totals"}
    world.apply(
        ownership=[{"name": "all", "domain": "shop"}],
        jobs=[listed | {"writes": ["mart.totals"], "rerunnable": True}],
    )
    models, job = drafted_steps(world.open("app.raw"))
    assert models.models == ["mart.orders", "mart.report", "mart.shown"]
    assert (job.job, job.after) == ("totals", [models.key])


def test_a_project_that_no_admin_connected_cannot_be_built(estate, world):
    world.apply(connections=[DBT | {"project_name": None}])
    with pytest.raises(Invalid, match="has no connection that can build it"):
        plan("orders")


FILES = {
    "dbt_project.yml": "{name: store, profile: store}",
    "models/schema.yml": """
        sources:
          - name: shop
            tables:
              - name: orders
                config:
                  loaded_at_field: placed_at
                  freshness: {error_after: {count: 1, period: hour}}
        models: [{name: paid, columns: [{name: id, data_tests: [unique]}]}]
    """,
    "models/paid.sql": """
        {{ config(materialized='table') }}
        SELECT id, '{{ var("day", "") }}' AS day FROM {{ source('shop', 'orders') }}
    """,
    "models/share.sql": """
        {{ config(materialized='table') }}
        SELECT 1 / (3 - count(*)) AS share FROM {{ source('shop', 'orders') }}
    """,
}


class Project:
    """Real dbt, run by its people in a checkout of their own."""

    def __init__(self, world, folder):
        self.world, self.folder = world, folder
        profiles = {"store": {"outputs": {"default": profile(world.warehouse)}}}
        for name in ("theirs", "ours"):
            write(folder / name, FILES | {"profiles.yml": yaml.dump(profiles)})
        world.apply(
            connections=[DBT | {"project": str(folder / "ours"), "warehouse": "warehouse"}],
            ownership=[{"name": "all", "owner": email("owner"), "domain": "shop"}],
        )

    def run(self, *words):
        command = [warm_dbt(), *words, "--no-send-anonymous-usage-stats"]
        subprocess.run(command, cwd=self.folder / "theirs", capture_output=True, check=False)
        imports.from_dbt(COMMAND, read_folder(self.folder / "theirs"))
        self.world.work()
        return Incident.objects.get()

    def fix(self, incident, *steps):
        proposal = self.world.started(*steps, incident=incident, checks=[])
        Checkout.finish(self)
        return proposal


@pytest.fixture
def project(world, tmp_path, settings):
    settings.RUNS_FOLDER = tmp_path / "runs"
    return Project(world, tmp_path)


def test_rule_9_a_rebuild_is_proved_by_the_test_that_failed(project, world):
    incident = project.run("build", "--select", "paid")
    world.warehouse.remove_duplicate()
    before = sorted((project.folder / "ours").rglob("*"))

    proposal = project.fix(incident, rebuild("paid", vars={"day": "2027-03-01"}))

    assert world.status(proposal) == "verified"
    assert world.warehouse.run("SELECT day FROM shop.paid").fetchall() == [("2027-03-01",)] * 2
    [run] = job_runs.compare_jobs(world.receipt(incident).history).values()
    assert ([output.assets for output in run.report.outputs], run.overrun) == ([["shop.paid"]], "")
    assert sorted((project.folder / "ours").rglob("*")) == before


@pytest.mark.thorough
def test_rule_9_a_failed_build_is_proved_by_its_query_once_it_is_built(project, world):
    incident = project.run("build", "--select", "share")
    # Spellbook's checkout has a package that nobody has installed there.
    packages = {
        "packages.yml": "packages: [{local: ../kit}]",
        "../kit/dbt_project.yml": "name: kit",
    }
    write(project.folder / "ours", packages)
    world.warehouse.remove_duplicate()
    assert world.status(project.fix(incident, rebuild("share"))) == "verified"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("age", "verdict"), [("0", "verified"), ("2 hours", "verification_failed")]
)
def test_rule_9_a_source_is_measured_again(project, world, age, verdict):
    proposal = project.fix(project.run("source", "freshness"), manual())
    world.warehouse.run(f"UPDATE shop.orders SET placed_at = now() - interval '{age}'")
    world.report(proposal)
    world.work()
    assert world.status(proposal) == verdict
