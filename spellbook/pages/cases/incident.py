"""One incident's page."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from accounts.actors import Actor
from accounts.models import Person
from approvals.models import Case, Ending, Progress, Proposal, Request, Step
from approvals.selectors import awaited, case_by_id
from catalog import lineage
from catalog.models import Asset, Level
from catalog.query_permissions import deciders_of
from catalog.selectors import asset_by_name
from core.errors import Invalid
from core.sql import any_of
from incidents import expected
from incidents.actions import close_many
from incidents.alerting.signal_moves import split
from incidents.diagnosis.suggestions import suggest_check
from incidents.drafting.actions import propose_draft
from incidents.drafting.selectors import is_being_drafted
from incidents.manual_merge import merge
from incidents.models import Incident
from incidents.playbooks.built_in import drafted_steps
from incidents.selectors import changes_around, incident_by_id, incidents, open_incidents
from receipts.proof import events
from spellbook.pages.cases.case_parts import shared_actions, shared_context
from spellbook.pages.cases.drafts import drafts_context
from spellbook.pages.cases.forms import CloseForm
from spellbook.pages.catalog.lineage_graph import draw
from spellbook.pages.charts import alert_charts, charts_for
from spellbook.pages.common import Action, PageRequest, act_or_show, as_id, form_data, posted
from spellbook.pages.monitor_charts import comparison_of, incident_charts
from spellbook.pages.polling import case_version, is_unchanged, nothing_new
from steps.hold import holds

MAX_DRAWINGS = 5
MAX_CHANGES = 50
MAX_MERGE_CHOICES = 100
MAX_HOLDS_OFFERED = 500  # Those that act on a schedule come first.


@require_http_methods(["GET", "POST"])
def incident_page(request: PageRequest, pk: int) -> HttpResponse:
    close_form = CloseForm(form_data(request, "close"))

    def show(error: str) -> HttpResponse:
        version = case_version(pk, with_changes=True)
        if is_unchanged(request, version):
            return nothing_new()
        case = incidents().filter(pk=pk).first() or case_by_id(pk)
        if not case.is_alarm and request.method == "GET":
            return redirect(case.behaviour.page_of(case))
        context = _incident_context(request, case)
        context |= {"error": error, "version": version, "close_form": close_form}
        return render(request, "incidents/incident.html", context)

    if request.method == "GET":
        return show("")
    return act_or_show(request, _actions(request, case_by_id(pk), close_form), show)


def _actions(request: PageRequest, incident: Case, close_form: CloseForm) -> dict[str, Action]:
    pk = incident.pk

    def close(actor: Actor) -> str:
        with close_form.submitted() as data:
            close_many(actor, [incident.pk], data["reason"], data["until"])
        return "The incident is closed. Its receipt will say unverified."

    def call_expected(actor: Actor) -> str:
        shown, note = posted(request, "shown"), posted(request, "note")
        expected.mark_expected(actor, incident_by_id(pk), shown=shown, note=note)
        return "This is the new normal. The incident is closed as expected."

    def propose_drafted(actor: Actor) -> str:
        propose_draft(actor, incident, as_id(posted(request, "draft")))
        return "The fix is proposed, and its approvers are being asked."

    def merge_away(actor: Actor) -> str:
        if not posted(request, "into"):
            raise Invalid("Choose the incident to merge this one into.")
        target = incident_by_id(as_id(posted(request, "into")))
        merge(actor, incident_by_id(pk), target)
        return f"It is now part of {target}."

    def split_off(actor: Actor) -> str:
        return f"They are now {split(actor, incident_by_id(pk), request.POST.getlist('checks'))}."

    def hold(actor: Actor) -> str:
        asset = asset_by_name(posted(request, "asset"))
        holds.record_hold(actor, incident, asset, posted(request, "note"))
        return f"{asset} is recorded as on hold. You will be asked to release it."

    return (
        shared_actions(request, incident)
        | {"close": close, "hold": hold, "merge": merge_away, "split": split_off}
        | {"propose_draft": propose_drafted, "expected": call_expected}
    )


def _incident_context(request: PageRequest, incident: Case) -> dict[str, Any]:
    context = shared_context(request, incident)
    proposal = incident.proposals.last()  # Only the latest can be active.
    links = list(incident.links())
    origins = lineage.furthest_upstream([link.asset for link in links])
    drawings = [draw(asset) for asset in origins[:MAX_DRAWINGS]]
    below = list(lineage.depths(*origins)) if origins[1:] else drawings[0].downstream_ids
    steps = list(_step_titles(proposal)) if proposal else []
    asked = _pending_requests(steps) if proposal and proposal.is_active else []
    is_unplanned = (
        incident.progress == Progress.NEEDS_FIX and context["domain"].level >= Level.OBSERVE
    )
    offer = expected.offer(incident, context["history"]) if isinstance(incident, Incident) else None
    drafts = drafts_context(incident, context["history"]) if is_unplanned else None
    return context | {
        "incident": incident,
        "proposal": proposal,
        "expected_offer": offer,
        "may_accept": deciders_of(incident.asset) if offer and incident.asset else [],
        "steps": steps,
        "awaited": awaited(asked),
        "drafts": drafts,
        "is_drafting": is_unplanned and is_being_drafted(incident),
        "drafted": drafted_steps(incident) if drafts and not drafts["offered"] else [],
        "links": links,
        "changes": list(changes_around(incident, [link.asset_id for link in links])[:MAX_CHANGES]),
        "drawings": drawings,
        "undrawn_origins": origins[MAX_DRAWINGS:],
        "downstream_count": len(below),
        "comparison": comparison_of(context["history"], str(incident.asset)),
        "monitor_charts": incident_charts(context["history"], str(incident.asset)),
        "charts": charts_for(
            [c.definition for c in context["checks"] if c.is_series][:4], incident.ended_at
        )
        + alert_charts(incident, context["history"]),
        "suggestion": suggest_check(context["history"])
        if incident.ending == Ending.VERIFIED
        else None,
        "others": open_incidents().exclude(pk=incident.pk).order_by("-pk")[:MAX_MERGE_CHOICES],
        "can_hold": _can_hold(request.user, origins, below) if incident.is_open else [],
        "opening": context["history"].last(events.IncidentOpened),
    }


def _step_titles(proposal: Proposal) -> QuerySet[Step]:
    current = Step.objects.filter(proposal=proposal, is_current=True)
    return current.only("title", "status").order_by("position")


def _pending_requests(steps: list[Step]) -> QuerySet[Request]:
    asked = Request.objects.filter(requirement__step__in=steps, status=Request.Status.PENDING)
    return asked.select_related("requirement").only("approver_name", "requirement__step")


def _can_hold(person: Person, origins: list[Asset], below: list[int]) -> QuerySet[Asset]:
    affected = any_of([*below, *(asset.pk for asset in origins)])
    owned = Asset.objects.filter(pk__in=affected, owner__members=person).only("name")
    return owned.order_by("-acts_at", "name")[:MAX_HOLDS_OFFERED]
