"""One suite of checks: on PostgreSQL, on fakesnow, and through two more drivers on fakes."""

import json
import logging
import os
import socket
import sys
import time
from datetime import UTC, datetime, timedelta
from logging.handlers import BufferingHandler
from types import SimpleNamespace

import pytest

from catalog.imports.identity import AssetReference, Directory
from catalog.models import Asset, Connection
from checks.kinds.base import Readings
from checks.models import CheckRun, Monitor
from checks.monitors import scanning
from checks.monitors.budgets import budget_of
from checks.monitors.selectors import anomalies_of, profile_of
from checks.profiles import profile
from checks.scan import measure
from connectors.errors import Refused, Unreachable
from connectors.formats.sql import single_select
from connectors.formats.tables import Table
from core.errors import Invalid
from demo.fakes.server import Reply
from incidents.models import Incident
from tests.time_of_day import judge_freshness_as_at_six
from tests.warehouses import COUNT, everywhere, hosted, key_pair, only
from tests.warehouses import servers as servers
from tests.warehouses import site as site

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")


def metric(sql, **more):
    return {"kind": "metric", "sql": sql, **more}


def pattern(**rule):
    return {"kind": "pattern", "column": "email", **rule}


def parity(**rule):
    return {"kind": "parity", "other": "sales.copy", **rule}


@everywhere
def test_every_kind_of_check_measures_the_same(site):
    age = pytest.approx((datetime.now(UTC) - site.server.now).total_seconds() + 7200, abs=120)
    by_region = {"region=north": 1, "region=south": 2, "region=east": 1, "region=west": 1}
    cases = [
        ({"kind": "unique", "column": "ID"}, ("failed", 2)),
        ({"kind": "unique", "columns": ["id", "email"]}, ("failed", 2)),
        ({"kind": "unique", "columns": ["id", "updated_at"]}, ("passed", 0)),
        ({"kind": "not_null", "column": "net total"}, ("failed", 2)),
        ({"kind": "row_count", "min": 6, "max": 6}, ("passed", 6)),
        ({"kind": "freshness", "column": "updated_at", "max_age": "1h"}, ("failed", age)),
        (pattern(matches="example"), ("failed", 2)),
        (pattern(matches=r"^[\w']+@example\.com$|^\*+$"), ("passed", 0)),
        (pattern(never_matches="^example|FIRST"), ("passed", 0)),
        (pattern(never_matches=r"\\'; DROP TABLE x; -- 100%s :n"), ("passed", 0)),
        (pattern(column="id", matches=r"^[12]$"), ("failed", 2)),
        ({"kind": "volume"}, Readings({"": 6})),
        ({"kind": "volume", "column": "updated_at", "window": "160m"}, Readings({"": 2})),
        ({"kind": "volume", "column": "day", "window": "2d"}, Readings({"": 2})),
        ({"kind": "volume", "segment_by": "region"}, Readings(by_region | {"region=null": 1})),
        (
            metric("SELECT avg(id) FROM sales.orders WHERE region LIKE '%th'; -- mean"),
            Readings({"": pytest.approx(5 / 3)}),
        ),
        (
            metric(
                "SELECT region, count(*) FROM sales.orders WHERE id > 0 GROUP BY region",
                segment_by="region",
            ),
            Readings(by_region),
        ),
        (metric("SELECT id FROM sales.empty"), Readings({})),
        (parity(), ("failed", 3)),
        (parity(compare="sum", column="Net Total"), ("failed", 3)),
        (parity(compare="newest", column="day"), ("passed", 0)),
    ]
    results = site.check(*(rule for rule, _ in cases))
    for (rule, expected), result in zip(cases, results, strict=True):
        assert result[:2] == expected[:2], (rule, result)


@everywhere
@pytest.mark.parametrize("name", ["country", "checked"])
def test_rule_9_a_column_named_like_its_table_is_not_read_as_the_row(site, name):
    table = f"sales.{name}"
    site.server.run(f"CREATE TABLE {table} AS SELECT id, email AS {name} FROM sales.orders")
    not_null = {"kind": "not_null", "column": name}
    results = site.check(
        not_null,
        {"kind": "unique", "column": name},
        pattern(column=name, matches="@"),
        {"kind": "volume", "segment_by": name},
        table=table,
    )
    assert [result[:2] for result in results[:3]] == [("failed", 2), ("failed", 1), ("failed", 2)]
    assert results[3].values[f"{name}=null"] == 2
    assert profile(site.define(not_null, table), 30) == {"detail": f"{name} is null in 2 rows."}


@everywhere
def test_rule_9_a_line_break_slips_past_no_pattern(site):
    site.server.run(
        "CREATE TABLE sales.codes AS SELECT '123' || chr(10) AS code UNION ALL SELECT '4$'"
    )
    cases = [
        ({"matches": r"^\d+$|^4\$$"}, 1),
        ({"matches": r"^\d+[$]?$"}, 1),
        ({"never_matches": "3$"}, 0),
        ({"never_matches": "^123.$"}, 1),
    ]
    results = site.check(
        *(pattern(column="code", **rule) for rule, _ in cases), table="sales.codes"
    )
    assert [result.value for result in results] == [bad for _, bad in cases]


@everywhere
def test_a_pattern_runs_on_a_column_whose_collation_ignores_case(site):
    collation, site.server.collated_columns = "", {"email"}
    if site.kind == "postgres":
        collation = "COLLATE sales.any_case"
        site.server.run(
            "CREATE COLLATION sales.any_case"
            " (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    site.server.run(f"CREATE TABLE sales.users AS SELECT email {collation} FROM sales.orders")
    rule = pattern(matches="FIRST|'b@")
    assert site.check(rule, table="sales.users")[0][:2] == ("failed", 3)
    assert profile(site.define(rule, "sales.users"), 30)["shape"] == "masked"


@everywhere
def test_an_empty_table_passes_nothing(site):
    verdicts = site.check(
        {"kind": "unique", "columns": ["id", "email"]},
        {"kind": "not_null", "column": "id"},
        {"kind": "freshness", "column": "day", "max_age": "1d"},
        pattern(matches="@"),
        table="sales.empty",
    )
    assert [verdict.status for verdict in verdicts] == ["no_data"] * 4


@everywhere
def test_a_schema_is_read_and_a_missing_table_is_named(site):
    (schema,) = site.check({"kind": "schema"})
    types = {name.lower(): kind for name, kind in schema.types.items()}
    assert list(types) == ["id", "email", "region", "net total", "day", "updated_at"]
    assert (types["day"], types["updated_at"][:9]) == ("date", "timestamp")
    assert site.check({"kind": "schema"}, table="sales.gone")[0].types == {}
    assert "did you mean “sales.orders”" in site.error(table="sales.order").lower()
    assert "has no table" in site.error(table="sales.x`'\\/?")


@everywhere
def test_the_diagnosis_profiles_bad_values(site):
    def began(**span):
        return (site.server.now - timedelta(**span)).isoformat()

    assert profile(site.define({"kind": "not_null", "column": "email"}), 30) == {
        "detail": "email is null in 2 rows.",
        "began_at": began(days=9),
    }
    for rule in (pattern(matches="@"), {"kind": "unique", "column": "email"}):
        found = profile(site.define(rule), 30)
        assert (found["shape"], found["began_at"]) == ("masked", began(minutes=150))
        assert "in 2 rows. It is 3 characters long" in found["detail"]


@everywhere
def test_rule_13_a_broken_check_names_no_row_and_blinds_no_other(site, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    logged = BufferingHandler(10**6)
    monkeypatch.setattr(logging.getLogger(), "handlers", [logged])
    converting, stale, good = site.check(
        metric("SELECT sum(CAST(region AS int)) FROM sales.orders"),
        {"kind": "freshness", "column": "region", "max_age": "1h"},
        COUNT,
    )
    assert good.status == "passed"
    for verdict in (converting, stale):
        assert "could not be converted" in verdict.summary
        assert "north" not in verdict.summary
    from_fake = ("fakesnow", "sqlglot")
    for record in logged.buffer:
        assert "north" not in logged.format(record) or record.name.startswith(from_fake)
    assert " not " in site.error(metric("SELECT count(*) FROM sales.gone"))


@hosted
def test_only_one_select_is_sent_and_a_table_s_checks_share_it(site):
    assert "exactly one SELECT" in site.error(metric("SELECT 1; DELETE FROM sales.orders"))
    assert not site.server.queries
    site.check(COUNT, pattern(matches="@"), {"kind": "unique", "column": "id"})
    assert len([q for q in site.server.queries if "information_schema" not in str(q)]) == 1


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("snowflake", "SELECT 1 ->> TRUNCATE orders"),
        ("snowflake", "SELECT SYSTEM$ABORT_SESSION(1)"),
        ("snowflake", "CALL wipe()"),
        ("bigquery", "SELECT * FROM EXTERNAL_QUERY('db', 'DELETE FROM t')"),
        ("bigquery", "EXPORT DATA OPTIONS (uri = 'x') AS SELECT 1"),
        ("databricks", "SELECT reflect('java.lang.System', 'exit', 1)"),
        ("databricks", "FROM a INSERT INTO b SELECT 1"),
    ],
)
def test_each_dialect_s_ways_to_act_are_refused(dialect, sql):
    with pytest.raises(ValueError, match=r"must|calls|not valid"):
        single_select(sql, dialect)


@hosted
def test_a_connection_test_names_the_remedy(site, monkeypatch, tmp_path):
    assert site.connector.test() == "answers."
    wrong, remedy = {
        "snowflake": (key_pair("theirs").pem, "RSA_PUBLIC_KEY"),
        "bigquery": (
            site.server.secret.replace(
                repr(key_pair().pem)[1:-1], repr(key_pair("theirs").pem)[1:-1]
            ),
            "refused the key",
        ),
        "databricks": ("stale", "token is current"),
    }[site.kind]
    for secret, phrase in ((wrong, remedy), ("hunter2", "not a |token"), ("", "is not set")):
        monkeypatch.setenv("SIGN_IN", secret)
        with pytest.raises(Unreachable, match=phrase) as caught:
            site.connector.test()
        assert "hunter2" not in str(caught.value)
    (empty := tmp_path / "empty").touch()
    field = next(name for name, value in site.server.config.items() if value == "${SIGN_IN}")
    site.configure(**{field: f"${{file:{empty}}}"})
    assert "is empty" in site.error()


@hosted
def test_a_missing_driver_names_its_extra(site, monkeypatch):
    for module in ("snowflake.connector", "google.cloud.bigquery", "databricks.sql"):
        monkeypatch.setitem(sys.modules, module, None)
    assert f"'.[{site.kind}]'" in site.error()


@only("snowflake")
def test_snowflake_s_driver_is_told_not_to_probe_cloud_metadata(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "snowflake.connector", None)
    monkeypatch.delenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION")
    site.error()
    assert os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] == "true"


@hosted
def test_a_rate_limit_is_retried_but_not_for_ever(site, monkeypatch):
    if site.kind == "databricks":  # Its driver never pauses for less than five seconds.
        hasty = SimpleNamespace(time=time.time, sleep=lambda _: None)
        monkeypatch.setattr("databricks.sql.auth.retry.time", hasty)
    limited = Reply({"error": {"code": 429, "errors": [{"reason": "rateLimitExceeded"}]}}, 429)
    site.server.refusals = [limited]
    assert site.check(COUNT)[0].status == "passed"
    site.server.refusals = [limited] * 100
    assert "limiting the rate" in site.error()
    assert len(site.server.refusals) > 70


@hosted
def test_a_reply_from_something_else_is_an_error(site):
    site.server.outage = Reply("<h1>hunter2</h1>")
    summary = site.error()
    assert "Check its url" in summary
    assert "hunter2" not in summary


@hosted
def test_rule_9_a_frozen_check_keeps_its_database(site):
    frozen = site.define(COUNT)
    site.configure(**{site.connector.database_field: "elsewhere"})
    assert measure([frozen], 30)[frozen.digest()].status == "passed"
    assert site.define(COUNT).digest() != frozen.digest()


@only("snowflake")
def test_snowflake_s_session_and_errors(site, monkeypatch):
    from tests.fakes.snowflake import refusal

    monkeypatch.setenv("SIGN_IN", key_pair().locked)
    monkeypatch.setenv("PHRASE", "open")
    site.configure(passphrase="${PHRASE}")
    site.server.run('CREATE TABLE sales."Mixed" AS SELECT 1 AS id')
    assert site.check(COUNT, table="Analytics.sales.Mixed", timeout=7)[0].value == 1
    assert site.check(COUNT, table="sales.oRDERS")[0].value == 6
    session = site.server.sessions[0]
    assert session["SECONDARY_ROLES"] == "NONE"
    parameters = session["SESSION_PARAMETERS"]
    assert parameters["QUERY_TAG"] == "spellbook"
    assert int(parameters["STATEMENT_TIMEOUT_IN_SECONDS"]) == 7
    for code, state, phrase in (
        ("000630", "57014", "timeout of 30s"),
        ("000604", "57014", "was cancelled"),
        ("000606", "57P03", "no warehouse to run on"),
        ("000904", "42000", "column that does not exist"),
        ("003001", "42501", "lacks permission"),
    ):
        site.server.refusals = [refusal(code, state, "hunter2")]
        assert phrase in site.error()


@only("bigquery")
def test_bigquery_s_labels_cap_and_errors(site):
    from tests.fakes.bigquery import refusal

    site.configure(max_bytes_billed="1 GiB")
    assert site.check(COUNT, table="acme-data.sales.orders", timeout=7)[0].value == 6
    (sent,) = site.server.queries
    assert (sent["labels"], int(sent["jobTimeoutMs"])) == ({"application": "spellbook"}, 7000)
    assert "Did you mean “sales.orders”" in site.error(table="sales.Orders")
    assert "regular expression" in site.error(pattern(matches="(?=a)"))
    site.server.run("CREATE TABLE sales.nested AS SELECT [{'sku': 'a', 'n': 1}] AS lines")
    (schema,) = site.check({"kind": "schema"}, table="sales.nested")
    assert schema.types == {"lines": "array<struct<sku string, n integer>>"}
    for reason, message, phrase in (
        ("accessDenied", "hunter2", "Data Viewer"),
        ("quotaExceeded", "hunter2", "spent a quota"),
        ("billingNotEnabled", "hunter2", "no billing account"),
        ("resourcesExceeded", "hunter2", "too much memory"),
        ("billingTierLimitExceeded", "hunter2", "too much computing"),
        ("billingTierLimitExceeded", "Query exceeded limit for bytes billed: 1.", "than 1.0 GiB"),
    ):
        site.server.refusals = [refusal(403, reason, message)]
        assert phrase in site.error({"kind": "schema"})
    site.server.bytes_read = 2**30 + 1
    assert "more than 1.0 GiB" in site.error()
    site.server.statement_type = "SCRIPT"
    assert "not exactly one SELECT" in site.error()


@pytest.fixture
def credential_file(site, monkeypatch, tmp_path):
    """The only place where Google's library can find default credentials. It is not written yet."""
    from google.auth.compute_engine import _metadata

    assert _metadata._NO_GCE_CHECK, "The library would probe the metadata server."
    hosts, getaddrinfo = set(), socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        hosts.add(host)
        if host != "127.0.0.1":
            raise socket.gaierror(host)
        return getaddrinfo(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "credentials.json"))
    site.configure(credentials=None)
    yield tmp_path / "credentials.json"
    assert hosts <= {"127.0.0.1"}


@only("bigquery")
def test_bigquery_signs_in_by_workload_identity_federation(site, credential_file):
    (token := credential_file.with_name("token")).write_text(site.server.workload_token)
    federated = {
        "type": "external_account",
        "audience": "spellbook",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{site.server.address}/sts",
        "credential_source": {"file": str(token)},
    }
    credential_file.write_text(json.dumps(federated))
    assert site.check(COUNT)[0][:2] == ("passed", 6)
    token.write_text("expired")
    assert site.error() == "Google refused the key or default credentials of “w”. Renew them."


@only("bigquery")
def test_bigquery_names_the_remedy_for_missing_default_credentials(
    site, credential_file, monkeypatch
):
    summaries = {site.error()}
    for damaged in ("hunter2", "[]", '{"type": "hunter2"}'):
        credential_file.write_text(damaged)
        summaries.add(site.error())
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    (summary,) = summaries | {site.error()}
    assert "no usable Application Default Credentials" in summary


@only("bigquery")
def test_a_missing_key_never_falls_back_on_default_credentials(site, credential_file, monkeypatch):
    credential_file.write_text(site.server.secret)
    site.configure()
    monkeypatch.delenv("SIGN_IN")
    assert "is not set" in site.error()


@only("databricks")
def test_databricks_s_session_and_errors(site, monkeypatch):
    site.configure(token=None, client_id="app", client_secret="${SIGN_IN}")
    assert site.check(COUNT, table="Lake.SALES.Orders", timeout=7)[0].value == 6
    (session,) = site.server.sessions
    assert (session["QUERY_TAGS"], session["STATEMENT_TIMEOUT"]) == ("application:spellbook", "7")
    assert "not a valid regular expression" in site.error(pattern(matches="("))
    assert "no classes like" in site.error(pattern(matches="[[:digit:]]"))
    for failure, phrase in (
        ("[INSUFFICIENT_PERMISSIONS] No. SQLSTATE: 42501", "USE CATALOG"),
        ("\n[PARSE_SYNTAX_ERROR] No. SQLSTATE: 42601", "syntax error (PARSE_SYNTAX_ERROR)"),
        ("Statement has timed out. SQLSTATE: 57KD0", "timeout of 30s"),
    ):
        site.server.failure = failure
        assert phrase in site.error()
    site.configure(http_path="/sql/1.0/warehouses/gone")
    assert "http_path" in site.error()
    site.configure(token=None, client_id="other", client_secret="${SIGN_IN}")
    with pytest.raises(Refused, match="Check client_id"):
        site.connector.test()


@pytest.mark.parametrize("site", ["bigquery", "databricks"], indirect=True)
def test_a_query_that_never_ends_is_cancelled(site):
    site.server.is_slow = True
    assert "timeout of 1s" in site.error(metric("SELECT 1"), timeout=1)
    assert site.server.was_cancelled


SNOWFLAKE = {"name": "snow", "kind": "snowflake", "url": "https://acme.snowflakecomputing.example"}
SNOWFLAKE |= dict.fromkeys(("user", "role", "warehouse", "database"), "x") | {"private_key": "${K}"}


def test_a_metric_and_an_imported_table_belong_to_their_own_warehouse(world):
    check = metric("SELECT sum(body:order.total::int) FROM sales.orders", name="n", asset="orders")
    asset = {"name": "orders", "connection": "snow", "table": "SALES.ORDERS"}
    world.apply(connections=[SNOWFLAKE], assets=[asset], checks=[check])
    with pytest.raises(Invalid, match=r"sql.*is not valid SQL"):
        world.apply(checks=[check | {"asset": "shop.orders"}])
    with pytest.raises(Invalid, match=r"sql.*exactly one SELECT"):
        world.apply(checks=[check | {"sql": "DELETE FROM sales.orders"}])
    for store, is_ours in (("postgres", False), ("snowflake", True)):
        thing = AssetReference(f"model.{store}.orders", "table", Table("sales.orders", "x", store))
        (pk,) = Directory([thing]).place({}).values()
        assert (Asset.objects.get(pk=pk).name == "orders") == is_ours


@only("bigquery")
def test_a_failed_check_on_a_hosted_warehouse_opens_an_incident(world, site):
    config = {"name": "big", "url": site.server.address} | site.server.config
    world.apply(
        connections=[config],
        assets=[{"name": "sales.orders", "connection": "big"}],
        checks=[pattern(matches="@", name="emails", asset="sales.orders")],
    )
    world.run_check("emails")
    assert Incident.objects.get().proof.get().definition.sources[0].address.endswith("#acme-data")
    assert CheckRun.objects.filter(profile__shape="masked").exists()


def sales(server, first, last, amount="10 + n % 7", method="'card'"):
    """Thirty rows on each of those days, counted back from today."""
    other = "'o''clock'"
    server.run(
        "INSERT INTO sales.daily VALUES "
        + ", ".join(
            f"({100 * ago + n}, '{server.now - timedelta(days=ago):%F} {n % 24:02}:00:00+00:00',"
            f" {amount.replace('n', str(n))}, {method if n % 2 else other}, 'p{n}@example.com',"
            f" {n % 3 == 0})"
            for ago in range(last, first + 1)
            for n in range(30)
        )
    )


@pytest.fixture
def monitored(site, monkeypatch):
    judge_freshness_as_at_six(monkeypatch)
    site.configure(monitors="on")
    site.server.run(
        "CREATE TABLE sales.daily (id int, sold_at timestamptz,"
        " amount decimal(10, 2), method text, email text, gift boolean)"
    )
    sales(site.server, 16, 2)
    Asset.objects.create(name="sales.daily", connection=Connection.objects.get())
    yield site
    site.server.run("DROP TABLE sales.daily")


def scanned():
    report = scanning.scan()
    assert report.skipped == {}
    return [(a.shape, a.column, a.became) for a in anomalies_of(report.runs[0])]


@everywhere
def test_monitors_find_the_same_faults(monitored):
    assert scanned() == []
    profile = profile_of(Asset.objects.get())
    assert (profile.time_column.lower(), profile.rows) == ("sold_at", 450)
    assert [sorted(labels) for labels in profile.categories.values()] == [["card", "o'clock"]]
    sales(monitored.server, 1, 1, amount="1000 + n", method="'Card'")
    monitored.server.run("INSERT INTO sales.daily SELECT * FROM sales.daily WHERE id = 901")
    monitored.server.run("UPDATE sales.daily SET email = '***' WHERE id < 300")
    assert [(shape, column.lower(), became) for shape, column, became in scanned()] == [
        ("duplicates", "id", ""),
        ("bad_values", "method", "Card"),
        ("bad_values", "amount", ""),
        ("masked", "email", ""),
    ]


@only("bigquery")
def test_monitors_filter_partitions_and_stop_at_the_days_bytes(monitored):
    server = monitored.server
    server.required_filters, server.bytes_read = {"daily": "sold_at"}, 2**30
    monitored.configure(monitors="on", scan_bytes_per_day="5GiB")
    assert scanned() == []
    assert budget_of(Connection.objects.get()).bytes == len(server.queries) * 2**30 == 4 * 2**30
    Monitor.objects.update(due_at=server.now)
    assert scanning.scan_next()
    assert len(server.queries) == 4, "Its metadata shows that it has not changed."
    assert scanned() == []
    assert "budget of 5.0 GiB" in scanning.scan().skipped["sales.daily"]
