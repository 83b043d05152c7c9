"""On a new installation, every page says what to do next."""

import re
from html import unescape

import pytest
from django.urls import reverse

from accounts.models import Person
from tests.spellbook.polls import POLL, poll_address

LISTS = [
    *("inbox", "incidents", "alerts", "assets", "coverage", "metric_list", "spend", "changes"),
    *("access", "migrations", "receipts", "overview", "audit_changes", "connections"),
    *("settings_connections", "settings_teams", "settings_checks", "settings_playbooks"),
]
FORMS = ["new_incident", "new_change", "request_access", "record_emergency"]


@pytest.fixture
def admin(transactional_db, client):
    client.force_login(Person.objects.create(email="admin@example.com", name="Admin", role="admin"))
    return client


def test_each_empty_list_links_to_a_next_step_that_opens(admin):
    for path in [*map(reverse, LISTS), "/?view=answered", "/access/?status=ended", "/access/?q=a"]:
        card = admin.get(path).text.partition('class="card empty"')[2].partition("</div>")[0]
        links = re.findall(r'href="([^"]+)"', card)
        assert links, path
        assert {admin.get(unescape(link)).status_code for link in links} == {200}, path


def test_a_form_that_needs_an_asset_says_that_there_is_none(admin):
    for name in FORMS:
        assert "no assets to choose from" in admin.get(reverse(name)).text, name


def test_an_empty_inbox_keeps_count_of_the_open_incidents(world):
    browser = world.browser("governance")
    quiet = browser.get("/")
    assert "No incident is open" in quiet.text
    world.open()
    assert "See 1 open incident<" in browser.get(poll_address(quiet), headers=POLL).text


def test_only_an_admin_is_told_what_is_left_to_set_up(world):
    admin = world.browser("admin")
    assert "Owners are not notified" in admin.get("/").text
    assert "Some tables have no owner" not in admin.get("/").text
    world.apply(assets=[{"name": "shop.orders", "owner": None}])
    assert "Some tables have no owner" in admin.get("/").text
    assert "Finish setting up" not in world.browser("governance").get("/").text
