"""A dbt project in git, built by real dbt, after `spellbook init` at L2."""

import os
import subprocess
import time

import pytest
import yaml
from django.utils import timezone

from accounts.actors import COMMAND
from approvals.models import Execution, Proposal
from connectors.dbt.artifacts import read_folder
from incidents.models import Incident
from spellbook import imports
from spellbook.cli.scan import scan_and_diagnose
from steps.job.models import Retest
from tests.onboarding.projects import init, profile, write
from tests.time_of_day import judge_freshness_as_at_six
from tests.warm_dbt import warm_dbt
from tests.world import email

TABLES = """
    DROP SCHEMA IF EXISTS raw, mart CASCADE; CREATE SCHEMA raw;
    CREATE TABLE raw.sales (id int, sold_at timestamptz, state text, cents int)
"""
DAYS = """
    INSERT INTO raw.sales SELECT 100 * (50 - day) + n,
        date_trunc('day', now()) - day * interval '1 day' + n * interval '20 minutes',
        CASE WHEN n % 3 = 0 THEN 'refunded' ELSE 'paid' END, 1000 + (n * 37 + day * 11) % 200
    FROM generate_series({}, {}) day, generate_series(1, 70) n
"""
LAST_DAY = "sold_at >= date_trunc('day', now()) - interval '1 day'"
STAGING, DAILY = "models/stg_sales.sql", "models/daily.sql"
FILES = {
    "dbt_project.yml": "{name: store, profile: store}",
    ".gitignore": "target\nlogs\n.user.yml\n",
    "models/sources.yml": "sources: [{name: raw, tables: [{name: sales}]}]",
    STAGING: """\
        select
            id as sale_id,
            sold_at,
            state,
            cents
        from {{ source('raw', 'sales') }}
    """,
    "models/sales.sql": """\
        {{ config(materialized='incremental') }}
        select sale_id, sold_at, state, cents / 100.0 as amount from {{ ref('stg_sales') }}
        {% if is_incremental() %} where sold_at > (select max(sold_at) from {{ this }}) {% endif %}
    """,
    DAILY: """\
        {{ config(materialized='table') }}
        select
            cast(sold_at as date) as day,
            sum(amount) as revenue,
            count(*) as sales
        from {{ ref('sales') }}
        where state = 'paid'
        group by 1
    """,
}


class Store:
    """Built and scanned up to the day before yesterday. Yesterday is loaded, and not built."""

    def __init__(self, world, folder):
        self.world, self.folder, self.run = world, folder, world.warehouse.run
        self.run(f"{TABLES}; {DAYS.format(2, 36)}")
        outputs = {"prod": profile(world.warehouse, schema="mart", port=5432, password="")}
        profiles = yaml.dump({"store": {"target": "prod", "outputs": outputs}})
        write(folder, FILES | {"profiles.yml": profiles})
        self.git("init", "--initial-branch=main")
        self.commit("Start the project", {})
        self.dbt()
        world.warehouse.remove_duplicate()
        watched = {"name": "warehouse", "kind": "postgres", "url": "${WAREHOUSE_URL}"}
        world.apply(connections=[watched | {"monitors": "on"}])
        init(folder, "--admin", email("admin"), "--owner", email("owner"), "--autonomy=L2", "--yes")
        self.run(DAYS.format(1, 1))
        world.drafts_fixes = True

    def git(self, *words):
        who = ["-c", "user.name=Engineer", "-c", f"user.email={email('engineer')}"]
        done = subprocess.run(
            ["git", *who, *words], cwd=self.folder, capture_output=True, check=True
        )
        return done.stdout.decode().strip()

    def commit(self, message, edits):
        for path, (old, new) in edits.items():
            file = self.folder / path
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, new))
        self.git("add", "--all")
        self.git("commit", "--message", message)
        return self.git("rev-parse", "HEAD")

    def dbt(self):
        command = [warm_dbt(), "build"]
        environment = os.environ | {"DO_NOT_TRACK": "1"}
        subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, check=False)

    def build(self):
        self.dbt()
        imports.from_dbt(COMMAND, read_folder(self.folder / "target"))

    def alarm(self):
        scan_and_diagnose()
        self.world.work()
        opened = list(Incident.objects.filter(status="open"))
        assert len(opened) <= 1, [each.title for each in opened]
        return opened[0] if opened else None

    def carry_out(self, proposal):
        """Approve, merge and wait. Return the proposal's status."""
        if self.world.requests(proposal):
            self.world.approve(proposal, "owner")
        for _ in range(600):
            Execution.objects.exclude(lease_until=None).update(lease_until=timezone.now())
            Retest.objects.update(lease_until=timezone.now())
            self.world.work()
            if (status := self.world.status(proposal)) not in ("pending", "running", "verifying"):
                return status
            for step in proposal.steps.filter(kind="diff", status="running"):
                self._merge(step)
            time.sleep(0.2)
        steps = Proposal.objects.get(pk=proposal.pk).current_steps()
        raise AssertionError([(s.key, s.status, s.held_up_by, s.progress) for s in steps])

    def _merge(self, step):
        patch = self.folder.with_name("fix.patch")
        patch.write_text(step.content.work["diff"])
        self.git("apply", patch)
        self.commit(step.title, {})
        self.world.report(step.proposal, key=step.key)

    def marts(self):
        return [self.run(f"TABLE mart.{name} ORDER BY 1").fetchall() for name in ("sales", "daily")]

    def healthy_marts(self):
        """What they would hold, given today's source. Call it before the fault."""
        sales = "SELECT id, sold_at, state, cents / 100.0 AS amount FROM raw.sales"
        daily = f"SELECT sold_at::date, sum(amount), count(*) FROM ({sales}) s WHERE state = 'paid'"
        queries = (f"{sales} ORDER BY 1", f"{daily} GROUP BY 1 ORDER BY 1")
        return [self.run(query).fetchall() for query in queries]


@pytest.fixture
def store(world, tmp_path, monkeypatch):
    judge_freshness_as_at_six(monkeypatch)
    yield Store(world, tmp_path / "store")
    world.warehouse.run("DROP SCHEMA raw, mart CASCADE")
