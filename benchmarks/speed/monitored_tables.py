"""Many monitored tables, each with the history that a year of hourly scans leaves behind.

One table with a year of rows is really scanned, healthy and broken. Its asset, monitor, baseline
and runs are then copied in SQL. The copies are dbt projects of 100 tables, of which one is failing.
"""

from datetime import timedelta

from django.db import transaction
from django.db.models import Model

from accounts.actors import COMMAND
from accounts.models import OwnerGroup
from benchmarks.speed.organisation import FINANCE, KEEPER, OWNER, Page
from catalog.models import Asset, Definition
from checks.models import Check, CheckRun, Monitor, MonitorHistory
from checks.monitors.scanning import scan
from checks.monitors.selectors import monitor_of
from checks.retention import KEEP_EVERY_SCAN
from checks.selectors import freeze
from core.sql import execute
from demo import warehouse
from receipts.proof.encoding import canonical
from spellbook.settings_file.apply import apply_settings

TABLE, IN_A_PROJECT = "lake.sales", 100
_ROWS = f"""
    DROP SCHEMA IF EXISTS lake CASCADE; CREATE SCHEMA lake;
    CREATE TABLE {TABLE} AS SELECT
        day * 1000 + n AS id,
        1 + (n * day) % 8 AS shop_id,
        (ARRAY['card', 'cash', 'voucher'])[1 + abs(hashint4(day * 1000 + n)) % 3] AS method,
        (10 + abs(hashint4(n * 1000 + day)) % 9000 / 100.0)::numeric(8, 2) AS amount,
        1 + (n + day) % 5 AS quantity,
        'buyer' || n * day || '@example.com' AS email,
        CASE WHEN (n + day) % 3 = 0 THEN 'gift ' || n END AS note,
        current_date - day + time '08:00' + n * interval '5 minutes' AS sold_at
    FROM generate_series(1, 365) day, generate_series(1, 100 + day % 7) n
"""
_CONNECTION = {"name": "lake", "kind": "postgres", "url": f"${{{warehouse.READER_VARIABLE}}}"}
# What `roll_up_scans` and `forget_old_results` leave of a table that failed once last month, as
# each run's age in hours and whether it failed.
_RECENT = range(KEEP_EVERY_SCAN // timedelta(hours=1), -1, -1)
_RUNS = [(745, False), (744, True), (720, True), (719, False), *((age, False) for age in _RECENT)]
_NAME = f"'{TABLE}_' || n"
_IS_FAILING = f"n % {IN_A_PROJECT} = 50"


def add_monitored_tables(count: int) -> list[Page]:
    """Return the pages that show them."""
    passed, failed = _scan_the_original()
    original = Asset.objects.get(name=TABLE)
    monitor = monitor_of(original)
    assert monitor is not None
    with transaction.atomic():
        execute("SET LOCAL session_replication_role = replica")  # Skips the foreign keys.
        _multiply(monitor, passed, failed, count - 1)
    execute("VACUUM ANALYZE")
    shown = Asset.objects.get(name=f"{TABLE}_{IN_A_PROJECT + 1}")
    return [
        Page("Coverage page", "/coverage/", f" of {count + 15:,} tables are healthy"),
        Page("A table's page", shown.get_absolute_url(), "Nothing unusual in"),
    ]


def _scan_the_original() -> tuple[CheckRun, CheckRun]:
    asset = {"name": TABLE, "domain": "shop", "owner": OWNER, "connection": "lake"}
    apply_settings(COMMAND, {"connections": [_CONNECTION], "assets": [asset]})
    runs = []
    for change in (_ROWS, f"UPDATE {TABLE} SET amount = NULL", _ROWS):
        warehouse.run(change)
        runs += scan(Asset.objects.filter(name=TABLE)).runs
    assert [run.status for run in runs] == ["passed", "failed", "passed"]
    CheckRun.objects.filter(pk=runs[1].pk).update(awaits_signal=False)
    return runs[2], runs[1]


def _multiply(monitor: Monitor, passed: CheckRun, failed: CheckRun, copies: int) -> None:
    check = monitor.listed_check
    assets, checks = (model.objects.latest("pk").pk for model in (Asset, Check))
    owners = OwnerGroup.objects.filter(handle__in=[OWNER, KEEPER, FINANCE])
    owner = f"(ARRAY{[group.pk for group in owners]})[1 + n / {IN_A_PROJECT} % 3]"
    frozen = freeze(check)
    hashed = _renamed(frozen.model_dump(mode="json", exclude_defaults=True))
    digest = f"encode(sha256(convert_to({hashed}, 'UTF8')), 'hex')"
    name = f"'monitor:' || {_NAME}"

    def copy(row: Model, only: str = "true", **changed: str) -> None:
        fields = [field.column for field in row._meta.concrete_fields]
        columns = [each for each in fields if each != "id" or "id" in changed]
        execute(
            f"""INSERT INTO {row._meta.db_table} ({", ".join(f'"{each}"' for each in columns)})
            SELECT {", ".join(changed.get(each, f'"{each}"') for each in columns)}
            FROM {row._meta.db_table}, generate_series(1, {copies}) n
            WHERE id = {row.pk} AND {only}""".replace("%", "%%")
        )

    copy(check.asset, id=f"{assets} + n", name=_NAME, owner_id=owner, is_declared="false")
    copy(check, id=f"{checks} + n", name=name, asset_id=f"{assets} + n")
    copy(
        monitor,
        listed_check_id=f"{checks} + n",
        source=f"replace(source, '{TABLE}', {_NAME})",
        status=f"CASE WHEN {_IS_FAILING} THEN 'failed' ELSE status END",
    )
    copy(MonitorHistory.objects.get(name=check.name), name=name, digest=digest)
    for age, has_failed in _RUNS:
        run = {"name": name, "digest": digest, "frozen": f"{_renamed(frozen.json_form())}::jsonb"}
        run |= {at: f"{at} - interval '{age} hours'" for at in ("started_at", "finished_at")}
        if age:
            copy(failed if has_failed else passed, **run)
        else:
            copy(passed, f"NOT {_IS_FAILING}", **run)
            copy(failed, _IS_FAILING, **run)
    _add_lineage(assets, copies)
    for table in ("catalog_asset", "checks_check"):
        execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")


def _renamed(definition: object) -> str:
    return f"replace($${canonical(definition).decode()}$$, '{TABLE}', {_NAME})"


def _add_lineage(first_id: int, copies: int) -> None:
    """Within its project, each table reads those at a half and a third of its number."""
    execute(
        f"""INSERT INTO catalog_edge (upstream_id, downstream_id, origin)
        SELECT DISTINCT %(first)s + n - place + place / part, %(first)s + n, 'dbt:lake'
        FROM generate_series(1, %(copies)s) n, unnest(ARRAY[2, 3]) part,
            LATERAL (SELECT mod(n - 1, {IN_A_PROJECT}) AS place) AS its
        WHERE place > 0""",
        first=first_id,
        copies=copies,
    )
    Definition.objects.bulk_create(
        (
            Definition(asset_id=first_id + n, origin="dbt:lake", key=f"model.lake.sales_{n}")
            for n in range(1, copies + 1)
        ),
        batch_size=5000,
    )
