"""A person's own passkeys, and signing in with one."""

import secrets
from typing import Any

from allauth.account.utils import get_next_redirect_url
from allauth.core import ratelimit
from django.contrib.auth.decorators import login_not_required
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from accounts import sign_in
from accounts.actors import Actor
from accounts.passkeys import enrolment, relying_party, signing
from accounts.tokens import hashed
from core.errors import Forbidden, Invalid, NotFound
from receipts.proof import pins
from receipts.proof.signed_records import Statement
from spellbook.pages import passkey_forms
from spellbook.pages.common import NO_SUCH_ACTION, PageRequest, act_or_show, posted

HANDOVER_SECONDS = 30


@require_http_methods(["GET", "POST"])
def passkeys(request: PageRequest) -> HttpResponse:
    person, fingerprint = request.user, posted(request, "fingerprint")
    if passkey_forms.asks_for_challenge(request):
        return passkey_forms.challenge(
            request, posted(request, "action"), lambda asked: _options(request, asked)
        )

    def add(actor: Actor) -> str:
        key = enrolment.add(actor, posted(request, "name"), passkey_forms.answer(request, "add"))
        if key.added_at:
            return "The passkey is added. It signs your approvals from now on."
        return "The passkey is made. One step is left."

    def vouch(actor: Actor) -> str:
        enrolment.vouch(actor, fingerprint, passkey_forms.answer(request, "vouch"))
        return "The passkey is added."

    def discard(actor: Actor) -> str:
        enrolment.discard_unconfirmed(actor)
        return "The passkey was not added."

    def remove(actor: Actor) -> str:
        enrolment.remove(actor, fingerprint, passkey_forms.answer(request, "remove"))
        return "The passkey is removed. Delete it from its device too."

    def show(error: str) -> HttpResponse:
        keys, origin = list(person.passkeys.in_use()), relying_party.origin()
        context = {
            "error": error,
            "keys": keys,
            "pins": [pins.line(person.email, origin, key.public_key) for key in keys],
            "waiting": enrolment.awaiting_voucher(person),
            "unavailable": relying_party.why_unavailable(),
            "localhost": passkey_forms.localhost_link(request),
            "needs_current": not keys and sign_in.needs_current_password(request),
            "back": get_next_redirect_url(request),
        }
        return render(request, "account/passkeys.html", context)

    actions = {"add": add, "vouch": vouch, "discard": discard, "remove": remove}
    return act_or_show(request, actions, show)


def _options(request: PageRequest, asked: Statement) -> dict[str, Any]:
    person = request.user
    if asked.purpose in ("vouch", "remove"):
        statement = enrolment.statement_about(person, posted(request, "fingerprint"), asked)
        return signing.options(statement, person)
    if asked.purpose != "add":
        raise Invalid(NO_SUCH_ACTION)
    if not person.passkeys.in_use().exists():  # Nothing can vouch for the first.
        sign_in.require_current_password(request, posted(request, "current"))
    actor = sign_in.actor_for_request(request)
    return enrolment.creation_options(actor, posted(request, "name"), asked)


@login_not_required
@require_POST
def passkey_sign_in(request: HttpRequest) -> HttpResponse:
    if not ratelimit.consume(request, action="login"):
        raise Forbidden("Too many tries. Wait a minute.")
    if passkey_forms.asks_for_challenge(request):
        return passkey_forms.challenge(request, "sign in", lambda it: signing.options(it, None))
    sign_in.use_passkey(request, passkey_forms.answer(request, "sign in"))
    return redirect(get_next_redirect_url(request) or "inbox")


@login_not_required
@require_GET
def to_localhost(request: HttpRequest) -> HttpResponse:
    """Cookies do not pass from 127.0.0.1 to localhost, so a one-use secret carries the session."""
    path = get_next_redirect_url(request) or ""
    path = path if path.startswith("/") else "/"
    if not passkey_forms.is_at_another_host(request):
        return redirect(path)
    if request.user.is_authenticated:
        secret = secrets.token_urlsafe(32)
        cache.set(_handover(secret), (request.session.session_key, path), HANDOVER_SECONDS)
        path = reverse("at_localhost", args=[secret])
    return redirect(relying_party.origin() + path)


@login_not_required
@require_GET
def at_localhost(request: HttpRequest, secret: str) -> HttpResponse:
    found = cache.get(_handover(secret))
    if found is None or not cache.delete(_handover(secret)):
        raise NotFound("This link has expired or was already used. Go back, and try again.")
    session_key, path = found
    request.session = type(request.session)(session_key)
    request.session.modified = True
    return redirect(path)


def _handover(secret: str) -> str:
    return f"handover:{hashed(secret)}"
