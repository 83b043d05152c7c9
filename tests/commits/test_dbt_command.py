"""`spellbook dbt` as a process, on a machine with no installation."""

import os
import subprocess
import sys
from urllib.parse import urlencode

import psycopg
import pytest
from django.db import connection

from catalog.commits.models import DbtBuild
from checks.models import CheckRun
from incidents.models import Incident
from tests.commits.store import MACROS, TOTALS, causes
from tests.conftest import ROOT
from tests.repositories import Checkout
from tests.steps.test_dbt_approvals import FILES, PAYMENTS


def spellbook_dbt(folder, *words, **variables):
    environment = {"PATH": os.environ["PATH"], "SPELLBOOK_HOME": str(folder / "home")} | variables
    command = [sys.executable, ROOT / "manage.py", "dbt", *words]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def scripted(tmp_path):
    """A dbt that prints what it was given, writes results that are cut short, and exits 3."""
    Checkout(tmp_path, {"dbt_project.yml": FILES["dbt_project.yml"]}).write(
        {
            "bin/dbt": '#!/bin/sh\nprintf "[%s]" "$@" "$SPELLBOOK_TOKEN"\n'
            '[ "$1" = build ] && mkdir -p target && echo "{" > target/run_results.json\nexit 3\n'
        }
    )
    (tmp_path / "bin/dbt").chmod(0o755)
    return {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "SPELLBOOK_TOKEN": "secret"}


def test_dbt_gets_every_word_but_no_token_and_its_status_is_kept(tmp_path, scripted):
    done = spellbook_dbt(tmp_path, "build", "--vars", "{a: 'b c'}", "--help", **scripted)
    assert (done.returncode, done.stdout) == (3, "[build][--vars][{a: 'b c'}][--help][]")
    assert "This run was not reported" in done.stderr

    done = spellbook_dbt(tmp_path, "debug", **scripted)
    assert (done.returncode, "dbt wrote no results" in done.stderr) == (3, True)
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("path", "asset"), [(MACROS, "mart.orders"), (TOTALS, "mart.totals"), (None, None)]
)
@pytest.mark.thorough
def test_a_project_that_does_not_parse_opens_an_incident_with_its_commit(
    world, store, live_server, path, asset
):
    broken = path or TOTALS
    bad = store.commit("Tidy", {broken: store.read(broken).replace("}}", "}", 1)})
    error = f"Compilation Error in hunter2 ({broken.removeprefix('dbt/')})"
    # dbt's errors go to standard output, and mistakes on the command line to standard error.
    script = f"#!/bin/sh\necho '{error}' {'' if path else '>&2'}\nexit 2\n"
    store.write({"bin/dbt": script})
    (store.root / "bin/dbt").chmod(0o755)
    variables = {"PATH": f"{store.root / 'bin'}:{os.environ['PATH']}"}
    variables |= {"SPELLBOOK_URL": live_server.url, "SPELLBOOK_TOKEN": world.token()}

    done = spellbook_dbt(store.folder, "build", **variables)
    world.work()

    assert (done.returncode, Incident.objects.count()) == (2, int(bool(path))), done.stderr
    if path:
        summary = CheckRun.objects.get(status="failed").summary
        assert ("cannot parse the project" in summary, "hunter2" in summary) == (True, False)
        assert (Incident.objects.get().asset.name, causes()[0].commit) == (asset, bad)
        store.commit("Revert", {path: store.git("show", f"HEAD~:{path}") + "\n"})
        store.build(world)
        assert Incident.objects.get().phase == "recovered"


@pytest.mark.thorough
def test_a_failed_build_is_reported_from_ci_with_its_commit(world, live_server, tmp_path):
    checkout = Checkout(tmp_path, {f"dbt/{name}": text for name, text in FILES.items()})
    checkout.write({".gitignore": "target\nlogs\n"})
    address = psycopg.conninfo.conninfo_to_dict(world.warehouse.owner_url)
    variables = {"HOST": address["host"], "USER": address["user"], "DO_NOT_TRACK": "1"}
    variables |= {"SPELLBOOK_URL": live_server.url, "SPELLBOOK_TOKEN": world.token()}
    words = ["build", "--project-dir", "dbt", "--profiles-dir=dbt", "--target-path", "target/ci"]
    assert spellbook_dbt(tmp_path, *words, **variables).returncode == 0
    bad = checkout.commit("Rename", {f"dbt/{PAYMENTS}": "SELECT 1 AS amount\n"})

    done = spellbook_dbt(tmp_path, *words, **variables)
    world.work()

    assert (done.returncode, f"at commit {bad[:12]}" in done.stdout) == (1, True)
    assert DbtBuild.objects.latest("built_at").sha == causes()[0].commit == bad

    unread = checkout.commit("Tidy", {f"dbt/{PAYMENTS}": "SELECT * FROM {{ ref('gone') }}\n"})
    done = spellbook_dbt(tmp_path, *words, **variables)
    assert (done.returncode, f"at commit {unread[:12]}" in done.stdout) == (2, True), done.stderr
    assert f"Its error names {PAYMENTS}." in CheckRun.objects.latest("pk").summary
    assert (
        "nothing to report"
        in spellbook_dbt(
            tmp_path, "build", "--project-dir=dbt", "--profiles-dir", "nowhere", **variables
        ).stderr
    )

    # On the server itself, it reports to the database.
    address = {"host": connection.settings_dict["HOST"], "user": connection.settings_dict["USER"]}
    url = f"postgresql:///{connection.settings_dict['NAME']}?{urlencode(address)}"
    variables |= {"SPELLBOOK_TOKEN": "", "DATABASE_URL": url}
    fixed = checkout.commit("Revert", {f"dbt/{PAYMENTS}": FILES[PAYMENTS]})
    done = spellbook_dbt(tmp_path, *words, **variables)
    assert (done.returncode, DbtBuild.objects.latest("built_at").sha) == (0, fixed), done.stderr
