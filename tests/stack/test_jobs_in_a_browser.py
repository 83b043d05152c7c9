"""Whole jobs that pass between several people, on a phone. Any script error fails the test."""

import csv
import re
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from tests.stack.browser import in_thread, press, shows
from tests.world import email, manual


class Team:
    """People who take turns at one browser, and the workers between their turns."""

    def __init__(self, world, address, page):
        self.world, self.address, self.page = world, address, page

    def turn(self, role, path="/"):
        in_thread(self.world.work)
        cookie = in_thread(self.world.browser, role).cookies["sessionid"].value
        self.page.context.add_cookies([{"name": "sessionid", "value": cookie, "url": self.address}])
        self.page.goto(self.address + path)

    def follow(self, name):
        self.page.get_by_role("main").get_by_role("link", name=name).first.click()

    def press(self, name):
        press(self.page, name)

    def unfold(self, name):
        self.page.locator("summary", has_text=name).first.click()

    def fill(self, label, text):
        self.page.get_by_label(label).first.fill(text)

    def sees(self, text):
        shows(self.page, text)


@pytest.fixture
def team(transactional_db, world, live_server, page):
    return Team(world, live_server.url, page)


def day(days_from_now):
    return f"{timezone.now() + timedelta(days=days_from_now):%F}"


@pytest.mark.thorough
def test_a_fix_is_handed_off_fails_is_corrected_and_is_finished_by_a_delegate(world, team):
    page = team.page
    proposal = in_thread(world.propose, manual(title="Delete the copy"))

    team.turn("owner")
    team.follow("Delete the copy")
    team.unfold("Hand off")
    page.get_by_label("Who should decide instead?").select_option(email("finance"))
    team.fill("A note for them", "You know this table.")
    team.press("Hand it off")
    team.sees("Handed to Finance.")

    team.turn("finance")
    team.follow("Delete the copy")
    team.sees("Owner says: You know this table.")
    team.press("Approve")
    team.sees("Your approval is on the record")

    team.turn("owner")
    team.follow("Delete the copy")
    team.fill("A note or a link", "The table is locked.")
    team.press("It failed")
    team.sees("“Delete the copy” failed.")

    team.turn("oncall", proposal.get_absolute_url())
    team.follow("Correct it or try again")
    team.sees("failed: The table is locked.")
    team.fill("Instructions", "Wait for the load to end, then delete the copy.")
    team.press("Ask for approval")
    team.sees("Waiting for Owner.")

    team.turn("owner", "/account/")
    page.get_by_label("Delegate").select_option(email("analyst"))
    team.fill("The day you are back", day(3))
    team.press("Name this delegate")
    team.sees("Analyst gets your requests and tasks")

    team.turn("analyst")
    team.follow("Delete the copy")
    team.sees("Wait for the load to end")
    team.press("Approve")
    team.sees("Your approval is on the record")
    in_thread(world.work)  # The open page learns of the task by itself.
    team.sees("Approved, and yours to carry out")
    world.warehouse.remove_duplicate()
    team.press("Report it done")
    team.sees("is recorded as done")
    in_thread(world.work)
    team.follow("Read the receipt")
    team.sees("Fixed and proven")

    team.turn("auditor", "/audit/changes/")
    for row in ("Approved by Finance", "step, failed", "Approved by Analyst", "step, done"):
        team.sees(row)


@pytest.mark.thorough
def test_a_late_emergency_is_disputed_and_the_auditor_finds_it_in_its_period(team, tmp_path):
    page = team.page
    team.turn("owner", "/changes/emergency/")
    typed = {"title": "Reloaded by hand", "asset": "shop.orders", "done": "Reloaded one day."}
    for name, text in (typed | {"reason": "Payroll.", "happened_at": f"{day(-15)}T12:00"}).items():
        page.locator(f"[name={name}]").fill(text)
    page.locator("main form button.primary").click()
    team.sees("This has already been done")

    team.turn("lead")
    team.follow("Reloaded by hand")
    team.unfold("Object")
    team.fill("What is your objection?", "It could have waited.")
    team.press("Record my objection")
    team.sees("Your objection is on the record.")

    team.turn("auditor", "/audit/changes/")
    page.get_by_label("Exception").select_option("unasked")
    team.sees("No changes match")
    page.get_by_label("Exception").select_option("late")
    page.get_by_label("To", exact=True).fill(day(-10))
    expect(page).to_have_url(re.compile(f"until={day(-10)}"))
    team.sees("Lead objected: It could have waited.")
    with page.expect_download() as download:
        team.follow("CSV")
    download.value.save_as(tmp_path / "changes.csv")
    (row,) = csv.DictReader((tmp_path / "changes.csv").read_text("utf-8-sig").splitlines())
    assert (row["exceptions"], row["outcome"]) == ("emergency; late", "disputed")


@pytest.mark.thorough
def test_a_report_is_merged_found_again_and_explained_by_a_late_change(world, team):
    page = team.page
    in_thread(world.run_check, "id-unique")
    team.turn("finance", "/incidents/new/?asset=payouts")
    page.locator("[name=title]").fill("Überzahlung")
    page.locator("[name=description]").fill("A courier was paid twice.")
    page.locator("main form button.primary").click()
    team.sees("Spellbook is looking for a fix.")

    team.turn("oncall", "/incidents/")
    page.get_by_label("Search").fill("überzahlung courier")
    expect(page.locator("#results li")).to_have_count(1)
    team.follow("Überzahlung")
    team.unfold("Merge into another incident")
    page.locator("[name=into]").select_option(index=1)
    page.get_by_label("I understand").check()
    team.press("Merge")
    team.sees("It is now part of INC-")
    page.locator("#status").get_by_role("link", name="INC-").click()
    team.sees("A courier was paid twice.")
    incident = page.url.removeprefix(team.address)

    team.turn("owner", "/assets/?q=loader")
    team.follow("loader")
    team.unfold("Record a change")
    team.fill("What changed?", "Failed batches are now retried.")
    team.press("Record it")
    team.sees("The change is recorded.")

    team.turn("oncall", incident)
    expect(page.locator("#all-changes")).to_contain_text("Failed batches are now retried.")
    expect(page.locator("#all-changes")).to_contain_text("after the alarm")
