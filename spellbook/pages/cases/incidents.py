"""The list of incidents, and opening one."""

from functools import partial

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from accounts.actors import Actor
from accounts.sign_in import actor_for_request
from approvals.models import Case
from approvals.selectors import matching
from catalog.models import DEFAULT_DOMAIN, Domain, Severity
from core.schemas import parse
from core.text import counted
from incidents import actions
from incidents.actions import close_many
from incidents.selectors import incidents
from integrations.alerts.selectors import unplaced
from spellbook.pages.cases.forms import CloseForm, IncidentForm
from spellbook.pages.common import (
    Paged,
    PageRequest,
    act_or_show,
    as_id,
    form_data,
    submit_or_show,
)

_LISTED = ("kind", "title", "status", "progress", "ending", "opened_at", "severity", "asset__name")


@require_http_methods(["GET", "POST"])
def incident_list(request: PageRequest) -> HttpResponse:
    close_form = CloseForm(form_data(request, "close"))

    def close(actor: Actor) -> str:
        ids = [as_id(each) for each in request.POST.getlist("incidents")]
        with close_form.submitted() as data:
            close_many(actor, ids, data["reason"], data["until"])
        return f"Closed {counted(len(ids), 'incident')}. The receipts will say unverified."

    return act_or_show(request, {"close": close}, partial(_listing, request, close_form))


def _listing(request: PageRequest, close_form: CloseForm, error: str) -> HttpResponse:
    filters = [request.GET.get(name, "") for name in ("q", "status", "domain")]
    listed = incidents().select_related(None).select_related("asset").only(*_LISTED)
    found = matching(listed, *filters)
    if severity := request.GET.get("severity"):
        found = found.filter(severity=severity)
    context = {
        "page": Paged.of(request, found),
        "error": error,
        "close_form": close_form,
        "unplaced_alerts": unplaced().count(),
        "ticked": request.POST.getlist("incidents"),
        "is_filtered": any([*filters, severity]),
        "statuses": Case.Status.choices,
        "severities": Severity.choices,
        "domains": sorted({DEFAULT_DOMAIN, *Domain.objects.values_list("name", flat=True)}),
    }
    return render(request, "incidents/list.html", context)


@require_http_methods(["GET", "POST"])
def new_incident(request: PageRequest) -> HttpResponse:
    actor = actor_for_request(request)
    actor.require_contributor("open incidents")
    return submit_or_show(
        request,
        IncidentForm(form_data(request), initial=request.GET.dict()),
        lambda data: actions.open_incident(actor, parse(actions.IncidentDraft, data)),
        "incidents/new.html",
    )
