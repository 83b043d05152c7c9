"""Each warehouse's driver: signing in, its session, and what its errors are turned into."""

import json
import os
import socket
import sys
import time
from types import SimpleNamespace

import pytest

from checks.scan import measure
from connectors.errors import Refused, Unreachable
from demo.fakes.server import Reply
from tests.warehouses import COUNT, hosted, key_pair, metric, only, pattern
from tests.warehouses import servers as servers
from tests.warehouses import site as site

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")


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
