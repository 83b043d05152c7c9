"""What a command imports is most of its time. `make bench ARGS=commands` measures that."""

import os
import subprocess
import sys

from django.urls import reverse

from core.links import absolute
from spellbook.cli import links

HANDLERS = "spellbook.cli.blast_radius, spellbook.cli.people, spellbook.cli.stop"
# Each takes 10 ms or more to import, and none is needed to read or write the database.
SLOW_LIBRARIES = {
    *("botocore", "celery", "databricks", "dbt", "fido2", "google", "holidays", "httpx2"),
    *("jinja2", "jsonschema", "jwt", "kombu", "lkml", "mcp", "metricflow", "ninja"),
    *("opentelemetry", "pagerduty", "redis", "requests", "slack_bolt", "slack_sdk", "snowflake"),
}


def packages_imported_by(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = subprocess.run(
        [sys.executable, "-c", f"{report}\n{code}"],
        env=os.environ | {"DJANGO_SETTINGS_MODULE": "spellbook.settings"},
        capture_output=True,
        text=True,
        check=True,
    )
    return {name.partition(".")[0] for name in done.stderr.split()}


def test_help_imports_only_the_standard_library():
    code = "sys.argv[1:] = ['init', '--help']; from spellbook.cli.main import main; main()"
    added = packages_imported_by(code) - packages_imported_by("")
    assert added - sys.stdlib_module_names == {"core", "spellbook"}


def test_a_short_command_imports_no_client_of_another_system():
    imported = packages_imported_by(f"import django; django.setup(); import {HANDLERS}")
    assert "approvals" in imported
    assert imported & SLOW_LIBRARIES == set()


def test_loading_the_workers_code_lets_no_file_in_the_current_folder_replace_a_library(tmp_path):
    (tmp_path / "lkml.py").write_text("import this")
    code = f"import os; sys.path[0] = os.getcwd(); os.chdir({str(tmp_path)!r})"
    imported = packages_imported_by(f"{code}; import spellbook.worker.tasks, lkml")
    assert imported & {"lkml", "this"} == {"lkml"}


def test_the_links_that_commands_write_by_hand_are_the_routes():
    assert links.login_url("a-b_C") == absolute(reverse("login_link", args=["a-b_C"]))
    assert links.stop_url() == absolute(reverse("stop"))
