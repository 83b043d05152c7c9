"""Passkeys with Chromium's virtual authenticator, from 127.0.0.1 as a local installation is."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from receipts.models import Receipt
from receipts.proof import keys
from receipts.signing_keys import public_keys
from tests.stack.browser import in_thread
from tests.stack.tour import ROOT


@pytest.fixture
def asked(transactional_db, world, live_server, settings):
    """Request it before `page`: the ORM refuses to run beside Playwright's loop."""
    settings.SPELLBOOK_URL = live_server.url.replace("localhost", "127.0.0.1")
    world.apply(domains=[{"name": "shop", "signed_decisions": True}])
    cookie = world.browser("owner").cookies["sessionid"].value
    session = {"name": "sessionid", "value": cookie, "url": settings.SPELLBOOK_URL}
    return session, world.propose(), world.propose()


class Device:
    def __init__(self, chromium, transport):
        options = {"protocol": "ctap2", "transport": transport, "isUserVerified": True}
        options |= {"hasResidentKey": True, "hasUserVerification": True}
        self._chromium = chromium
        self._id = chromium.send("WebAuthn.addVirtualAuthenticator", {"options": options})

    def is_at_hand(self, enabled):
        self._chromium.send(
            "WebAuthn.setAutomaticPresenceSimulation", self._id | {"enabled": enabled}
        )

    def knows_its_user(self, verified):
        self._chromium.send("WebAuthn.setUserVerified", self._id | {"isUserVerified": verified})


def test_from_the_first_passkey_to_a_receipt_that_an_auditor_verifies(asked, world, page, tmp_path):
    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    session, proposal, other = asked
    page.context.add_cookies([session])
    page.goto(session["url"] + proposal.get_absolute_url())
    page.get_by_role("link", name="Add a passkey to approve").click()
    page.get_by_role("link", name="Continue at localhost").click()
    expect(page.get_by_label("Name")).to_be_visible()
    chromium = page.context.new_cdp_session(page)
    chromium.send("WebAuthn.enable")
    phone = Device(chromium, "internal")
    page.get_by_label("Name").fill("Phone")
    press("Add a passkey")
    expect(page.get_by_text("The passkey is added")).to_be_visible()
    pin, passkeys_page = page.locator("pre.once").inner_text(), page.url

    # The manual's way to prove the pin, on a page that runs none of the server's scripts.
    (snippet,) = re.findall(
        "```js\n(.*?)```", (ROOT / "docs/guides/audit.md").read_text(), re.DOTALL
    )
    page.goto(passkeys_page.partition("/account/")[0] + "/healthz")
    page.once("dialog", lambda dialog: dialog.accept(pin))
    proved_pin = page.evaluate(f"async () => {snippet}")
    assert len(proved_pin.split()) == 4
    page.goto(passkeys_page)

    press("Add a passkey")
    expect(page.get_by_role("alert").filter(has_text="already holds")).to_be_visible()
    phone.is_at_hand(False)
    spare = Device(chromium, "usb")
    page.get_by_label("Name").fill("Spare")
    press("Add a passkey")
    expect(page.get_by_text("Confirm “Spare”")).to_be_visible()
    spare.is_at_hand(False)
    phone.is_at_hand(True)
    press("Confirm it")
    expect(page.get_by_role("button", name="Remove Spare")).to_be_visible()

    # Unable to unlock the phone, they can still say no.
    localhost = page.url.partition("/account/")[0]
    page.goto(localhost + other.get_absolute_url())
    phone.knows_its_user(False)
    page.get_by_text("Deny", exact=True).click()
    page.get_by_label("Why are you denying it?").fill("It is the same as the other.")
    press("Deny and send it back")
    press("Send it unsigned")
    expect(page.get_by_text("Denied. The proposal is back")).to_be_visible()

    phone.is_at_hand(False)
    spare.is_at_hand(True)
    page.context.clear_cookies()
    page.goto(session["url"] + proposal.get_absolute_url())
    page.get_by_role("link", name="Use a passkey, at localhost").click()
    press("Use a passkey")
    press("Approve")
    expect(page.get_by_text("Your approval is on the record")).to_be_visible()

    def carry_out():
        world.work()
        world.warehouse.remove_duplicate()
        world.report(proposal)
        world.work()
        return Receipt.objects.get(subject=proposal.case.log_subject)

    sealed = in_thread(carry_out)
    page.goto(localhost + sealed.get_absolute_url())
    expect(page.get_by_text(f"Signed at {localhost} with the passkey")).to_be_visible()
    (tmp_path / "receipt.json").write_bytes(sealed.file)
    (tmp_path / "key.pem").write_text(keys.public_pem(public_keys()))
    (tmp_path / "people.txt").write_text(proved_pin)
    words = ["verify", "receipt.json", "--key", "key.pem", "--people", "people.txt"]
    said = subprocess.check_output([sys.executable, ROOT / "manage.py", *words], cwd=tmp_path)
    assert b"vouched for by" in said
    assert b"Your pin covers it" in said


def test_a_passkey_button_works_before_the_other_scripts_arrive(asked, live_server, page):
    session, *_ = asked
    page.context.add_cookies([session | {"url": live_server.url}])
    chromium = page.context.new_cdp_session(page)
    chromium.send("WebAuthn.enable")
    Device(chromium, "internal")
    page.route("**/htmx*", lambda route: None)  # As on a slow connection: it is never answered.
    page.goto(f"{live_server.url}/account/passkeys/", wait_until="commit")
    page.get_by_label("Name").fill("Phone")
    page.get_by_role("button", name="Add a passkey").click()
    expect(page.get_by_text("The passkey is added")).to_be_visible()
