"""The first run in a browser: becoming the admin, watching tables, and inviting their owners.

It does what `spellbook init` does, within what a browser may: it names no file, and the only
address that it can add is the variable set aside for the connection.
"""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from accounts import settings_log, sign_in
from accounts.actors import COMMAND, Actor
from accounts.models import Person
from accounts.settings_edits import Edit, parse_edit
from accounts.sign_in import actor_for_request
from catalog.imports.owner_labels import missing_owners
from catalog.imports.schemas import import_tables
from catalog.models import Asset, Connection
from checks.monitors import actions as monitors
from connectors.registry import WAREHOUSE_KINDS
from connectors.warehouses.base import Warehouse
from connectors.warehouses.postgres import PostgresConnection
from connectors.warehouses.postgres_schemas import list_tables
from core import secrets
from core.errors import Invalid, SpellbookError
from core.forms import Form, LineField, LinesField
from core.schemas import at_field
from core.text import counted, short_listing
from integrations import login_links
from integrations.connection_limits import reserved_reference
from spellbook import imports
from spellbook.onboarding import first_admin, invitations, plans
from spellbook.onboarding.grants import reader_grants
from spellbook.onboarding.plans import Choices
from spellbook.onboarding.summary import summarise
from spellbook.pages.admin.submit import submit_edits
from spellbook.pages.common import NO_SUCH_ACTION, PageRequest, form_data, posted, submit_or_show
from spellbook.pages.polling import is_unchanged, nothing_new, version_of

MAX_LISTED, MAX_NAMED = 50, 5


class AdminForm(Form):
    email = forms.EmailField(label="Your email address")


class WatchForm(Form):
    connection = forms.ChoiceField(label="Warehouse")
    manifest = forms.FileField(
        label="With dbt: manifest.json",
        help_text="From the project’s target folder, as a production run wrote it.",
        required=False,
        widget=forms.FileInput({"accept": ".json,.gz"}),
    )
    schemas = LinesField(
        label="Without dbt: the schemas to watch",
        help_text="One a line. Only on PostgreSQL.",
        rows=2,
        required=False,
    )
    owner = LineField(
        label="Who owns the tables that name no owner?",
        help_text="Optional: an email address or a team. Otherwise you answer for them.",
        required=False,
    )


@login_not_required
@require_http_methods(["GET", "POST"])
def become_admin(request: HttpRequest, token: str) -> HttpResponse:
    first_admin.require_valid(token)

    def submit(values: dict[str, Any]) -> str:
        person = first_admin.claim(token, values["email"])
        sign_in.use_login_link(request, sign_in.issue_login_link(COMMAND, person))
        return reverse("set_up")

    form = AdminForm(form_data(request))
    return submit_or_show(request, form, submit, "admin/first_admin.html")


@require_http_methods(["GET", "POST"])
def set_up(request: PageRequest) -> HttpResponse:
    actor = actor_for_request(request)
    actor.require_admin("set up")
    warehouses = _warehouses()
    form = WatchForm(form_data(request, "watch"), request.FILES or None)
    form.set_choices("connection", ((name, name) for name in warehouses))
    error, status = "", Invalid.status if form.is_bound else 200
    try:
        if form.is_valid():
            chosen = warehouses[form.cleaned_data["connection"]]
            return redirect(_watch(request, actor, chosen, form.cleaned_data) or request.path)
        if request.POST.get("action") == "invite":
            return redirect(_invite(request, actor) or request.path)
        if request.method == "POST" and not form.is_bound:
            raise Invalid(NO_SUCH_ACTION)
    except SpellbookError as refusal:
        error, status = str(refusal), refusal.status
        if form.is_bound:
            form.add_refusal(refusal)
    summary = summarise(Asset.objects.exclude(definitions=None))
    version = version_of(summary.watched, summary.failing, list(summary.unwatched))
    if is_unchanged(request, version):
        return nothing_new()
    context = {
        "form": form,
        "error": form.error_summary() or error,
        "variable": "" if warehouses else _new_url().strip("${}"),
        "summary": summary,
        "unwatched": [(why, _few(names)) for why, names in summary.unwatched.items()][:MAX_LISTED],
        "failing": _few(summary.failing),
        "owners": [(owner, _few(owner.assets)) for owner in missing_owners()[:MAX_LISTED]],
        "grants": "\n".join(_grants()),
        "version": version,
    }
    return render(request, "admin/set_up.html", context, status=status)


def _few(names: list[str]) -> str:
    return short_listing(names, MAX_NAMED)


def _new_url() -> str:
    return reserved_reference("postgres", plans.free_name(plans.WAREHOUSE, "postgres"), "url")


def _warehouses() -> dict[str, dict[str, Any]]:
    """The settings of each, by name. A new one is offered if its variable is set."""
    stored = Connection.objects.filter(kind__in=WAREHOUSE_KINDS).order_by("name")
    found = dict(stored.values_list("name", "config"))
    if not secrets.unreadable(url := _new_url()):
        name = plans.free_name(plans.WAREHOUSE, "postgres")
        found[name] = {"name": name, "kind": "postgres", "url": url}
    return found


def _watch(
    request: PageRequest, actor: Actor, settings: dict[str, Any], values: dict[str, Any]
) -> str | None:
    """Return a proposal's page, if the settings need approval."""
    if bool(values["manifest"]) == bool(values["schemas"]):
        raise Invalid("Give either a manifest or schemas.")
    settings = plans.with_monitors(settings)
    if values["schemas"]:
        with at_field("schemas"):
            if settings["kind"] != "postgres":
                raise Invalid("Schemas can be listed only on PostgreSQL. Give a manifest.")
        settings |= {"schemas": sorted({*settings.get("schemas", []), *values["schemas"]})}
    edit = Edit("connections", settings["name"], settings)
    warehouse = cast(Warehouse, parse_edit(edit))
    warehouse.test()
    artifacts, tables, name = None, [], warehouse.name
    if isinstance(warehouse, PostgresConnection) and values["schemas"]:
        tables = list_tables(warehouse, warehouse.schemas or [])
    else:
        with at_field("manifest"):
            artifacts = imports.uploaded_artifacts([values["manifest"]])
            if not artifacts.manifest:
                raise Invalid("This is another of dbt’s files. Give manifest.json.")
        name = artifacts.manifest.project
    owner = values["owner"].lower() if "@" in values["owner"] else values["owner"]
    choices = Choices(admin=request.user.email, owner=owner)
    edits = [*plans.people_edits(choices), edit, *plans.ownership_edits(name, choices)]
    with settings_log.locked():
        proposal = submit_edits(request, actor, edits)
    if proposal:
        messages.warning(request, "Once it is approved, send the form again to import the tables.")
        return proposal
    if artifacts:
        for note in imports.from_dbt(actor, artifacts).notes:
            messages.warning(request, note)
    else:
        import_tables(actor, Connection.objects.get(name=warehouse.name), tables)
    messages.success(request, "The tables are imported, and their first scan is under way.")
    monitors.sync()
    monitors.request_scan(Asset.objects.filter(connection__name=warehouse.name))
    return None


def _invite(request: PageRequest, actor: Actor) -> str | None:
    with settings_log.locked():
        owner = invitations.find(posted(request, "label"))
        edits = invitations.edits_for(owner, posted(request, "email"))
        count = sum(edit.section == "assets" for edit in edits)
        done = f"{owner.label} now owns {counted(count, 'more asset')}."
        proposal = submit_edits(request, actor, edits, done)
        added = [edit.name for edit in edits if edit.section == "people"]
        for person in Person.objects.filter(email__in=added):
            if login_links.route_to(person):
                login_links.send_login_link(actor, person)
                messages.success(request, f"A sign-in link is on its way to {person.email}.")
            else:
                command = f"spellbook login-link {person.email}"
                messages.warning(request, f"No email is connected. For their link, run: {command}")
    return proposal


def _grants() -> list[str]:
    lines = []
    for connection in Connection.objects.filter(kind__in=WAREHOUSE_KINDS).order_by("name"):
        tables = [asset.table_name for asset in connection.assets.exclude(definitions=None)]
        lines += reader_grants(cast(Warehouse, connection.connector), tables) if tables else []
    return lines
