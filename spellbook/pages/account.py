from allauth.core import ratelimit
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from accounts import setup, sign_in
from accounts.actors import Actor
from accounts.models import Person
from accounts.selectors import person_by_email
from core.errors import Forbidden, Invalid
from spellbook.pages.handling import PageRequest, act_or_show, posted, posted_day


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def login_link(request: HttpRequest, secret: str) -> HttpResponse:
    # Mail scanners and chat previews open links, so only the button uses one up.
    if request.method != "POST":
        return render(request, "account/link.html", {"person": sign_in.person_for_link(secret)})
    sign_in.use_login_link(request, secret)
    return redirect("inbox")


@require_http_methods(["GET", "POST"])
def account(request: PageRequest) -> HttpResponse:
    person = request.user
    # A link from an admin is how someone who forgot their password gets back in.
    came_by_link = sign_in.actor_for_request(request).signed_in_with == "login-link"
    needs_current = person.has_usable_password() and not came_by_link

    def password(actor: Actor) -> str:
        if not ratelimit.consume(request, action="change_password", user=person):
            raise Forbidden("Too many tries. Wait a minute.")
        if needs_current and not person.check_password(posted(request, "current")):
            raise Invalid("That is not your current password.")
        try:
            validate_password(posted(request, "password"), person)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from None
        sign_in.set_password(actor, person, posted(request, "password"))
        update_session_auth_hash(request, person)
        return "Your password is set. Your other sign-ins have ended."

    def away(actor: Actor) -> str:
        stand_in = person_by_email(posted(request, "stand_in"))
        setup.name_stand_in(actor, stand_in, posted_day(request, "until"))
        return f"Your requests go to {stand_in} until you are back."

    def back(actor: Actor) -> str:
        setup.come_back(actor)
        return "Your requests come to you again."

    def show(error: str) -> HttpResponse:
        context = {
            "error": error,
            "needs_current": needs_current,
            "teams": [party for party in person.parties.all() if party.is_team],
            "colleagues": Person.objects.deciders().exclude(pk=person.pk).order_by("name"),
        }
        return render(request, "account/account.html", context)

    return act_or_show(request, {"password": password, "away": away, "back": back}, show)
