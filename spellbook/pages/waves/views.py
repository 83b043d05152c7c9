"""Migrations: their list, the form that plans one, and each one's board."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from accounts.actors import Actor
from accounts.sign_in import actor_for_request
from approvals.cases.endings import close_unverified
from approvals.cases.records import comment
from catalog.models import Connection
from catalog.selectors import jobs
from connectors.registry import WAREHOUSE_KINDS
from core.schemas import parse
from receipts import log, timeline
from spellbook.pages.common import (
    Paged,
    PageRequest,
    act_or_show,
    form_data,
    posted,
    submit_or_show,
)
from spellbook.pages.polling import is_unchanged, nothing_new, version_of
from spellbook.pages.waves.forms import MigrationForm
from waves import drafting, parity, planning, proposing
from waves.board import board_of
from waves.models import MigrationPlan
from waves.replanning import PlanChange, change_plan
from waves.selectors import plan_by_id, plans


@require_safe
def migration_list(request: PageRequest) -> HttpResponse:
    return render(request, "waves/list.html", {"page": Paged.of(request, plans())})


@require_http_methods(["GET", "POST"])
def new_migration(request: PageRequest) -> HttpResponse:
    actor = actor_for_request(request)
    actor.require_contributor("plan a migration")

    def submit(data: dict[str, Any]) -> MigrationPlan:
        return planning.plan_migration(actor, parse(planning.MigrationDraft, data))

    form = MigrationForm(form_data(request), initial=request.GET.dict())
    warehouses = Connection.objects.filter(kind__in=WAREHOUSE_KINDS).order_by("name")
    form.set_choices("connection", [("", "Choose one"), *((c.name, c.name) for c in warehouses)])
    form.set_choices("copy_job", [("", "A person"), *((j.name, f"The job {j}") for j in jobs())])
    return submit_or_show(request, form, submit, "waves/new.html")


@require_http_methods(["GET", "POST"])
def board(request: PageRequest, pk: int) -> HttpResponse:
    plan = plan_by_id(pk)

    def change(actor: Actor, **fields: object) -> str:
        change_plan(actor, plan, parse(PlanChange, fields))
        return "The plan is saved."

    def save_table(actor: Actor) -> str:
        asset = posted(request, "asset")
        columns = {name: {asset: _columns(posted(request, name))} for name in ("keys", "ignore")}
        return change(actor, moves={asset: posted(request, "wave")}, **columns)

    def set_due(actor: Actor) -> str:
        return change(actor, due={posted(request, "wave"): posted(request, "due")})

    def propose(actor: Actor) -> str:
        return f"Its owners are being asked, in {proposing.propose_next_wave(actor, plan).case}."

    def compare(actor: Actor) -> str:
        parity.compare_now(actor, plan)
        return "The tables are being compared."

    def draft(actor: Actor) -> str:
        drafting.draft_again(actor, plan)
        return "The tables are being read again."

    def close(actor: Actor) -> str:
        close_unverified(actor, plan.case, posted(request, "reason"))
        return "The migration is closed. Waves that were cut over stay so."

    def add_comment(actor: Actor) -> str:
        comment(actor, plan.case, posted(request, "text"))
        return "Your comment is on the record."

    def show(error: str) -> HttpResponse:
        shown, subject = board_of(plan), plan.case.log_subject
        version = version_of(shown, log.length(subject))
        if is_unchanged(request, version):
            return nothing_new()
        context = {
            "plan": plan,
            "case": plan.case,
            "board": shown,
            "current": shown.waves[shown.next_wave - 1] if shown.next_wave else None,
            "timeline": timeline.lines(log.history(subject).logged),
            "is_live": shown.receipt is None,
        }
        return render(request, "waves/board.html", context | {"error": error, "version": version})

    actions = {"save_table": save_table, "set_due": set_due, "propose_wave": propose}
    actions |= {"compare": compare, "draft": draft, "close": close, "comment": add_comment}
    return act_or_show(request, actions, show)


def _columns(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
