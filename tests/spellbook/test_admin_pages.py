import re
from html.parser import HTMLParser

import pytest
from django.urls import reverse

from accounts import sign_in, tokens
from accounts.actors import COMMAND
from accounts.models import Person, Token
from accounts.selectors import owner_group_by_handle
from accounts.settings_edits import read_entry
from accounts.settings_registry import section_named
from catalog.models import Asset, Domain
from catalog.selectors import asset_by_name
from integrations.models import Rota
from receipts.models import Entry
from spellbook.pages.admin import owners
from spellbook.pages.admin.sections import SECTIONS
from tests.world import email, together

pytestmark = pytest.mark.usefixtures("during_set_up")


class Filled(HTMLParser):
    """What a browser would send from a page's forms, untouched."""

    def __init__(self, page):
        super().__init__()
        self.values, self._within = {}, None
        self.feed(page.text)

    def handle_starttag(self, tag, attributes):
        has = dict(attributes)
        if tag in ("select", "textarea"):
            self._within = tag, has["name"]
        elif tag == "option" and "selected" in has:
            self.values[self._within[1]] = [has["value"]]
        elif tag == "input" and (has.get("type") != "checkbox" or "checked" in has):
            unset = "on" if has.get("type") == "checkbox" else ""
            self.values.setdefault(has["name"], []).append(has.get("value", unset))

    def handle_data(self, text):
        if self._within and self._within[0] == "textarea":
            self.values[self._within[1]] = [text.removeprefix("\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._within = None


def send(page, action="save", **typed):
    path = page.wsgi_request.get_full_path()
    return page.client.post(path, Filled(page).values | typed | {"action": action}, follow=True)


def form(browser, section, name="", **query):
    return browser.get(f"/settings/{section}/edit/", {"name": name, **query} if name else query)


def errors(page):
    return {field.name: " ".join(field.errors) for field in page.context["form"] if field.errors}


@pytest.fixture
def admin(world):
    return world.browser("admin")


def test_an_organisation_is_set_up_without_a_file(world, admin):
    send(form(admin, "people"), email="New@Example.com", name="<b>New</b>", slack="U0NEW")
    send(form(admin, "teams"), name="a/b & c", members=[email("new"), email("lead")])
    send(form(admin, "domains"), name="billing", autonomy="L2", escalate_to="a/b & c\r\n")
    send(form(admin, "assets"), name="invoices", owner="a/b & c", domain="billing", reads="revenue")
    send(form(admin, "ownership"), name="rest", owner="analytics")
    invoices = asset_by_name("invoices")
    assert [person.name for person in invoices.owners()] == ["Lead", "<b>New</b>"]
    assert (invoices.domain.level, invoices.domain.chain) == (2, [invoices.owner_id])
    assert invoices.incoming.get().upstream.name == "revenue"
    listed = admin.get("/settings/people/", {"q": "new@"}).text
    assert "&lt;b&gt;New" in listed
    assert "Lead" not in listed
    (link,) = re.findall(r'href="(.*edit/\?name=.*)"', admin.get("/settings/teams/?q=a/b").text)
    assert "Admin added team" in admin.get(link).text
    assert "Admin added ownership “rest”" in admin.get("/settings/history/").text


def test_saving_any_form_untouched_changes_nothing(world, admin):
    rules = [
        {"kind": "unique", "columns": ["id", "phone"], "every": "90m"},
        {"kind": "not_null", "column": "id", "severity": "low"},
        {"kind": "row_count", "min": 0, "max": 1e15},
        {"kind": "freshness", "column": "at", "max_age": "1d"},
        {"kind": "pattern", "column": "phone", "matches": ' <"\\d+ '},
        {"kind": "metric", "sql": "SELECT id,\n  count(*) FROM t GROUP BY 1", "segment_by": "id"},
        {"kind": "volume", "column": "at", "window": "1h", "min": 0.5},
        {"kind": "schema"},
        {"kind": "parity", "other": "shop.orders", "tolerance_percent": 2},
    ]
    world.apply(
        checks=[rule | {"name": rule["kind"], "asset": "shop.orders"} for rule in rules],
        ownership=[{"name": "finance", "folder": "models/finance", "domain": "shop"}],
    )
    entries = Entry.objects.count()
    for section in SECTIONS[:-1]:
        rows = admin.get(f"/settings/{section.slug}/").context["page"].rows
        for name in [section.row(row).name for row in rows][: 20 if section.kinds else 2]:
            assert "already how it is saved" in send(form(admin, section.slug, name)).text, name
    assert Entry.objects.count() == entries


def test_every_kind_of_check_and_connection_has_a_form_with_all_of_its_fields(admin):
    for section in ("checks", "connections"):
        kinds = section_named(section).kinds
        assert [kind for kind, _ in form(admin, section).context["kinds"]] == list(kinds)
        for kind, spec in kinds.items():
            shown = form(admin, section, kind=kind).context["form"].fields
            hidden = {"kind", "segment_by"} if kind == "daily" else {"kind"}
            assert set(shown) == set(spec.model_fields) - hidden
    send(form(admin, "checks", "has-rows", kind="not_null"), column="id")
    assert read_entry("checks", "has-rows")["asset"] == "shop.orders"
    assert read_entry("checks", "has-rows")["kind"] == "not_null"
    assert "min" not in read_entry("checks", "has-rows")


def test_errors_stand_beside_their_fields_and_the_input_is_kept(admin):
    entries = Entry.objects.count()
    page = send(
        form(admin, "checks", kind="row_count", asset="shop.order"), name="n", min="x", every="5"
    )
    assert (page.status_code, set(errors(page))) == (422, {"min", "every"})
    assert Filled(page).values["every"] == ["5"]
    page = send(page, min="1", every="5m")
    assert "Did you mean “shop.orders”" in errors(page)["asset"]
    assert "This check has a min above its max" in send(page, max="0").text
    assert "already exists" in errors(send(page, name=" has-rows ", asset="shop.orders"))["name"]
    assert "Null characters" in errors(send(page, name="a\x00b"))["name"]
    page = send(form(admin, "domains", "shop"), autonomy="L3", escalate_to="nobody")
    assert set(errors(page)) == {"escalate_to"}
    assert form(admin, "domains", "shoop").status_code == 404
    assert Entry.objects.count() == entries


def test_an_edit_never_overwrites_another_unseen_and_history_has_both(world, admin):
    mine = form(admin, "domains", "shop")
    world.apply(domains=[{"name": "shop", "autonomy": "L0"}])
    mine = send(mine, answer_within="soon")
    assert (mine.status_code, Domain.objects.get().level) == (409, 0)
    assert "Saved now: L0" in mine.text
    saved = send(mine, autonomy="L0", answer_within="5m")
    assert [change.differences for change in saved.context["changes"][:2]] == [
        [("answer_within", "30m", "5m")],
        [("autonomy", "L2", "L0")],
    ]
    assert len(saved.context["changes"]) == 3
    pages = [form(world.browser("admin"), "domains", "shop") for _ in "ab"]
    replies = together(*(lambda p=p, n=n: send(p, channel=f"c{n}") for n, p in enumerate(pages)))
    assert sorted(reply.status_code for reply in replies) == [200, 409]


def test_a_team_keeps_its_schedule_unless_that_is_cleared(world, admin):
    key = {"routing_key": "${KEY}", "api_key": "${KEY}"}
    world.apply(connections=[{"name": "pd", "kind": "pagerduty", **key}])
    page = send(form(admin, "teams", "analytics"), pagerduty_schedule="P1")
    assert "cannot list them too" in send(page, members=[email("lead")]).text
    provider = {
        "issuer": "https://id.example.com",
        "client_id": "a",
        "client_secret": "${SPELLBOOK_SSO_A}",
    }
    refused = send(admin.get("/settings/sso/"), **provider, groups="data -> analytics")
    assert "both a group and a schedule" in errors(refused)["groups"]
    assert Rota.objects.get().schedule == "P1"
    send(page, pagerduty_schedule="", members=[email("lead")])
    assert not Rota.objects.exists()
    assert owner_group_by_handle("analytics").people() == [world.person("lead")]


def test_the_last_admin_cannot_be_removed(world, admin):
    own = form(admin, "people", email("admin"))
    assert "last admin" in errors(send(own, role="member"))["role"]
    assert "last admin" in errors(send(own, active=[]))["active"]
    send(form(admin, "people", email("lead")), role="admin")
    assert send(own, role="member").redirect_chain == [("/", 302)]
    assert list(Person.objects.admins()) == [world.person("lead")]
    assert admin.get("/settings/").status_code == 403


def test_a_token_is_shown_once_and_reloading_makes_no_second(admin):
    page = form(admin, "agents", "bot")
    secret = send(page, "issue", scope=["read", "propose"]).context["secret"]
    assert tokens.actor_for_token(secret, "api").scopes == {"read", "propose"}
    assert send(page, "issue").status_code == 409
    page = form(admin, "agents", "bot")
    assert secret not in f"{page.text} {dict(admin.session)} {admin.cookies}"
    assert send(page, "issue", scope=["approve"]).status_code == 422
    assert f"revoked the token {Token.objects.get().public_id}" in send(page, "revoke").text
    assert tokens.actor_for_token(secret, "api") is None


def test_reactivating_a_person_revives_no_sign_in_link_or_token(world, admin, client):
    browser, token = world.browser("owner"), world.token("owners-bot")
    page = form(admin, "people", email("owner"))
    link = reverse("login_link", args=[sign_in.issue_login_link(COMMAND, world.person("owner"))])
    assert client.get(link).status_code == 200
    page = send(page, active=[])
    assert "who is deactivated" in send(form(admin, "agents", "owners-bot"), "issue").text
    send(page, active="on")
    assert world.person("owner").is_active
    assert (browser.get("/").status_code, client.post(link).status_code) == (302, 404)
    assert tokens.actor_for_token(token, "api") is None


def test_many_unowned_assets_get_an_owner_at_once(world, admin, monkeypatch):
    monkeypatch.setattr(owners, "MAX_CONCURRENT", 4)
    Asset.objects.bulk_create(Asset(name=f"raw.t{n:04}", is_declared=False) for n in range(2000))
    page = admin.get("/settings/assets/", {"unowned": 1, "q": "raw"})
    assert (len(page.context["rows"]), page.context["matching"]) == (50, 2000)
    ticked = [state for _, state in page.context["rows"][:2]]
    assert "Did you mean “analytics”" in send(page, "assign", asset=ticked, owner="analytic").text
    assert "Tick at least one" in send(page, "assign", owner="analytics").text
    after = send(page, "assign", asset=ticked, owner="analytics")
    for action in ("assign", "assign_all"):
        assert send(page, action, asset=ticked, owner=email("lead")).status_code == 409
    assert send(after, "assign_all", owner=email("lead")).context["matching"] == 1994
    assert asset_by_name("raw.t0001").owner.name == "analytics"
    (change,) = form(admin, "assets", "raw.t0005").context["changes"]
    assert change.differences == [("owner", "", email("lead"))]
    send(form(admin, "assets", "raw.t0100"), description="Raw.")
    assert asset_by_name("raw.t0100").stated == ["description"]
