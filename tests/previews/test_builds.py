"""Previews on real dbt and PostgreSQL. `Store.preview` asserts that production is untouched."""

import subprocess
import sys
import threading
import time

import pytest
from django.db import connection

from accounts.actors import COMMAND
from approvals.execution import stop
from checks.models import CheckRun
from connectors.previews import two_versions
from connectors.previews.comparison import UNNAMED
from connectors.previews.limits import CannotPreview
from connectors.previews.plans import Change
from connectors.previews.sandbox import clean_up
from previews import runner
from tests.previews.store import DEDUPLICATE, FILES, GOOD, PAYMENTS
from tests.shop import sql

GUARD = {"tests/small.sql": "select * from {{ ref('stg_payments') }} where amount > 1\n"}


def by_name(preview):
    return {table.name: table for table in preview.outcome.tables}


def test_a_diff_is_built_checked_and_compared_without_touching_production(store):
    incident = store.incident()
    runs = CheckRun.objects.count()

    preview = store.preview(incident, store.diff({PAYMENTS: GOOD} | GUARD))

    assert preview.answer() == (
        "With this fix, 1 of 1 failing check passes. `stg_payments` keeps its 110 rows; "
        "`amount` totals 50% less; 3 other columns are unchanged. 2 more tables change."
    )
    assert (preview.mends, preview.outcome.guards_hold) == (True, True)
    # The incremental model keeps its old days, and its hook has day 9 made again.
    [revenue] = by_name(preview)["daily"].changed
    assert revenue.total_change == pytest.approx(200 / 220 - 1)
    # The duplicates fail in production too, so the fix is not blamed, and they block no model.
    statuses = {each.label: (each.before, each.after) for each in preview.outcome.checks}
    assert statuses["unique_stg_payments_id"] == statuses["one-order"] == ("failed", "failed")
    assert "Snapshots are never rebuilt, so it does not reach `history`." in preview.outcome.notes
    assert not preview.has_unknown_reads
    # Rule 9: it is no measurement.
    incident.refresh_from_db()
    assert (CheckRun.objects.count(), incident.phase) == (runs, "needs_fix")


@pytest.mark.thorough
def test_a_sql_step_runs_on_a_copy_that_the_models_then_read(store):
    store.confine()
    again = "INSERT INTO store_raw.payments (id, day, cents) VALUES (100, 9, 100)"
    steps = [
        sql("delete", DEDUPLICATE, "store_raw.payments"),
        sql("add", again, "store_raw.payments", after=["delete"]),
    ]

    preview = store.preview(store.incident("one-order"), *steps, by="bot")

    assert preview.mends, preview.answer()
    rows = {name: (each.rows_before, each.rows_after) for name, each in by_name(preview).items()}
    assert rows == dict.fromkeys(["payments", "stg_payments", "fct_orders"], (110, 101)) | {
        "daily": (10, 10)
    }


@pytest.mark.thorough
def test_a_model_that_does_not_build_fails_the_preview_and_quotes_no_row(store):
    broken = GOOD.replace("email", "email::int as email")
    orders = "{{ config(materialized='table') }}" + broken

    preview = store.preview(store.incident(), store.diff({PAYMENTS: orders}))

    assert (preview.status, preview.mends, preview.refutes) == ("failed", False, True)
    assert preview.reason == (
        "`stg_payments` does not build. A value could not be converted to its type."
    )
    assert [each.after for each in preview.outcome.failing] == ["not_run"]
    assert "buyer" not in str(preview.result)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "code",
    [
        "{% do run_query('delete from store_raw.payments; commit') %}",
        "{{ config(sql_header='delete from store_raw.payments; commit;') }}",
        "{{ config(post_hook='delete from {{ this }} where false; drop table store.daily') }}",
    ],
)
def test_code_that_also_writes_elsewhere_is_not_previewed(store, code):
    preview = store.preview(store.incident(), store.diff({PAYMENTS: code + GOOD}))

    assert (preview.status, preview.refutes) == ("not_run", False)
    assert "stg_payments also writes outside its own table" in preview.reason


@pytest.mark.thorough
def test_unseen_code_gets_no_secret_and_stores_no_value_as_a_name(store):
    store.confine()
    code = """
        {% set first = run_query("select min(email) from store_raw.payments")[0][0] if execute %}
        select *, 1 as "{{ first }}", 1 as "{{ env_var('DBT_PW') }}" from (SQL) t
    """

    preview = store.preview(
        store.incident(), store.diff({PAYMENTS: code.replace("SQL", GOOD)}), by="bot"
    )

    assert preview.status == "done", preview.reason
    assert by_name(preview)["stg_payments"].added[0] == UNNAMED
    assert "buyer" not in str(preview.result)
    assert "hunter2" not in str(preview.result)
    assert preview.has_unknown_reads


@pytest.mark.thorough
def test_a_fix_that_breaks_another_check_does_not_mend(store):
    store.world.apply(
        checks=[
            {"name": "emails", "asset": "store_marts.fct_orders", "kind": "not_null"}
            | {"column": "email"}
        ]
    )
    files = {
        PAYMENTS: GOOD.replace("email", "null as email"),
        "seeds/fees.csv": "kind,fee\ncard,2\n",
    }

    preview = store.preview(store.incident(), store.diff(files))

    assert (preview.outcome.passes_failing_checks, preview.mends) == (True, False)
    assert "It would newly fail emails." in preview.answer()
    assert {c.name for c in by_name(preview)["fct_orders"].changed} == {"amount", "email", "fee"}


SLOW = GOOD + "where (select pg_sleep(200)::text) is not null\n"
SLEEPERS = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"


@pytest.mark.thorough
def test_rule_8_the_stop_ends_a_running_preview_which_then_waits(store):
    def pull_once_it_builds():
        while not store.world.warehouse.run(SLEEPERS).fetchone()[0] and not has_ended.is_set():
            time.sleep(0.1)
        stop.pull(COMMAND, "Hold on.")
        connection.close()

    incident, before, has_ended = store.incident(), store.everything(), threading.Event()
    (puller := threading.Thread(target=pull_once_it_builds)).start()
    preview = runner.run_now(store.ask(incident, store.diff({PAYMENTS: SLOW})))
    has_ended.set()
    puller.join()

    assert (preview.status, preview.attempts) == ("queued", 0)
    assert store.world.warehouse.run(SLEEPERS).fetchone()[0] == 0
    assert store.everything() == before


CRASHING = """
import sys
from pathlib import Path
from connectors.jobs.dbt_core import DbtCoreConnection
from connectors.previews.plans import Change
from connectors.previews.sandbox import open_sandbox
connection, change, folder = sys.argv[1:]
dbt = DbtCoreConnection.model_validate_json(connection)
with open_sandbox(dbt, is_trusted=True, folder=Path(folder)) as sandbox:
    sandbox.try_change(Change.model_validate_json(change))
"""


@pytest.mark.thorough
def test_what_a_killed_process_left_behind_is_stopped_and_removed(store, tmp_path):
    dbt, before, run = store.connector(), store.everything(), store.world.warehouse.run
    change = Change(diffs=[store.diff({PAYMENTS: SLOW})["diff"]])
    (folder := tmp_path / "preview").mkdir()
    arguments = [dbt.model_dump_json(), change.model_dump_json(), folder]
    with subprocess.Popen([sys.executable, "-c", CRASHING, *arguments]) as worker:
        while not run(SLEEPERS).fetchone()[0]:
            assert worker.poll() is None
            time.sleep(0.1)
        worker.kill()

    clean_up(dbt, folder)

    assert (run(SLEEPERS).fetchone()[0], folder.exists()) == (0, False)
    assert store.everything() == before


@pytest.mark.thorough
def test_it_ends_at_its_time_limit_and_is_refused_over_its_size(store):
    incident = store.incident()
    store.configure(preview_time_limit="10s")
    slow = store.preview(incident, store.diff({PAYMENTS: SLOW}))
    store.configure(preview_max_gb=0.00001)
    large = store.preview(incident, store.diff())

    assert (slow.status, large.status) == ("not_run", "not_run")
    assert "time limit of 10s" in slow.reason
    assert "`preview_max_gb` allows" in large.reason


@pytest.mark.thorough
def test_two_versions_are_compared_with_each_other(store, tmp_path):
    for name, content in (FILES | {PAYMENTS: GOOD.replace("email", "email, 1 as one")}).items():
        (tmp_path / "head" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "head" / name).write_text(content)
    dbt, head, before = store.connector(), tmp_path / "head", store.everything()

    found = two_versions.diff_versions(dbt, store.folder, head, is_trusted=True)

    changes = {t.name: [c.total_change for c in t.changed] for t in found.tables}
    assert changes == {"stg_payments": [-0.5], "fct_orders": [-0.5], "daily": [-0.5]}
    assert (found.tables[0].added, list(found.failed)) == (["one"], ["unique_stg_payments_id"])
    assert two_versions.compile_version(dbt, head, is_trusted=True)
    assert store.everything() == before
    with pytest.raises(CannotPreview, match="preview_url"):
        two_versions.diff_versions(dbt, store.folder, head, is_trusted=False)
