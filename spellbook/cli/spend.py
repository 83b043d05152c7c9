from argparse import Namespace
from collections.abc import Sequence

from django.urls import reverse

from core.errors import Invalid
from core.links import absolute
from core.text import counted
from incidents.diagnosis.updates import diagnose_now
from spellbook.api.spend import SpendOut
from spend import reading
from spend.models import Saving
from spend.money import cents
from spend.report import MAX_DAYS, Line, Report, report
from spend.savings.review import savings

MAX_LINES = 15
COMPARED = "on the period before, by whole days"
NO_PRICE = (
    "No connection has a price, so no spend is read. Set one, such as PostgreSQL's price_per_hour,"
)


def spend(arguments: Namespace) -> int:
    """Exits with 1 if nothing has been read, so that no script takes that for no cost."""
    if not 1 <= arguments.days <= MAX_DAYS:
        raise Invalid(f"--days is a number from 1 to {MAX_DAYS}.")
    reading.read_now(arguments.days if arguments.reread else 0)
    jumps = Saving.objects.filter(kind=Saving.Kind.JUMP, case__incident__needs_diagnosis=True)
    diagnose_now(list(jumps.values_list("case", flat=True).distinct()))
    found = report(arguments.days, arguments.currency)
    if arguments.json:
        print(SpendOut.of(found).model_dump_json(indent=2))
    else:
        _print(found)
    if not found.sources:
        raise Invalid(f"{NO_PRICE} at {absolute(reverse('settings_connections'))}")
    return int(found.total is None)


def _print(found: Report) -> None:
    if found.total is not None:
        moved = "" if found.change is None else f" ({found.change:+,} {COMPARED})"
        print(f"{found.total:,} {found.currency} in {counted(found.days, 'day')}{moved}")
        _print_lines("Assets, with their tests", found.assets)
        _print_lines("Unattributed", found.other)
    for currency, total in found.other_currencies.items():
        print(f"\nAlso {total:,} {currency}. See it with --currency {currency}.")
    if offered := savings():
        print("\nSavings, estimated for a month")
    for each in offered:
        print(f"{cents(each.spec.estimate):>12,} {each.spec.currency}  {each.title}")
        if each.case:
            print(
                f"{'':18}{each.case}, {each.case.state}: {absolute(each.case.get_absolute_url())}"
            )
    for source in found.sources:
        if said := [*source.gaps, *source.notes]:
            print(f"\n{source.name}: {' '.join(said)}")


def _print_lines(title: str, lines: Sequence[Line]) -> None:
    if lines:
        print(f"\n{title}")
    for line in lines[:MAX_LINES]:
        print(f"{line.cost:>12,}  {line.name}" + (f" ({line.change:+,})" if line.change else ""))
    if rest := lines[MAX_LINES:]:
        print(f"{sum(line.cost for line in rest):>12,}  {len(rest):,} more")
