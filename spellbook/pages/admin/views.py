"""Admins change the settings here, and auditors read them."""

from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_GET, require_http_methods

from accounts import settings_log
from accounts.actors import Actor
from accounts.models import Person
from accounts.settings_edits import Edit, parse_edit, read_entry
from accounts.settings_registry import Section
from accounts.sign_in import actor_for_request
from accounts.specs import OWNER_GROUPS
from accounts.sso import providers
from catalog.setup import groups_that_cannot_answer
from core.errors import Conflict, Forbidden, Invalid, NotFound, SpellbookError, unknown
from core.links import absolute
from spellbook.pages.admin import access, first_run, history, owners
from spellbook.pages.admin.fields import MAX_CHOICES
from spellbook.pages.admin.form import EntryForm
from spellbook.pages.admin.sections import ASSETS, SECTIONS, SSO, TEAMS, search
from spellbook.pages.admin.submit import submit_edits
from spellbook.pages.common import NO_SUCH_ACTION, Paged, PageRequest

Context = dict[str, Any]


def _reader(request: PageRequest) -> Actor:
    if request.user.role == Person.Role.MEMBER:
        raise Forbidden("Only admins and auditors can see the settings.")
    actor = actor_for_request(request)
    if request.method == "POST":
        actor.require_admin("change the settings")
    return actor


def _render(
    request: PageRequest, template: str, context: Context, status: int = 200
) -> HttpResponse:
    may_edit = request.user.is_admin and not actor_for_request(request).lacks_required_sign_on()
    return render(
        request, f"admin/{template}.html", context | {"may_edit": may_edit}, status=status
    )


@require_GET
def index(request: PageRequest) -> HttpResponse:
    _reader(request)
    listed = [(each, each.rows().count() if each.rows else None) for each in SECTIONS]
    return _render(request, "index", {"sections": listed, "sso": providers.provider()})


@require_GET
def whole_history(request: PageRequest) -> HttpResponse:
    _reader(request)
    page = Paged.of(request, history.everything())
    return _render(request, "history", {"page": page, "changes": map(history.logged, page.rows)})


@require_http_methods(["GET", "POST"])
def listing(request: PageRequest, section: Section) -> HttpResponse:
    actor, matching = _reader(request), search(section, request.GET.get("q", ""))
    context: Context = {"section": section}
    status = 200
    if section is ASSETS and request.GET.get("unowned"):
        matching = matching.filter(Q(owner=None) | Q(owner__in=groups_that_cannot_answer()))
    if request.method == "POST":
        try:
            if section is not ASSETS or request.POST.get("action") not in ("assign", "assign_all"):
                raise Invalid(NO_SUCH_ACTION)
            return redirect(owners.assign(request, actor, matching) or request.get_full_path())
        except SpellbookError as error:
            context["error"], status = str(error), error.status
    assert section.row
    page = Paged.of(request, matching)
    context |= {"page": page, "rows": list(map(section.row, page.rows))}
    if section is not ASSETS:
        return _render(request, "list", context, status)
    batch, version = owners.batch(matching)
    context |= {
        "rows": list(zip(context["rows"], owners.state(page.rows), strict=True)),
        "ticked": request.POST.getlist("asset"),
        "matching": matching.count(),
        "batch": len(batch),
        "version": version,
        "owners": list(OWNER_GROUPS.listed())[:MAX_CHOICES],
    }
    return _render(request, "assets", context, status)


@require_http_methods(["GET", "POST"])
def edit(request: PageRequest, section: Section) -> HttpResponse:
    actor = _reader(request)
    name = request.GET.get("name", "") if section.key else section.noun
    saved = read_entry(section.name, name) if name else None
    if section.rows and name and saved is None and name not in section.built_in:
        known = section.rows().prefetch_related(None).values_list(section.key, flat=True)[:5000]
        raise NotFound(unknown(section.noun, name, known))
    kind = ""
    if kinds := section.kinds:
        if saved and saved["kind"] not in kinds:
            raise Invalid(f"Another tool defines and runs “{name}”. Change it there.")
        kind = request.GET.get("kind") or (saved["kind"] if saved else "")
        if kind not in kinds:
            offered = [
                (each, getattr(spec, "about", getattr(spec, "label", "")))
                for each, spec in kinds.items()
            ]
            return _render(request, "kinds", {"section": section, "kinds": offered})
    action = request.POST.get("action")
    data = request.POST if action == "save" else None
    form = EntryForm(section, name, kind, saved, data, {"asset": request.GET.get("asset", "")})
    if request.method != "POST":
        return _show(request, form)
    try:
        if action == "save":
            return _save(request, actor, form)
        if action == "remove" and saved:
            return _remove(request, actor, form)
        result = access.act(request, actor, section, name)
    except SpellbookError as error:
        if not form.is_bound:
            return _show(request, form, str(error), error.status)
        if isinstance(error, Conflict):
            form.mark_differences()
        form.add_refusal(error)
        return _show(request, form, form.error_summary(), error.status)
    if isinstance(result, access.Secret):
        return _show(request, form, secret=result)
    messages.success(request, result)
    return redirect(request.get_full_path())


def _save(request: PageRequest, actor: Actor, form: EntryForm) -> HttpResponse:
    if not form.is_valid():
        return _show(request, form, form.error_summary(), Invalid.status)
    edit = form.edit()
    # Before the lock, because trying it out calls other systems. Then again under the lock.
    form.require_unchanged(edit)
    warnings = form.section.try_out(parse_edit(edit))
    with settings_log.locked():
        form.require_unchanged(edit)
        elsewhere = submit_edits(request, actor, [edit])
    for warning in warnings:
        messages.warning(request, warning)
    if elsewhere or not Person.objects.admins().filter(pk=request.user.pk).exists():
        return redirect(elsewhere or "inbox")
    query = f"?{urlencode({'name': edit.name})}" if form.section.key else ""
    return redirect(request.path + query)


def _remove(request: PageRequest, actor: Actor, form: EntryForm) -> HttpResponse:
    edit = Edit(form.section.name, form.name, None)
    form.seen = request.POST.get("seen", "")
    done = f"“{form.name}” is removed. If the settings file lists it, remove it there too."
    with settings_log.locked():
        form.require_unchanged(edit)
        return redirect(
            submit_edits(request, actor, [edit], done) or f"settings_{form.section.slug}"
        )


def _show(
    request: PageRequest, form: EntryForm, error: str = "", status: int = 200, secret: str = ""
) -> HttpResponse:
    section = form.section
    context: Context = {"section": section, "form": form, "secret": secret, "error": error}
    context |= {"seen": form.seen, "entry_name": form.name, "kind": form.kind}
    context["is_removable"] = bool(form.saved and section.remove)
    if form.saved:
        context |= access.context(section, form.name)
        page = Paged.of(request, history.of(section, form.name, context.get("log_subject", "")))
        context |= {"page": page, "changes": [history.logged(row, form.name) for row in page.rows]}
    if section is SSO:
        context["callback"] = absolute(reverse("sso_callback"))
    if section is TEAMS and (provider := providers.provider()):
        own = form.name.casefold()
        context["groups"] = [each.group for each in provider.groups if each.team.casefold() == own]
    return _render(request, "edit", context, status)


urlpatterns = [
    path("settings/", index, name="settings"),
    path("settings/set-up/", first_run.set_up, name="set_up"),
    path("welcome/<str:token>/", first_run.become_admin, name="first_admin"),
    path("settings/history/", whole_history, name="settings_history"),
    *(
        path(
            f"settings/{s.slug}/", listing if s.rows else edit, {"section": s}, f"settings_{s.slug}"
        )
        for s in SECTIONS
    ),
    *(
        path(f"settings/{s.slug}/edit/", edit, {"section": s}, f"edit_{s.noun}")
        for s in SECTIONS
        if s.rows
    ),
]
