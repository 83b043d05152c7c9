"""Time and peak memory of `spellbook import dbt` on a generated project.

    python benchmarks/import_manifest.py [--models 5000]

Each figure is for the whole command, which starts and stops its own PostgreSQL. Memory is the
peak resident size of the largest process.
"""

import argparse
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MANAGE = Path(__file__).parents[1] / "manage.py"
COLUMNS = ["id", *(f"measure_{number}" for number in range(19))]
TESTS = [("unique", "id"), ("not_null", "id"), ("not_null", "measure_0")]
# A real node repeats its whole configuration, which is much of a manifest's size.
CONFIG = {f"unread_setting_{number}": None for number in range(40)}


def node(key: str, parents: list[str], **more: object) -> dict:
    resource, package, name = key.split(".")
    return {
        "unique_id": key,
        "resource_type": resource,
        "package_name": package,
        "name": name,
        "database": "warehouse",
        "schema": "analytics",
        "original_file_path": f"models/{name}.sql",
        "config": CONFIG | {"materialized": "table"},
        "depends_on": {"nodes": parents},
    } | more


def model_sql(parents: list[str]) -> str:
    tables = [f'"warehouse"."analytics"."{key.split(".")[-1]}"' for key in parents]
    ctes = ",\n".join(f"p{n} as (select * from {table})" for n, table in enumerate(tables))
    joins = "".join(f"left join p{n} on p{n}.id = p0.id\n" for n in range(1, len(tables)))
    selected = ",\n".join(
        f"coalesce(p{n % len(tables)}.{column}, 0) as {column}" for n, column in enumerate(COLUMNS)
    )
    return f"with {ctes}\nselect {selected}\nfrom p0\n{joins}where p0.id is not null"


def write_project(folder: Path, models: int) -> None:
    chance = random.Random(1)
    keys = [f"source.shop.raw_{number}" for number in range(models // 10 + 3)]
    sources, nodes = {key: node(key, []) for key in keys}, {}
    notes = {c: {"name": c, "description": f"What {c} means, in a sentence."} for c in COLUMNS}
    for number in range(models):
        key, parents = f"model.shop.model_{number}", chance.sample(keys, chance.randint(1, 3))
        sql = model_sql(parents)
        nodes[key] = node(key, parents, raw_code=sql, compiled_code=sql, columns=notes)
        keys.append(key)
        for generic, column in TESTS:
            test = f"test.shop.{generic}_{number}_{column}"
            about = {"attached_node": key, "column_name": column}
            nodes[test] = node(test, [key], test_metadata={"name": generic}, **about)
    typed = {"columns": {c: {"type": "numeric", "index": n} for n, c in enumerate(COLUMNS)}}
    # A build in which every 200th test fails.
    statuses = {key: "success" if key.startswith("model") else "pass" for key in nodes}
    statuses |= dict.fromkeys([k for k in nodes if k.startswith("test")][::200], "fail")
    results = [{"unique_id": key, "status": status} for key, status in statuses.items()]
    (folder / "results").mkdir()
    for kind, version, content in (
        ("run-results", 6, {"results": results, "args": {"which": "build"}}),
        ("manifest", 12, {"nodes": nodes, "sources": sources}),
        ("catalog", 1, {"nodes": dict.fromkeys(keys, typed)}),
    ):
        metadata = {
            "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{kind}/v{version}.json",
            "project_name": "shop",
            "adapter_type": "postgres",
        }
        name = "results/run_results.json" if kind == "run-results" else f"{kind}.json"
        (folder / name).write_text(json.dumps(content | {"metadata": metadata}))


def measure(label: str, home: Path, *words: str) -> None:
    environment = {k: v for k, v in os.environ.items() if k not in ("DATABASE_URL", "REDIS_URL")}
    started = time.monotonic()
    command = subprocess.Popen(
        [sys.executable, MANAGE, *words],
        env=environment | {"SPELLBOOK_HOME": str(home)},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        sys.exit(f"{label} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{label:28}{time.monotonic() - started:6.1f} s {megabytes:6.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the import of a generated dbt project.")
    parser.add_argument("--models", type=int, default=5000)
    models = parser.parse_args().models
    with tempfile.TemporaryDirectory() as temporary:
        folder, home = Path(temporary), Path(temporary) / "home"
        # Apart, because a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_project, args=(folder, models))
        writer.start()
        writer.join()
        size = (folder / "manifest.json").stat().st_size / 2**20
        print(f"{models:,} models, {models * len(TESTS):,} tests, a manifest of {size:.0f} MB")
        measure("Setting up an empty home", home, "migrate")
        measure("First import", home, "import", "dbt", temporary, "--no-wait")
        measure("The same again", home, "import", "dbt", temporary, "--no-wait")
        measure("A build's results", home, "import", "dbt", f"{temporary}/results", "--no-wait")
        measure("Again, with column lineage", home, "import", "dbt", temporary)


if __name__ == "__main__":
    main()
