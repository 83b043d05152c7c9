"""Turning an authenticator app on and off, and its recovery codes."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from accounts import second_factor, sign_in
from core.errors import Invalid, SpellbookError
from spellbook.pages.common import NO_SUCH_ACTION, PageRequest, posted


@require_http_methods(["GET", "POST"])
def two_step(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        return _show(request)
    try:
        return _act(request)
    except SpellbookError as error:
        return _show(request, str(error), error.status)


def _act(request: PageRequest) -> HttpResponse:
    actor, code = sign_in.actor_for_request(request), posted(request, "code")
    match posted(request, "action"):
        case "turn_on":
            sign_in.require_current_password(request, posted(request, "current"))
            codes = second_factor.turn_on(actor, posted(request, "offer"), code)
            update_session_auth_hash(request, request.user)
        case "renew":
            second_factor.require_code(request.user, code)
            codes = second_factor.renew_recovery_codes(actor)
        case "turn_off":
            second_factor.require_code(request.user, code)
            second_factor.turn_off(actor)
            messages.success(request, "Two-step sign-in is off.")
            return redirect("account")
        case _:
            raise Invalid(NO_SUCH_ACTION)
    # Not by a redirect, which would have to keep the codes somewhere meanwhile.
    return render(request, "account/recovery_codes.html", {"codes": codes})


def _show(request: PageRequest, error: str = "", status: int = 200) -> HttpResponse:
    person = request.user
    context: dict[str, object] = {"error": error}
    if second_factor.is_on(person):
        context["codes_left"] = second_factor.recovery_codes_left(person)
    else:
        # After a mistyped code, the picture that was scanned must still be the right one.
        offer = request.POST.get("offer", "")
        if not second_factor.offered_secret(person, offer):
            offer = second_factor.new_offer(person)
        adapter, secret = second_factor.Adapter(), second_factor.offered_secret(person, offer)
        address = adapter.build_totp_url(person, secret)
        picture = adapter.build_totp_svg(address)
        context |= {
            "offer": offer,
            "secret": secret,
            "address": address,
            "picture": picture[picture.index("<svg") :],
            "needs_current": sign_in.needs_current_password(request),
        }
    return render(request, "account/two_step.html", context, status=status)
