"""What the pages share: named actions, reading forms, and paging."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header

from accounts.actors import Actor
from accounts.models import Person
from accounts.sign_in import actor_for_request
from core.errors import Invalid, SpellbookError
from core.forms import Form
from core.text import storable

Action = Callable[[Actor], str]
"""Does one thing for the actor, and returns the sentence that confirms it."""
PAGE_SIZE = 50
NO_SUCH_ACTION = "This page has no such action. Reload it and try again."


class PageRequest(HttpRequest):
    user: Person


def act_or_show(
    request: HttpRequest, actions: Mapping[str, Action], show: Callable[[str], HttpResponse]
) -> HttpResponse:
    """Run the action that a POST's button names. `show` renders the page, with any refusal."""
    if request.method != "POST":
        return show("")
    try:
        action = actions.get(request.POST.get("action", ""))
        if action is None:
            raise Invalid(NO_SUCH_ACTION)
        messages.success(request, action(actor_for_request(request)))
    except SpellbookError as error:
        response = show(str(error))
        response.status_code = error.status
        return response
    return redirect(request.get_full_path())  # A list keeps its filters.


def submit_or_show(
    request: HttpRequest,
    form: Form,
    submit: Callable[[dict[str, Any]], Any],
    template: str,
    **context: Any,
) -> HttpResponse:
    """A page of one form. `submit` takes its cleaned data, and returns where to go next."""
    status = Invalid.status if form.is_bound else 200
    if form.is_valid():
        try:
            return redirect(submit(form.cleaned_data))
        except SpellbookError as refusal:
            form.add_refusal(refusal)
            status = refusal.status
    context |= {"form": form, "error": form.error_summary()}
    return render(request, template, context, status=status)


def form_data(request: HttpRequest, action: str = "") -> QueryDict | None:
    """What to bind a form to. On a page of several forms, `action` names this one's button."""
    is_posted = request.method == "POST" and action in ("", request.POST.get("action"))
    return request.POST if is_posted else None


def posted(request: HttpRequest, name: str) -> str:
    try:
        return storable(request.POST.get(name, ""))
    except ValueError as error:
        raise Invalid(f"The {name} {error}") from None


def as_id(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise Invalid("The form is incomplete. Reload the page and try again.")
    return int(text)


def download(content: bytes | str, content_type: str, name: str) -> HttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=name)
    return HttpResponse(content, content_type, headers={"Content-Disposition": disposition})


def page_number(request: HttpRequest) -> int:
    asked = request.GET.get("page", "")
    return max(int(asked), 1) if asked.isdecimal() and len(asked) < 8 else 1


@dataclass(frozen=True)
class Paged:
    """One page of a list. The whole list is counted only when the page is past its end."""

    rows: list[Any]
    number: int
    has_next: bool

    @classmethod
    def of(cls, request: HttpRequest, rows: QuerySet | Sequence[Any]) -> "Paged":
        number = page_number(request)
        page = cls._numbered(rows, number)
        if not page.rows and number > 1:  # Past the end, as after closing a whole last page.
            return cls._numbered(rows, Paginator(rows, PAGE_SIZE).num_pages)
        return page

    @classmethod
    def _numbered(cls, rows: QuerySet | Sequence[Any], number: int) -> "Paged":
        found = list(rows[(number - 1) * PAGE_SIZE : number * PAGE_SIZE + 1])
        return cls(found[:PAGE_SIZE], number, len(found) > PAGE_SIZE)
