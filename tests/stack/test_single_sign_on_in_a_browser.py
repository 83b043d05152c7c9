"""Chromium, a live server, and an OpenID provider that is not our own."""

import json
from urllib.parse import urlsplit

import pytest
from oidc_provider_mock import User, run_server_in_thread
from playwright.sync_api import expect

from accounts import sign_in
from accounts.actors import COMMAND
from demo.fakes.server import post
from receipts.proof import events
from tests.world import email, manual


@pytest.fixture
def asked(world, live_server, settings, monkeypatch):
    """The addresses of a request and of a login link. Afterwards, the decision is checked."""
    settings.SPELLBOOK_URL = live_server.url
    claims = {"email": email("analyst"), "email_verified": True, "groups": ["data"]}
    with run_server_in_thread(
        require_client_registration=True,
        require_nonce=True,
        user_claims=[User(sub="00u1", claims=claims)],
    ) as server:
        issuer = f"http://localhost:{server.server_port}"
        wanted = {
            "redirect_uris": [f"{live_server.url}/sign-in/sso/callback/"],
            "token_endpoint_auth_method": "client_secret_post",
        }
        headers = {"Content-Type": "application/json"}
        client = json.loads(
            post(f"{issuer}/oauth2/clients", json.dumps(wanted).encode(), headers)[1]
        )
        monkeypatch.setenv("SSO_SECRET", client["client_secret"])
        world.apply(
            single_sign_on={
                "issuer": issuer,
                "client_id": client["client_id"],
                "client_secret": "${SSO_SECRET}",
                "name": "Example ID",
                "groups": [{"group": "data", "team": "analytics"}],
                "required_for_decisions": True,
            }
        )
        proposal = world.propose(manual(asset="revenue"))
        (request,) = world.requests(proposal, "analyst")
        link = sign_in.issue_login_link(COMMAND, world.person("analyst"))
        yield f"{live_server.url}/requests/{request.pk}/", f"{live_server.url}/sign-in/link/{link}/"
    (decision,) = world.events(proposal.case, events.Decided)
    assert decision.entry.actor.signed_in_with == "single sign-on"


@pytest.mark.thorough
def test_a_link_cannot_approve_and_single_sign_on_can(asked, page):
    request, link = asked
    # The provider's page names a stylesheet on the internet.
    page.route(lambda url: urlsplit(url).hostname != "localhost", lambda route: route.abort())
    page.goto(link)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()
    page.goto(request)
    expect(page.get_by_text("requires single sign-on")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    page.context.clear_cookies()
    page.goto(request)
    page.get_by_role("link", name="Sign in with Example ID").click()
    page.get_by_role("button", name="00u1").click()
    expect(page).to_have_url(request)
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Your approval is on the record")).to_be_visible()
