"""A dbt project with a source and a model for each case that gets a preview."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psycopg

from benchmarks.chaos import estate
from benchmarks.chaos.estate import OWNER, Case, Json
from benchmarks.chaos.scenarios.monitored import MODELLED, connection
from core.errors import SpellbookError

NAME, SCHEMA = "shop", "mart"
# The pause gives a fault time to strike while a model is being built.
_MODEL = (
    "{{{{ config(materialized='table') }}}}\n"
    "select s.* from {{{{ source('shop', '{source}') }}}} s, pg_sleep(1.5)\n"
)


def settings(cases: list[Case], folder: Path) -> Json:
    if not (modelled := [case for case in cases if case.uses_dbt]):
        return {}
    tagged = {case.own_table: "calm" for case in modelled if case.has_tagged_table}
    found = estate.tagged_tables(tagged, connection=MODELLED)
    model = {"domain": "calm", "owner": OWNER, "connection": MODELLED}
    found["assets"] += [model | {"name": case.model} for case in modelled]
    # With no `preview_url`, previews have the role that builds production, and make their schema.
    project = {"name": "dbt", "kind": "dbt_core", "project": str(folder)}
    project |= {"project_name": NAME, "warehouse": MODELLED}
    return found | {"connections": [connection(MODELLED), project]}


def _file(case: Case) -> str:
    return f"models/{case.model.removeprefix(f'{SCHEMA}.')}.sql"


def build(cases: list[Case], folder: Path) -> None:
    if not (modelled := [case for case in cases if case.uses_dbt]):
        return
    host = psycopg.conninfo.conninfo_to_dict(os.environ["DATABASE_URL"])["host"]
    output = {"type": "postgres", "host": host, "port": 5432, "dbname": "warehouse"}
    output |= {"user": "writer", "password": "", "schema": SCHEMA, "threads": 8}
    sources = [{"name": "shop", "tables": [{"name": case.name} for case in modelled]}]
    files = {
        "dbt_project.yml": json.dumps({"name": NAME, "profile": NAME}),
        "profiles.yml": json.dumps({NAME: {"target": "prod", "outputs": {"prod": output}}}),
        "models/sources.yml": json.dumps({"sources": sources}),
        **{_file(case): _MODEL.format(source=case.name) for case in modelled},
    }
    (folder / "models").mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(content)
    done = subprocess.run(
        [Path(sys.executable).with_name("dbt"), "build"],
        cwd=folder,
        env=os.environ | {"DO_NOT_TRACK": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise SpellbookError(f"dbt could not build the project.\n{done.stdout}")


def import_manifest(folder: Path) -> None:
    """Django must be loaded."""
    from accounts.actors import COMMAND
    from connectors.dbt.artifacts import read_folder
    from spellbook.imports import from_dbt

    if folder.exists():
        from_dbt(COMMAND, read_folder(folder / "target/manifest.json"))
