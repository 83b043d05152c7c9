"""The coverage page: the estate's health at a glance."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

from django.db.models import Count, Max, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from accounts import settings_log
from accounts.actors import Actor
from accounts.settings_edits import Edit
from approvals.models import CaseAsset, Proposal
from catalog.models import Asset
from catalog.selectors import connection_by_name
from checks.monitors.models import Monitor
from checks.monitors.scan_requests import scan_now
from connectors.registry import WAREHOUSE_KINDS
from core.search import contains_word
from core.text import counted
from incidents import coverage
from spellbook.pages.catalog.estate_map import draw_estate
from spellbook.pages.common import Action, Paged, PageRequest, act_or_show, posted
from spellbook.pages.polling import is_unchanged, nothing_new, version_of
from steps.settings.review import save_or_propose

# A pass becomes overdue with nothing else changing, so the page is drawn again this often.
REDRAW_SECONDS = 60


@require_http_methods(["GET", "POST"])
def coverage_page(request: PageRequest) -> HttpResponse:
    def scan(actor: Actor) -> str:
        return f"Scanning {counted(scan_now(actor), 'table')}."

    def switch(to: str) -> Action:
        def act(actor: Actor) -> str:
            actor.require_admin("switch a connection's monitors")
            name = connection_by_name(posted(request, "connection"), *WAREHOUSE_KINDS).name
            with settings_log.locked():
                saved = save_or_propose(actor, [Edit("connections", name, {"monitors": to})])
            if isinstance(saved, Proposal):
                return f"This change needs approval, so it is not saved yet. See {saved.case}."
            return f"Monitors are {to} for the tables on {name}."

        return act

    def show(error: str) -> HttpResponse:
        version = _version()
        if is_unchanged(request, version):
            return nothing_new()
        context = _context(request) | {"version": version, "error": error}
        return render(request, "coverage/page.html", context)

    actions = {"scan": scan, "monitors_on": switch("on"), "monitors_off": switch("off")}
    return act_or_show(request, actions, show)


def _version() -> str:
    scans = Monitor.objects.aggregate(
        Count("pk"),
        Max("scanned_at"),
        waiting=Count("pk", filter=Q(is_requested=True)),
        skipped_now=Count("pk", filter=~Q(skipped="")),
    )
    incidents = CaseAsset.objects.filter(case__status="open").aggregate(Count("pk"), Max("pk"))
    return version_of(scans, incidents, timezone.now().timestamp() // REDRAW_SECONDS)


def _context(request: PageRequest) -> dict[str, Any]:
    states = coverage.all_states()
    wanted = states.listed(request.GET.get("state") or None)
    if words := request.GET.get("q", "").split():
        named = Asset.objects.filter(*(contains_word(word, "name") for word in words))
        found = set(named.values_list("pk", flat=True))
        wanted = [pk for pk in wanted if pk in found]
    failing = set(states.ids["failing"])
    counts, connections = states.counts, coverage.watched_connections(states)
    total, page = sum(counts.values()), Paged.of(request, wanted)
    return {
        "total": total,
        "counts": counts,
        "unknown": total - counts["healthy"] - counts["failing"],
        "tiles": [(name, coverage.LABELS[name], count) for name, count in counts.items()],
        "last_scan": states.last_scan,
        "progress": coverage.scan_progress(),
        "connections": connections,
        "can_scan": any(each.monitors == "on" and each.tables for each in connections),
        "map": draw_estate(states, list(takewhile(failing.__contains__, wanted)) or wanted),
        "page": replace(page, rows=coverage.health_by_id(page.rows)),
    }
