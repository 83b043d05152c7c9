"""Ledgers with known answers, read through the vendors' drivers from fakes."""

from contextlib import ExitStack, closing
from datetime import timedelta
from decimal import Decimal
from functools import cache, partial

import pytest
from django.core import serializers
from django.utils import timezone

from catalog.models import Connection
from checks.models import CheckRun
from connectors.spend import hosted
from core.periods import midnight
from spend import reading
from spend.models import BuildCost, DailyCost, Ledger, Saving
from spend.savings.builds import recent_builds
from spend.savings.measuring import measure_savings
from tests.fakes import billing
from tests.spend.project import (
    DAILY,
    LONG,
    OLD,
    ORDERS,
    UNIQUE,
    Project,
    comment,
    costs,
    said,
    spend,
)
from tests.warehouses import key_pair
from tests.world import email

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
TIB = 2**40
PRICES = {
    "snowflake": {"price_per_credit": "2.5", "currency": "EUR"},
    "bigquery": {"price_per_tib": 6.25, "price_per_slot_hour": 0.06, "location": "EU"},
    "databricks": {"spend": "list_prices"},
}


def on(*kinds):
    return pytest.mark.parametrize("fake", kinds, indirect=True)


def at(days_ago=2, hours=6):
    return midnight(timezone.now().date()) - timedelta(days=days_ago, hours=-hours)


@pytest.fixture(scope="module")
def servers():
    @cache
    def server(kind):
        key = [] if kind == "databricks" else [key_pair()]
        return stack.enter_context(closing(getattr(billing, kind)(*key)))

    with ExitStack() as stack:
        yield server


@pytest.fixture
def fake(request, servers, world, monkeypatch):
    fake = servers(request.param)
    fake.reset()
    listed = "SELECT database_name, schema_name, table_name FROM duckdb_tables()"
    for database, schema, table in fake.duck.execute(listed).fetchall():
        if database.lower() in ("snowflake", "dbx", "acme-data") and not table.startswith("_fs"):
            fake.duck.execute(f'DELETE FROM "{database}"."{schema}"."{table}"')
    monkeypatch.setenv("SIGN_IN", fake.secret)
    # One query for the first read, since a fake takes long to parse each.
    monkeypatch.setattr(hosted.HostedSpend, "days_per_read", 100)
    fake.settings = {"name": "w", "url": fake.address, "monitors": "off"} | fake.config
    world.apply(connections=[fake.settings | PRICES[request.param]])
    fake.project, fake.add = Project(world, "w"), partial(billing.insert, fake)
    return fake


def snowflake_query(fake, name, credits, text="select 1", *, user="DBT", tag=None, **more):
    start, status = more.pop("start", at()), more.pop("status", "SUCCESS")
    common = {"query_id": name, "query_tag": tag, "start_time": start}
    session = more.pop("session", hash(name) % 10**9)
    if text:
        fake.add(
            "query_history", **common, query_text=text, session_id=session, execution_status=status
        )
    if credits:
        about = {
            "warehouse_name": "BUILD",
            "user_name": user,
            "credits_attributed_compute": credits,
        }
        fake.add("query_attribution_history", **common | about | more)


def metered(fake, warehouse, credits, attributed, start=None):
    used = {"credits_used_compute": credits, "credits_attributed_compute_queries": attributed}
    fake.add(
        "warehouse_metering_history", warehouse_name=warehouse, start_time=start or at(), **used
    )


def billed(fake, service, compute, credits, day=None):
    about = {"usage_date": day or at().date(), "service_type": service}
    fake.add(
        "metering_daily_history", **about, credits_used_compute=compute, credits_billed=credits
    )


@on("snowflake")
def test_snowflake_adds_up_to_what_was_billed(fake):
    query = partial(snowflake_query, fake)
    query("last", 4, f"create table x as select 'hunter2'\n{comment(ORDERS)};", session=1)
    query("grant", 0.4, f"grant select on x to r {comment(ORDERS)}", session=1)
    query("first", 2, f"{comment(DAILY)}\nselect 1", credits_used_query_acceleration=0.8)
    query("test", 0.2, f"select count(*) {comment(UNIQUE)}")
    query("cut", 1.2, "create table old as select " + "x, " * 5000)
    fake.project.report({OLD: 3}, at=at(), ids={OLD: {"query_id": "cut"}})
    query("json-tag", 0.04, tag=f'{{"node_id": "{DAILY}"}}')
    query("name-tag", 0.08, tag="daily")
    query("call", 0, f"call build() {comment(LONG[0])}")
    query("child", 0.6, root_query_id="call")
    query("value", 0.12, f"insert into log values ('{comment(ORDERS)}', 1)", user="LOADER")
    query("no-text-yet", 0.16, None, user="ANALYST")
    query("look", 0.32, "select 1\n-- Looker Query Context '{}'", user="BI")
    query("scan", 0.28, tag="spellbook")
    query("other-project", 0.36, f"select 1 {comment('model.crm.leads')}")
    query("adaptive", 0, f"select 2 {comment(LONG[1])}")
    for hour, credits in enumerate([0.5, 0.3]):
        about = {"query_id": "adaptive", "warehouse_name": "ADAPTIVE", "query_start_time": at()}
        hourly = {"query_metering_hour": at(hours=6 + hour), "credits_used_compute": credits}
        fake.add("query_metering_history", **about, **hourly)
    metered(fake, "BUILD", 13, 10)  # 9.76 of those are attributed. The rest were too short.
    metered(fake, "ADAPTIVE", 0.8, None)
    billed(fake, "WAREHOUSE_METERING", 13.8, 14.2)
    billed(fake, "QUERY_ACCELERATION", 0.8, 0.8)
    billed(fake, "AUTO_CLUSTERING", "0.333333333", "0.333333333")

    found = spend()
    assert (found.total, found.currency) == (Decimal("38.33"), "EUR"), said(found)
    assert costs(found) == {
        "mart.orders": "11.50",
        "mart.daily": "7.30",
        "mart.old_report": "3.00",
        LONG[0].replace("model.shop", "mart"): "1.50",
        LONG[1].replace("model.shop", "mart"): "2.00",
        "model.crm.leads": "0.90",
        "LOADER": "0.30",
        "ANALYST": "0.40",
        "Looker": "0.80",
        "Spellbook's scans and previews": "0.70",
        "Idle time": "7.50",
        "Cloud services": "1.00",
        "Auto clustering": "0.83",
        "Unknown": "0.60",
    }
    assert found.assets[0].tests == Decimal("0.50")
    assert BuildCost.objects.get(node=ORDERS).quantity == Decimal("4.4")
    assert set(DailyCost.objects.values_list("price", flat=True)) == {Decimal("2.5")}
    stored = [row for model in (DailyCost, BuildCost, Ledger) for row in model.objects.all()]
    assert "hunter2" not in serializers.serialize("json", stored)


@on("snowflake")
def test_late_rows_replace_their_days_and_a_read_can_be_repeated(fake, monkeypatch):
    metered(fake, "BUILD", 4, None, at(1))
    billed(fake, "WAREHOUSE_METERING", 4, 4, at(1).date())
    assert costs(spend()) == {"Unknown": "10.00"}
    for hour, node in enumerate([ORDERS, DAILY, OLD, *LONG]):
        snowflake_query(fake, node, 0.8, f"select 1 {comment(node)}", start=at(1, 4 * hour))
    asked = len(fake.queries)
    assert costs(spend()) == {"Unknown": "10.00"}
    assert len(fake.queries) == asked, "It is not due, and each read wakes a warehouse."
    monkeypatch.setattr(hosted, "MAX_ROWS", 4)  # So that it has to read in pieces.
    for _ in range(2):
        Ledger.objects.update(due_at=timezone.now())
        found = spend()
        assert ([str(e.cost) for e in found.assets], found.unattributed) == (["2.00"] * 5, 0)
    assert f"{at(3):%F}" not in fake.queries[-1], "Only the last days are read again."


@on("snowflake")
def test_an_idle_warehouse_is_drafted_with_its_old_setting_as_the_undo(fake, world):
    for day in range(1, 17):
        for name, idle in (("BUILD", 6), ("BUSY", 1), ("QUICK", 6)):
            metered(fake, name, 10, 10 - idle, at(day))
    for name, seconds in (("BUILD", 600), ("BUSY", 600), ("QUICK", 60)):
        fake.add("shown", name=name, size="Small", auto_suspend=seconds, auto_resume="true")
    owned = {"name": "w/BUILD", "kind": "warehouse", "owner": email("owner"), "domain": "shop"}
    world.apply(assets=[owned])
    assert "could not" not in said(spend())
    saving = Saving.objects.get()
    assert saving.spec.estimate == 360, "Of 6 credits a day at 2.50, four fifths."
    proposal = saving.case.proposals.get()
    content = world.step(proposal, "save").content
    assert content.work["instructions"].endswith('ALTER WAREHOUSE "BUILD" SET AUTO_SUSPEND = 60')
    assert content.undo.text.endswith("SET AUTO_SUSPEND = 600")
    assert world.asked(proposal) == {"save": ["owner"]}

    def last_week():
        measure_savings(Ledger.objects.get())
        return CheckRun.objects.filter(name=saving.check_name).latest("started_at", "pk").status

    assert last_week() == "failed"
    DailyCost.objects.update(kind="unknown")
    assert last_week() == "no_data", "The bill is the same, and only says less."


def job(fake, name, tib, text="select 1", labels=None, **more):
    about = {"job_id": name, "creation_time": at(), "user_email": "dbt@example.com", "query": text}
    listed = [{"key": key, "value": value} for key, value in (labels or {}).items()]
    billed = None if tib is None else int(tib * TIB)
    fake.add("jobs", **about | more, total_bytes_billed=billed, labels=listed)


@on("bigquery")
def test_bigquery_counts_scripts_once_and_says_what_it_cannot_price(fake, world):
    add, run = partial(job, fake), {"dbt_invocation_id": "run-1"}
    add("script", 3, f"{comment(ORDERS)}\ndeclare x date; merge …", run, statement_type="SCRIPT")
    add("child-1", 1, "create temp table t", run, parent_job_id="script")
    add("child-2", 2, "merge", run, parent_job_id="script")
    add("label", 0.5, labels={"node_id": "model_shop_daily"})
    add("collides", 0.25, labels={"node_id": LONG[0].replace(".", "_")[:63]})
    add("exact", 0.125, f"{comment(LONG[1])} select 1", {"node_id": LONG[1].replace(".", "_")[:63]})
    add("by-id", 4)
    fake.project.report({OLD: 3}, at=at(), ids={OLD: {"job_id": "by-id"}})
    slots = {"reservation_id": "admin:EU.prod", "total_slot_ms": 50 * 3_600_000}
    add("reserved", 9, f"{comment(UNIQUE)} select 1", **slots)
    add("policy", None, user_email="analyst@example.com")
    add("cached", None, cache_hit=True)
    add("failed", None, error_result={"reason": "invalidQuery"})
    add("load", None, None, job_type="LOAD", statement_type=None)
    add("running", 7, state="RUNNING")
    add("scan", 0.0625, labels={"application": "spellbook"})

    found = spend()
    assert found.total == Decimal("52.61"), said(found)  # 7.9375 TiB, and 50 slot-hours.
    assert costs(found) == {
        "mart.old_report": "25.00",
        "mart.orders": "21.75",
        "mart.daily": "3.13",
        LONG[1].replace("model.shop", "mart"): "0.78",
        "dbt@example.com": "1.56",
        "Spellbook's scans and previews": "0.39",
    }
    assert "leaves out 1 × job with hidden bytes" in said(found)
    assert BuildCost.objects.get(node=ORDERS).quantity == 3
    world.apply(connections=[fake.settings | {"price_per_tib": 6.25, "location": "EU"}])
    found = spend()
    assert found.total == Decimal("49.61")
    assert "leaves out 50 × slot-hour, which has no price" in said(found)


def usage(fake, quantity, start, warehouse="w1", sku="SQL", **more):
    about = {"sku_name": sku, "usage_start_time": start, "ingestion_date": start.date()} | more
    fake.add(
        "billing.usage",
        **about,
        usage_quantity=quantity,
        usage_metadata={"warehouse_id": warehouse},
    )


def statement(fake, name, text, work, start, minutes=1, **more):
    about = {"statement_id": name, "statement_text": text, "executed_by": "dbt@example.com"} | more
    times = {"start_time": start, "end_time": start + timedelta(minutes=minutes)}
    fake.add(
        "query.history",
        **about,
        **times,
        total_task_duration_ms=work,
        compute={"warehouse_id": "w1"},
    )


def list_price(fake, sku, price, since, until=None):
    period = {"price_start_time": since, "price_end_time": until}
    fake.add(
        "billing.list_prices",
        sku_name=sku,
        **period,
        pricing={"effective_list": {"default": price}},
    )


@on("databricks")
def test_databricks_shares_each_hour_out_and_takes_in_corrections(fake):
    list_price(fake, "SQL", 0.5, at(400), at(10))
    list_price(fake, "SQL", 0.7, at(10))
    list_price(fake, "JOBS", 0.15, at(400))
    for quantity in (100, -100, 10):  # An original, its retraction and its restatement.
        usage(fake, quantity, at())
    usage(fake, 10, at(hours=7))
    usage(fake, 2, at(hours=9))
    usage(fake, 4, at(), "elsewhere")
    usage(fake, 20, at(), None, "JOBS", billing_origin_product="JOBS")
    usage(fake, 5, at(), None, "NEW")
    usage(fake, 2, at(20))
    statement(fake, "long", f"{comment(ORDERS, invocation_id='1')} select", 2000, at(hours=6.5), 60)
    statement(
        fake,
        "blanked",
        "",
        1000,
        at(),
        query_tags={"key": ["@@dbt_model_name"], "value": ["daily"]},
    )
    statement(fake, "bi", "select 1", 2000, at(), client_application="Tableau")

    found = spend()
    assert found.total == Decimal("22.20"), said(found)
    assert costs(found) == {
        "mart.orders": "8.75",
        "mart.daily": "1.75",
        "Tableau": "3.50",
        "Idle time": "2.40",
        "Unknown": "2.80",
        "Jobs": "3.00",
    }
    assert "It is an estimate" in said(found)
    assert "leaves out 5 × NEW" in said(found)
    usage(fake, -2, at(20), ingestion_date=timezone.now().date())
    Ledger.objects.update(due_at=timezone.now())
    assert spend().total == Decimal("21.20"), "A correction has no deadline."


@on("databricks")
def test_databricks_auto_stop(fake):
    for minutes, changed in ((5, at(9)), (45, at(3))):
        fake.add(
            "compute.warehouses", warehouse_id="w1", auto_stop_minutes=minutes, change_time=changed
        )
    source = reading.source_of(Ledger(connection=Connection.objects.get(name="w")))
    with source.opened():
        setting = source.idle_setting("w1")
        assert source.idle_setting("w2") is None
    assert (setting.seconds, setting.shorter_seconds) == (2700, 600)
    assert setting.undo.endswith("set Auto stop to 45 minutes.")


@on("snowflake", "bigquery", "databricks")
def test_the_history_says_who_named_a_table(fake):
    own, read = f"{comment(OLD)} create table OLD_REPORT", "select * from a, mart.DAILY"
    scan = "select count(*) from old_report"
    if fake.config["kind"] == "snowflake":
        for text, tag in ((own, None), (read, None), (scan, "spellbook")):
            snowflake_query(fake, text, 0, text, tag=tag)
        snowflake_query(fake, "too old", 0, scan, start=at(40))
        fake.add("views", view_definition="create view v as select * from orders")
    elif fake.config["kind"] == "bigquery":
        for text, labels in ((own, None), (read, None), (scan, {"application": "spellbook"})):
            job(fake, text, 0, text, labels)
        job(fake, "view", 0, "select * from v", referenced_tables=[{"table_id": "orders"}])
    else:
        for text in (own, read):
            statement(fake, text, text, 1, at())
        statement(
            fake, "scan", scan, 1, at(), query_tags={"key": ["application"], "value": ["spellbook"]}
        )
        fake.add("unity.views", view_definition="select * from orders")
    source = reading.source_of(Ledger(connection=Connection.objects.get(name="w")))
    with source.opened():
        found = source.mentions(["old_report", "daily", "orders", "nowhere", "it's"], at(35))
    assert found == {("old_report", OLD), ("daily", ""), ("orders", ""), ("it's", "")}


@on("snowflake", "bigquery", "databricks")
def test_a_missing_privilege_names_the_grant_and_is_not_shown_as_zero(fake):
    kind = fake.config["kind"]
    if kind == "snowflake":
        from tests.fakes.snowflake import refusal

        fake.refusals += [refusal("002003", "02000", "hunter2 is not authorized")] * 2
    elif kind == "bigquery":
        from tests.fakes.bigquery import refusal

        fake.refusals.append(refusal(403, "accessDenied", "hunter2"))
    else:
        fake.failure = "[INSUFFICIENT_PERMISSIONS] hunter2 SQLSTATE: 42501"
    found = spend()
    grant = {
        "snowflake": "GOVERNANCE_VIEWER",
        "bigquery": "jobs.listAll",
        "databricks": "system.billing",
    }
    assert grant[kind] in said(found)
    assert "hunter2" not in said(found)
    assert (found.total, found.sources[0].total) == (None, None)


@on("snowflake")
def test_two_connections_to_one_account_count_its_bill_once(fake, world):
    billed(fake, "PIPE", 2, 2)
    world.apply(connections=[fake.settings | PRICES["snowflake"] | {"name": "w2"}])
    found = spend()
    assert found.total == 5
    assert "reads the same bill" in said(found)
    world.apply(connections=[fake.settings])
    assert spend(reread=True).total == 5, "Nor when the price moves to the other."


@on("snowflake", "bigquery")
def test_a_build_that_failed_or_is_not_billed_in_full_is_not_taken_for_a_cheap_one(fake):
    for run, node in enumerate([ORDERS, DAILY, OLD]):
        text, name = f"select 1 {comment(node)}", f"main of {node}"
        if fake.config["kind"] == "snowflake":
            snowflake_query(fake, node, 0.01, text, session=run)
            ending = {ORDERS: ("FAIL", at()), DAILY: ("SUCCESS", timezone.now())}.get(node)
            status, end = ending or ("SUCCESS", at())
            main = {"query_text": text, "session_id": run, "execution_status": status}
            fake.add("query_history", query_id=name, **main, start_time=at(), end_time=end)
        else:
            ending = {ORDERS: {"error_result": {"reason": "stopped"}}, DAILY: {"state": "RUNNING"}}
            job(fake, node, 0.01, text, {"dbt_invocation_id": "1"})
            job(fake, name, 0, text, {"dbt_invocation_id": "1"}, **ending.get(node, {}))
    assert len(spend().assets) == 3
    whole = [asset for asset, builds in recent_builds(Ledger.objects.get()) if builds]
    assert whole == [BuildCost.objects.get(node=OLD).asset_id]
