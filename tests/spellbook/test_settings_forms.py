import html
import re

import pytest

from accounts.settings_edits import read_entry
from accounts.settings_fields import annotations_of
from accounts.settings_registry import section_named
from catalog.models import Domain, Job
from catalog.selectors import asset_by_name
from checks.kinds.daily import Daily
from checks.models import Check, CheckRun
from checks.queue import run_now
from checks.selectors import asset_states, check_by_name
from connectors.transport.addresses import ServiceAddress
from core.errors import Invalid
from core.schemas import InvalidFields
from incidents.models import Incident
from integrations.connection_limits import FILE_ONLY
from spellbook.reference.markdown import field_table
from tests.spellbook.test_admin_pages import Filled, errors, form, send
from tests.world import email, manual

pytestmark = pytest.mark.usefixtures("during_set_up")


@pytest.fixture
def admin(world):
    return world.browser("admin")


def follow(page, text):
    (address,) = re.findall(rf'href="([^"]*)">(?:<div class="grow"><p><b>)?{text}<', page.text)
    address = html.unescape(address)
    return page.client.get(page.wsgi_request.path + address if address[0] == "?" else address)


def test_the_warehouse_judges_a_pattern_and_a_column_before_they_are_saved(admin, warehouse):
    warehouse.run("ALTER TABLE shop.orders ADD phone text")
    page = form(admin, "checks", kind="pattern", asset="shop.orders")
    page = send(page, name="p", column="phone", matches="([")
    assert "not a valid regular expression" in errors(page)["matches"]
    assert "Did you mean “phone”" in errors(send(page, column="phome", matches="a"))["column"]
    unique = form(admin, "checks", kind="unique", asset="shop.orders")
    assert set(errors(send(unique, name="u", columns="id\r\nphome"))) == {"columns"}
    parity = form(admin, "checks", kind="parity", asset="shop.orders")
    sums = {"compare": "sum", "other": "shop.orders", "column": "id", "other_column": "idd"}
    assert set(errors(send(parity, name="s", **sums))) == {"other_column"}
    assert Check.objects.count() == 2
    send(page, matches=r"\m[[:digit:](]")  # Right for PostgreSQL, though Python would refuse it.
    assert read_entry("checks", "p")["matches"] == r"\m[[:digit:](]"


def test_a_check_that_could_not_be_tried_says_so(admin, monkeypatch):
    monkeypatch.delenv("WAREHOUSE_URL")
    page = send(form(admin, "checks", kind="not_null", asset="shop.orders"), name="n", column="x")
    assert "could not be tried" in page.text


def test_a_removed_check_is_gone_and_its_name_can_be_used_again(world, admin):
    run_now(world.actor("oncall"), [check_by_name("id-unique")])
    page = form(admin, "checks", "id-unique")
    assert 'value="remove"' in page.text
    assert "“id-unique” is removed" in send(page, "remove").text
    world.work()  # The run that was waiting fails, and raises nothing.
    assert (CheckRun.objects.get().status, Incident.objects.count()) == ("failed", 0)
    assert [s.definition.name for s in asset_states(asset_by_name("shop.orders"))] == ["has-rows"]
    assert form(admin, "checks", "id-unique").status_code == 404
    assert "Admin removed check “id-unique”" in admin.get("/settings/history/").text
    again = {"name": "id-unique", "asset": "shop.orders", "kind": "unique", "column": "id"}
    (change,) = world.apply(checks=[again]).changes
    assert change.before is None
    world.run_check("id-unique")
    assert Incident.objects.count() == 1


def test_a_check_in_use_or_edited_meanwhile_is_not_removed(world, admin):
    world.run_check("id-unique")
    refused = send(form(admin, "checks", "id-unique"), "remove")
    assert f"used by {Incident.objects.get()}" in refused.text
    page = form(admin, "checks", "has-rows")
    book = {"name": "b", "assets": ["*"], "symptom": "nulls", "include": "holds"}
    world.apply(playbooks=[book | {"checks": ["has-rows"]}])
    assert "used by the playbook “b”" in send(page, "remove").text
    world.apply(
        checks=[{"name": "has-rows", "asset": "shop.orders", "kind": "row_count", "min": 2}]
    )
    assert send(page, "remove").status_code == 409
    assert not Check.objects.filter(is_retired=True).exists()


def test_add_a_check_keeps_the_asset(admin):
    kinds = follow(admin.get(asset_by_name("revenue").get_absolute_url()), "Add a check")
    assert Filled(follow(kinds, "unique")).values["asset"] == ["revenue"]


def test_the_default_domain_opens_with_its_values_before_it_is_saved(admin):
    page = follow(admin.get(Domain.default().get_absolute_url()), "Change its level")
    assert (page.context["form"].name, Filled(page).values["autonomy"]) == ("default", ["L1"])
    send(page, autonomy="L0")
    assert Domain.default().level == 0


def test_a_new_name_must_differ_by_more_than_case(world, admin):
    assert "“shop” already exists" in errors(send(form(admin, "domains"), name="Shop"))["name"]
    with pytest.raises(Invalid, match="“bot” already exists"):
        world.apply(agents=[{"name": "Bot"}])
    twins = [{"name": "ops"}, {"name": "Ops"}]  # As a file of 0.1.0 could list them.
    assert len(world.apply(domains=twins).changes) == 2
    assert world.apply(domains=twins).changes == []
    assert "Saved." in send(form(admin, "domains", "Ops"), channel="#ops").text


def test_deactivating_an_owner_says_which_assets_need_another(world, admin):
    page = send(form(admin, "people", email("owner")), active=[])
    assert f"“{email('owner')}” owns 2 assets but cannot approve" in page.text
    rows = admin.get("/settings/assets/", {"unowned": 1}).context["rows"]
    assert [(row.name, row.warning) for row, _ in rows] == [
        ("loader", "Owner cannot answer"),
        ("shop.orders", "Owner cannot answer"),
    ]
    for address in ("/assets/", asset_by_name("loader").get_absolute_url()):
        assert "cannot answer" in admin.get(address).text
    assert "Saved." in send(form(admin, "assets", "loader"), description="Still editable.").text


@pytest.mark.parametrize(
    ("handle", "why"),
    [(email("finance"), "deactivated"), (email("auditor"), "an auditor"), ("empty", "no member")],
)
def test_only_someone_who_can_approve_is_named_to(world, admin, handle, why):
    world.apply(people=[{"email": email("finance"), "active": False}], teams=[{"name": "empty"}])
    for section, name, field in [
        ("assets", "revenue", "owner"),
        ("assets", "revenue", "also_approves"),
        ("domains", "shop", "escalate_to"),
    ]:
        assert why in errors(send(form(admin, section, name), **{field: handle}))[field]
    assert why in errors(send(form(admin, "ownership"), name="r", owner=handle))["owner"]
    assert send(admin.get("/settings/assets/"), "assign_all", owner=handle).status_code == 422
    assert asset_by_name("revenue").owner.handle == "analytics"
    with pytest.raises(InvalidFields, match=why):
        world.apply(assets=[{"name": "revenue", "owner": handle}])


def test_a_connection_takes_only_the_variables_set_aside_for_it(world, admin):
    page, own = form(admin, "connections", kind="postgres"), "${SPELLBOOK_POSTGRES__MY_LAKE__URL}"
    for url in [
        "${DATABASE_URL}",
        "${file:/srv/secret}",
        "postgresql://db.example.com/lake",
        f"postgresql://a:{own}@db.example.com/lake",
        "${SPELLBOOK_POSTGRES__MY_LAKE__WRITE_URL}",
    ]:
        assert own in errors(send(page, name="my lake", url=url))["url"]
    assert "<h1>New connection</h1>" in page.text
    assert read_entry("connections", "my lake") is None
    send(page, name="my lake", url=own)
    assert read_entry("connections", "my lake")["url"] == own
    assert "already the variable of" in errors(send(page, name="my-lake", url=own))["url"]
    send(form(admin, "connections", "warehouse"), timeout="5s")
    assert read_entry("connections", "warehouse") == {
        "kind": "postgres",
        "monitors": "off",
        "url": "${WAREHOUSE_URL}",
        "timeout": "5s",
    }


def test_a_secret_cannot_be_sent_elsewhere_nor_a_program_named(world, admin):
    github = {"repository": "a/b", "token": "${T}", "api_url": "https://git.example.com"}
    mail = {"host": "mail.example.com", "sender": email("bot"), "username": "u", "password": "${P}"}
    world.apply(
        connections=[
            {"name": "git", "kind": "github", **github},
            {"name": "mail", "kind": "email", **mail},
            {"name": "dbt", "kind": "dbt_core", "project": "/srv/dbt", "env": {"A": "${A}"}},
            {"name": "bq", "kind": "bigquery", "project": "p"},
        ]
    )
    for name, typed, refused in [
        ("git", {"api_url": "https://other.example.com"}, {"api_url", "token"}),
        ("git", {"api_url": ""}, {"token"}),
        ("git", {"api_url": "${SPELLBOOK_GITHUB__GIT__API_URL}"}, {"token"}),
        (
            "git",
            {"app_id": "${DATABASE_URL}", "token": "", "private_key": "${T}"},
            {"app_id", "private_key"},
        ),
        ("mail", {"host": "other.example.com"}, {"host"}),
        ("mail", {"username": "${DATABASE_URL}"}, {"username"}),
        ("dbt", {"executable": "/srv/other", "project": "/srv"}, {"executable", "project"}),
        ("dbt", {"env": "PYTHONPATH: /srv"}, {"env"}),
        ("bq", {"project": "other"}, {"credentials"}),
    ]:
        assert set(errors(send(form(admin, "connections", name), **typed))) == refused, typed
    for name in ("git", "mail", "dbt", "bq"):
        assert "already how it is saved" in send(form(admin, "connections", name)).text
    assert "Saved." in send(form(admin, "connections", "dbt"), time_limit="2h").text


def test_every_address_of_every_kind_is_known_as_one():
    check = ServiceAddress.__metadata__[-1]
    for kind, spec in section_named("connections").kinds.items():
        assert set(FILE_ONLY.get(kind, ())) <= set(spec.model_fields)
        for name, info in spec.model_fields.items():
            assert name.endswith("url") or check not in list(annotations_of(info)), (kind, name)


def test_the_providers_secret_never_goes_to_another_issuer(admin):
    def save(issuer, variable):
        typed = {"issuer": f"https://{issuer}.example.com", "client_id": "a"}
        page = admin.get("/settings/sso/")
        return errors(send(page, **typed, client_secret=f"${{SPELLBOOK_SSO_{variable}}}"))

    assert save("first", "A") == {}
    assert "another issuer" in save("second", "A")["client_secret"]
    assert save("second", "B") == {}
    assert "another issuer" in save("second", "A")["client_secret"]
    assert save("first", "A") == {}


def test_a_job_and_a_playbook_are_written_in_forms(world, admin):
    world.apply(connections=[{"name": "dbt", "kind": "dbt_core", "project": "/srv/dbt"}])
    job = {"name": "rebuild", "connection": "dbt", "writes": "revenue", "rerunnable": "on"}
    page = send(form(admin, "jobs"), **job, runs="build --project-dir /srv")
    assert "cannot have --project-dir" in errors(page)["runs"]
    assert "line 1" in errors(send(page, runs="build", parameters="day: [a"))["parameters"]
    assert "day.type" in errors(send(page, runs="build", parameters="day: {type: x}"))["parameters"]
    send(page, runs="build", parameters="day:\r\n  type: integer\r\n  default: 3")
    assert Job.objects.get().parameters["day"]["default"] == 3

    steps = "- {key: a, kind: job, title: Rebuild, job: rebuilt}"
    page = send(
        form(admin, "playbooks"), name="b", assets="revenue", symptom=["stale"], steps=steps
    )
    assert "Did you mean “rebuild”" in errors(page)["steps"]
    send(page, steps=f"- {manual()}")
    assert read_entry("playbooks", "b")["steps"][0]["instructions"] == "Carry out fix."
    for section, name in [("jobs", "rebuild"), ("playbooks", "b")]:
        assert "already how it is saved" in send(form(admin, section, name)).text
        send(form(admin, section, name), retired="on")
        assert "Retired" in admin.get(f"/settings/{section}/").text


def test_a_daily_check_is_not_offered_the_segments_that_it_refuses(admin):
    assert "segment_by" in admin.get("/settings/checks/edit/?kind=metric").text
    assert "segment_by" not in admin.get("/settings/checks/edit/?kind=daily").text
    assert "segment_by" not in field_table(Daily)
