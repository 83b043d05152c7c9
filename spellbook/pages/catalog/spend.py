"""The Spend page, and its CSV."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from heapq import nlargest
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from accounts.sign_in import actor_for_request
from core.errors import SpellbookError
from core.schemas import parse
from core.spreadsheets import BYTE_ORDER_MARK, csv_row
from spellbook.api.spend import SpendQuery
from spellbook.pages.common import PageRequest, as_id, download, posted
from spend.models import PERIODS
from spend.money import ZERO
from spend.report import Line, Report, report
from spend.savings import review

MAX_ASSETS, MAX_LINES, MAX_MOVERS = 15, 8, 5
CHART_HEIGHT = 100


def _report(request: PageRequest) -> Report:
    given = {name: request.GET[name] for name in SpendQuery.model_fields if request.GET.get(name)}
    query = parse(SpendQuery, given)
    return report(query.days, query.currency)


@require_http_methods(["GET", "POST"])
def spend_page(request: PageRequest) -> HttpResponse:
    error, status = "", 200
    if request.method == "POST":
        try:
            pk = as_id(posted(request, "saving"))
            return redirect(review.propose_saving(actor_for_request(request), pk))
        except SpellbookError as refusal:
            error, status = str(refusal), refusal.status
    found = _report(request)
    moved = [line for line in (*found.assets, *found.other) if line.change]
    highest = max([ZERO, *filter(None, found.daily.values())])
    context = {
        "error": error,
        "report": found,
        "periods": PERIODS,
        "bars": _bars(found, highest),
        "highest": highest,
        "gaps": [(source.name, " ".join(source.gaps)) for source in found.sources if source.gaps],
        "movers": _table(nlargest(MAX_MOVERS, moved, key=lambda line: abs(line.change or ZERO))),
        "assets": _table(found.assets, MAX_ASSETS),
        **{
            name: _table(getattr(found, name))
            for name in ("other", "owners", "domains", "warehouses")
        },
        "savings": review.savings(),
    }
    return render(request, "spend/page.html", context, status=status)


def _table(lines: Sequence[Line], limit: int = MAX_LINES) -> dict[str, Any]:
    rest = lines[limit:]
    return {"lines": lines[:limit], "more": len(rest), "rest": sum(line.cost for line in rest)}


def _bars(found: Report, highest: Decimal) -> dict[str, str]:
    """One SVG path for the days that were read, and one for those that were not."""
    paths = {"read": "", "unread": ""}
    for x, cost in enumerate(found.daily.values()):
        if cost is None:
            paths["unread"] += f"M{x} 0h1v{CHART_HEIGHT}h-1z"
        elif cost > 0:
            height = max(cost / highest * CHART_HEIGHT, 1)
            paths["read"] += f"M{x}.1 {CHART_HEIGHT}v-{height:.1f}h.8V{CHART_HEIGHT}z"
    return paths


@require_safe
def spend_file(request: PageRequest) -> HttpResponse:
    found = _report(request)
    rows = BYTE_ORDER_MARK + "".join(map(csv_row, _rows(found)))
    return download(rows, "text/csv; charset=utf-8", f"spend-{found.since}.csv")


def _rows(found: Report) -> Iterator[list[object]]:
    """The cost column adds up to the total. What the total leaves out has a row with no cost."""
    amounts = ["cost", "tests", "previous", "change"]
    yield ["kind", "name", "owner", "domain", "currency", *amounts, "note"]
    for each in found.assets:
        about = ["asset", each.name, each.owner, each.domain, found.currency]
        yield [*about, each.cost, each.tests, *_compared(each), ""]
    for line in found.other:
        yield [line.kind, line.name, "", "", found.currency, line.cost, "", *_compared(line), ""]
    for source in found.sources:
        if said := [*source.gaps, *source.notes]:
            yield ["source", source.name, *[""] * 7, " ".join(said)]


def _compared(line: Line) -> list[object]:
    return ["" if amount is None else amount for amount in (line.previous, line.change)]
