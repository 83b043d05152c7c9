"""The whole loop in Chromium, on real PostgreSQL, Redis and Celery workers."""

import re

import pytest
from playwright.sync_api import expect

from demo.clients import wait_for
from tests.stack.browser import press, shows


def verify_downloaded_receipt(page, installation):
    page.get_by_role("link", name="Read the receipt").click()
    shows(page, "Fixed and proven")
    for link, name in (("Signed file", "receipt.json"), ("the public key", "key.pem")):
        with page.expect_download() as download:
            page.get_by_role("link", name=link).first.click()
        download.value.save_as(installation.folder / name)
    installation.stop()
    installation.home = installation.folder / "an auditor's machine"
    assert "Outcome    verified" in installation.output_of(
        "verify", "receipt.json", "--key", "key.pem"
    )
    assert not installation.home.exists()


@pytest.mark.thorough
def test_freight_from_alarm_to_a_receipt_that_verifies_offline(installation, page):
    def become(role):
        page.goto(f"{installation.address}/demo/")
        press(page, role)

    def carry_out(title, button=None):
        expect(page.locator("#tasks h2")).to_have_text(title)
        if button:
            press(page, button)
        press(page, "Report it done")

    installation.start("demo", "freight")
    become("Auditor")
    page.goto(f"{installation.address}/incidents/1/")
    found = page.locator("#diagnosis p", has_text="Likely")
    expect(found).to_contain_text("tms_cdc: Sentinel now masks phone numbers")
    for measured in ("9,859 duplicates", "Measured 61;", "has the shape of a mask"):
        shows(page, measured)
    expect(page.locator(".radius-tree a")).to_have_count(7)

    for role in ("Looker admin", "Streams owner", "Governance lead", "Model owner"):
        become(role)
        page.get_by_role("button", name="Approve").dblclick()
        shows(page, re.compile("approval is on the record|already approved"))
    become("Looker admin")
    carry_out("Hold exceptions-delivery", "Pause the delivery")
    become("Streams owner")
    carry_out("Exempt carrier_pro_id from masking", "Exempt the field")
    carry_out("Load the right rows into tms.shipments", "Reload the rows")
    page.goto(f"{installation.address}/proposals/1/")
    press(page, "Model owner")

    # Saying that it is done does not make it so.
    carry_out("Add a test for masked references, and rebuild")
    shows(page, "Verification failed, so the incident stays open")
    expect(page.locator("#status")).to_contain_text("Measured 61;")
    shows(page, "1,240 of 3,180 invoices")
    press(page, "Merge and rebuild")
    press(page, "Run the checks again")
    shows(page, "Measured 97.2;")

    become("Looker admin")
    press(page, "Resume the delivery")
    press(page, "Report it released")
    shows(page, "recorded as released")
    verify_downloaded_receipt(page, installation)


@pytest.mark.thorough
def test_freight_through_slack_clicks_and_a_pagerduty_page(installation, page):
    direct, pagerduty = page.locator("#direct"), page.locator("#pagerduty")

    def become(role):
        page.locator("#demo-bar").get_by_role("button", name=role).click()
        expect(direct).to_contain_text(f"to {role}")

    def carry_out(title, button):
        expect(direct).to_contain_text(f"Carry out: {title}")
        press(page, button)
        press(page, "Report it done")
        expect(direct).to_contain_text(re.compile(f"“{title}.*” is done"))

    installation.start("demo", "freight")
    page.goto(f"{installation.address}/demo/messages/")
    press(page, "Data lead")
    expect(pagerduty).to_contain_text("carrier_pro_id is all x’s in 9,860 rows")
    press(page, "Acknowledge")
    expect(page.locator("#channel")).to_contain_text("acknowledged in PagerDuty by Data lead")

    become("Governance lead")
    press(page, "Deny")
    page.get_by_role("dialog").get_by_role("button", name="Deny").click()
    shows(page, "cannot be empty")
    press(page, "Cancel")
    for role in ("Governance lead", "Model owner", "Streams owner", "Looker admin"):
        become(role)
        press(page, "Approve")
        expect(direct).to_contain_text("You approved")
    carry_out("Hold exceptions-delivery", "Pause the delivery")
    become("Streams owner")
    carry_out("Exempt carrier_pro_id", "Exempt the field")
    carry_out("Load the right rows", "Reload the rows")
    become("Model owner")
    carry_out("Add a test", "Merge and rebuild")

    expect(pagerduty.locator(".pill")).to_have_text(["Resolved"])
    expect(pagerduty).to_contain_text("The fix is verified. Receipt: http")
    become("Looker admin")
    press(page, "Report it released")
    shows(page, "The hold on exceptions-delivery is released")
    page.get_by_role("link", name="Read the signed receipt").click()
    expect(page.get_by_text("Decided in Slack")).to_have_count(5)
    page.get_by_role("link", name="INC-1").click()
    verify_downloaded_receipt(page, installation)


SETTINGS = """
people:
  - {email: owner@example.com, name: Orders owner}
  - {email: oncall@example.com, name: On-call engineer}
connections:
  - {name: warehouse, kind: postgres, url: "${WAREHOUSE_URL}"}
assets:
  - {name: shop.orders, owner: owner@example.com, connection: warehouse}
checks:
  - {name: id-unique, asset: shop.orders, kind: unique, column: id, every: 2s}
"""


@pytest.mark.thorough
def test_the_same_loop_on_a_users_own_table_set_up_only_with_apply(warehouse, installation, page):
    def sign_in(role):
        page.goto(installation.output_of("login-link", f"{role}@example.com"))
        # The browser applies `autofocus` when it first paints, which may be after the load.
        expect(page.get_by_role("button", name="Sign in")).to_be_focused()
        page.keyboard.press("Enter")
        shows(page, "Needs you")

    (installation.folder / "settings.yaml").write_text(SETTINGS)
    installation.output_of("apply", "settings.yaml")
    installation.start("up")

    sign_in("oncall")
    page.get_by_role("link", name="Incidents", exact=True).click()
    wait_for(
        lambda: page.reload() and page.get_by_text("id-unique is failing").count(), "the alarm"
    )
    page.get_by_label("Search").fill("nothing like it")
    shows(page, "No incident matches")
    page.get_by_label("Search").fill("orders")
    page.get_by_text("id-unique is failing").click()
    page.get_by_role("link", name="Propose a fix").click()
    page.get_by_label("What went wrong?").fill("A retry loaded order 2 twice.")
    page.get_by_label("Title").fill("Delete the copy")
    page.get_by_label("Instructions").fill("Delete one row of order 2.")
    press(page, "Add a step")
    page.get_by_role("group", name="Step 2").get_by_role("button", name="Remove").click()
    press(page, "Ask for approval")
    shows(page, "This step needs an undo")
    page.get_by_label("How to undo it").fill("Insert it again.")
    press(page, "Ask for approval")
    shows(page, "Waiting for Orders owner")

    sign_in("owner")
    page.get_by_text("Delete the copy").click()
    page.get_by_label("Add a comment").fill("Half a thought")
    with page.expect_response(lambda reply: "seen=" in reply.url and reply.status == 200):
        pass  # The scheduled check keeps changing the page.
    expect(page.get_by_label("Add a comment")).to_have_value("Half a thought")
    page.get_by_role("button", name="Approve").press("Enter")
    page.get_by_label("A note or a link").fill("Deleted by hand.")
    warehouse.remove_duplicate()
    press(page, "Report it done")
    shows(page, "The fix is verified")
    verify_downloaded_receipt(page, installation)
