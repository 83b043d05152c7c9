from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods

from accounts.actors import Actor
from accounts.sign_in import actor_for_request
from approvals import holds
from approvals.models import Hold
from approvals.selectors import open_requests
from approvals.upkeep import active_proposal
from catalog.models import DEFAULT_DOMAIN, Asset, Domain, Severity
from catalog.selectors import asset_by_name
from conductor.endings import close_many
from conductor.merging import merge
from conductor.verification import check_again
from core.schemas import InvalidFields, parse
from core.text import counted
from incidents import actions
from incidents.checks.selectors import proof_states
from incidents.diagnosis.suggesting import suggest_check
from incidents.merging import split
from incidents.models import Incident, Phase
from incidents.selectors import incident_by_id, search_incidents
from receipts import log, timeline
from receipts.proof import events
from spellbook.pages.charts import charts_for
from spellbook.pages.drawing import draw
from spellbook.pages.handling import (
    Action,
    Paged,
    PageRequest,
    act_or_show,
    as_id,
    incident_version,
    is_unchanged,
    nothing_new,
    posted,
    posted_day,
)

MOST_NAMES_OFFERED = 1000


def _close(request: PageRequest, actor: Actor, ids: list[int]) -> None:
    mute_until = posted_day(request, "until") if posted(request, "until") else None
    close_many(actor, ids, posted(request, "reason"), mute_until)


@require_http_methods(["GET", "POST"])
def incident_list(request: PageRequest) -> HttpResponse:
    def close(actor: Actor) -> str:
        ids = [as_id(each) for each in request.POST.getlist("incidents")]
        _close(request, actor, ids)
        return f"Closed {counted(len(ids), 'incident')}. The receipts will say unverified."

    return act_or_show(request, {"close": close}, lambda error: _listing(request, error))


def _listing(request: PageRequest, error: str) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("status", "domain", "severity")}
    found = search_incidents(request.GET.get("q", ""), **filters)
    context = {
        "page": Paged.of(request, found),
        "error": error,
        "ticked": request.POST.getlist("incidents"),
        "is_filtered": any([request.GET.get("q"), *filters.values()]),
        "statuses": Incident.Status.choices,
        "severities": Severity.choices,
        "domains": sorted({DEFAULT_DOMAIN, *Domain.objects.values_list("name", flat=True)}),
    }
    return render(request, "incidents/list.html", context)


def asset_names() -> list[str]:
    return list(Asset.objects.order_by("name").values_list("name", flat=True)[:MOST_NAMES_OFFERED])


@require_http_methods(["GET", "POST"])
def new_incident(request: PageRequest) -> HttpResponse:
    actor = actor_for_request(request)
    actor.require_contributor("open incidents")
    given = request.POST or request.GET
    values = {name: given[name] for name in actions.IncidentDraft.model_fields if name in given}
    errors = {}
    if request.method == "POST":
        try:
            return redirect(actions.open_incident(actor, parse(actions.IncidentDraft, values)))
        except InvalidFields as error:
            errors = {str(each.location[0]): each.message for each in error.problems}
    context = {
        "values": {"severity": Severity.HIGH} | values,
        "errors": errors,
        "severities": Severity.choices,
        "asset_names": asset_names(),
    }
    return render(request, "incidents/new.html", context, status=422 if errors else 200)


def shared_actions(request: PageRequest, incident: Incident) -> dict[str, Action]:
    """What can be done from every page about an incident."""

    def comment(actor: Actor) -> str:
        actions.comment(actor, incident, posted(request, "text"))
        return "Your comment is on the record."

    def verify(actor: Actor) -> str:
        check_again(actor, incident)
        return "The checks are running again."

    def release(actor: Actor) -> str:
        hold = get_object_or_404(incident.holds, pk=as_id(posted(request, "hold")))
        holds.release_hold(actor, hold, posted(request, "note"))
        return f"The hold on {hold.asset} is recorded as released."

    return {"comment": comment, "verify": verify, "release": release}


def shared_context(request: PageRequest, incident: Incident) -> dict[str, Any]:
    story, checks = log.story(incident.log_subject), proof_states(incident)
    receipt = log.latest_receipt(incident.log_subject)
    standing = list(incident.holds.exclude(status=Hold.Status.RELEASED).select_related("asset"))
    return {
        "incident": incident,
        "domain": incident.asset.governing_domain,
        "story": story,
        "timeline": timeline.lines(story.told),
        "context": story.last(events.ContextAttached),
        "verification": story.last(events.Verified),
        "ending": story.last(events.IncidentEnded),
        "signals": story.signals(),
        "diagnosis": story.last(events.Diagnosed),
        "checks": checks,
        # Where all are another tool's, the button is only of use once they have passed.
        "any_runnable": any(check.definition.sources or check.passed for check in checks),
        "any_failing": any(check.status == "failed" for check in checks),
        "checks_passed": [check for check in checks if check.passed],
        "checks_not_passed": [check for check in checks if not check.passed],
        "receipt": receipt,
        "holds": [(hold, holds.keepers(hold)) for hold in standing],
        "is_live": receipt is None or bool(standing),
    }


@require_http_methods(["GET", "POST"])
def incident_page(request: PageRequest, pk: int) -> HttpResponse:
    incident = incident_by_id(pk)

    def close(actor: Actor) -> str:
        _close(request, actor, [incident.pk])
        return "The incident is closed. Its receipt will say unverified."

    def merge_away(actor: Actor) -> str:
        target = incident_by_id(as_id(posted(request, "into")))
        merge(actor, incident, target)
        return f"It is now part of {target}."

    def split_off(actor: Actor) -> str:
        return f"They are now {split(actor, incident, request.POST.getlist('checks'))}."

    def hold(actor: Actor) -> str:
        asset = asset_by_name(posted(request, "asset"))
        holds.record_hold(actor, incident, asset, posted(request, "note"))
        return f"{asset} is recorded as on hold. You will be asked to release it."

    def show(error: str) -> HttpResponse:
        version = incident_version(incident)
        if is_unchanged(request, version):
            return nothing_new()
        context = _incident_context(request, incident_by_id(pk))
        return render(
            request, "incidents/incident.html", context | {"error": error, "version": version}
        )

    return act_or_show(
        request,
        shared_actions(request, incident)
        | {"close": close, "hold": hold, "merge": merge_away, "split": split_off},
        show,
    )


def _incident_context(request: PageRequest, incident: Incident) -> dict[str, Any]:
    context = shared_context(request, incident)
    proposal = active_proposal(incident) or incident.proposals.last()
    drawing = draw(incident.asset)
    affected = [node.asset for node in drawing.nodes] + [each.asset for each in drawing.undrawn]
    my_parties = set(request.user.parties.values_list("pk", flat=True))
    return context | {
        "proposal": proposal,
        "steps": proposal.current_steps() if proposal else [],
        "awaited": [each.approver_name for each in open_requests(proposal)] if proposal else [],
        "drawing": drawing,
        "charts": charts_for(
            [c.definition for c in context["checks"] if c.is_series][:4], incident.ended_at
        ),
        "suggestion": suggest_check(context["story"]) if incident.phase == Phase.VERIFIED else None,
        "others": search_incidents(status=Incident.Status.OPEN).exclude(pk=incident.pk)[:100],
        "can_hold": [asset for asset in affected if asset.owner_id in my_parties],
        "opening": context["story"].last(events.IncidentOpened),
    }
