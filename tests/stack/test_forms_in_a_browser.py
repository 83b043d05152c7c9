"""The forms whose behaviour needs a browser. The `page` fixture fails on any script error."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def session(transactional_db, world, live_server):
    """Request it before `page`: the ORM refuses to run beside Playwright's loop."""
    cookie = world.browser("admin").cookies["sessionid"].value
    return {"name": "sessionid", "value": cookie, "url": live_server.url}


@pytest.mark.thorough
def test_choosing_a_kind_swaps_its_fields_in_and_keeps_what_was_typed(session, page):
    page.context.add_cookies([session])
    page.goto(f"{session['url']}/changes/new/")
    page.get_by_label("In a few words").fill("Tidy up")
    page.get_by_label("Why is it wanted?").fill("It is due.")
    page.get_by_label("Title").fill("Delete the copy")
    page.get_by_label("Asset that it touches").fill("shop.orders")
    page.get_by_label("Instructions").fill("Delete one row.")
    page.get_by_role("radio", name="Grant").check()
    expect(page.get_by_label("To which table?")).to_have_value("shop.orders")
    expect(page.get_by_label("Instructions")).to_have_count(0)
    page.get_by_role("radio", name="Manual").check()
    expect(page.get_by_label("Instructions")).to_have_value("Delete one row.")
    page.get_by_label("How to undo it").fill("Insert it again.")
    page.get_by_role("button", name="Ask for approval").click()
    expect(page.get_by_text("Waiting for").first).to_be_visible()


def test_a_field_named_like_a_dom_method_breaks_no_script(session, page):
    page.context.add_cookies([session])
    page.goto(f"{session['url']}/settings/checks/edit/?kind=pattern")
    expect(page.locator("[name=matches]")).to_be_visible()
    page.evaluate("htmx.process(document.body)")
