"""A category that is new, or spelt anew. Labels are read only of true categories (rule 13)."""

import re
from dataclasses import dataclass
from datetime import date
from difflib import SequenceMatcher
from typing import NamedTuple

from sqlglot import exp

from checks.kinds.base import count, count_distinct
from checks.monitors.privacy import MIN_LABEL_ROWS, may_keep
from incidents.diagnosis.upstream.days import DAY, period_of
from incidents.diagnosis.upstream.tables import Rows, Unmeasured, UpstreamTables, as_day
from incidents.diagnosis.upstream.walk import Place, Probe, Sighting
from receipts.proof.evidence import DamagedValues, Evidence, RespelledCategory

MAX_CATEGORIES = 50
MIN_SIMILARITY = 0.8
NEW_WITHIN = 7 * DAY
# “unpaid” is no spelling of “paid”.
_NEGATIONS = ("un", "in", "im", "non", "not", "no", "dis", "de")


class Category(NamedTuple):
    label: str
    rows: int
    first_day: date | None
    last_day: date | None


@dataclass
class CategoriesProbe(Probe):
    respelled: tuple[str, str] | None = None
    """The old and the new spelling, if a monitor has seen them."""

    def measure(self, tables: UpstreamTables, place: Place) -> Sighting | None:
        rows = tables.rows(place.asset_id)
        if len(place.columns) != 1:
            raise Unmeasured(f"Several columns of {rows.table.name} feed the category.")
        column = rows.table.column(place.columns[0])
        if not tables.context(place.asset_id).privacy.allows_labels(column.name):
            raise Unmeasured(f"{column.name} may be personal, so its labels are not read.")
        categories = _categories(rows, column)
        found: list[Evidence] = []
        for new in categories:
            days = list(filter(None, [new.first_day, new.last_day]))
            period = period_of(rows, days) if days else None
            if old := self._old_spelling(rows, column, new, categories):
                found.append(
                    RespelledCategory(column=column.name, old=old, new=new.label, period=period)
                )
            elif _is_new(new, categories) and not self.respelled:
                found.append(
                    DamagedValues(
                        column=column.name, damage="new_category", rows=new.rows, period=period
                    )
                )
        return Sighting(found) if found else None

    def _old_spelling(
        self, rows: Rows, column: exp.Column, new: Category, categories: list[Category]
    ) -> str:
        if self.respelled and new.label == self.respelled[1]:
            return self.respelled[0]
        is_new = _is_new(new, categories)
        older = [each for each in categories if _is_older(each, new)]
        alike = [each for each in older if _folded(each.label) == _folded(new.label)]
        if is_new and new.first_day and not alike:
            replaced = [
                e for e in older if e.last_day and 0 <= (new.first_day - e.last_day).days <= 1
            ]
            alike = [
                each
                for each in replaced
                if _are_alike(each.label, new.label)
                and (each.last_day != new.last_day or _has_given_way(rows, column, each, new))
            ]
        return alike[0].label if len(alike) == 1 and (is_new or not new.first_day) else ""


def _categories(rows: Rows, column: exp.Column) -> list[Category]:
    text = exp.cast(column, "text")
    (distinct,) = rows.totals(count_distinct(text))
    query = rows.select(text, count(), exp.Min(this=rows.day()), exp.Max(this=rows.day()))
    query = query.where(column.is_(exp.null()).not_()).group_by("1").order_by("1")
    query = query.having(count() >= MIN_LABEL_ROWS)
    found = rows.table.rows(query, MAX_CATEGORIES) if distinct <= MAX_CATEGORIES else []
    if not may_keep([label for label, *_ in found]):
        raise Unmeasured(f"{column.name} has no categories that may be named.")
    return [
        Category(label, size, as_day(first), as_day(last)) for label, size, first, last in found
    ]


def _has_given_way(rows: Rows, column: exp.Column, old: Category, new: Category) -> bool:
    """Within one day: most of the new label's rows came after the old one's last."""

    def having(category: Category) -> exp.Expr:
        return exp.cast(column, "text").eq(exp.Literal.string(category.label))

    last = rows.select(exp.Max(this=rows.moment())).where(having(old)).where(rows.is_dated())
    later = rows.select(count()).where(having(new)).where(rows.moment() > last.subquery())
    (after,) = rows.table.reader.aggregates(later)
    return bool(after >= max(MIN_LABEL_ROWS, new.rows / 2))


def _is_new(category: Category, categories: list[Category]) -> bool:
    days = [day for each in categories for day in (each.first_day, each.last_day) if day]
    if not category.first_day:
        return False
    return max(days) - category.first_day <= NEW_WITHIN < category.first_day - min(days)


def _is_older(one: Category, other: Category) -> bool:
    """Without dates, the more common spelling is taken for the established one."""
    if one.first_day and other.first_day:
        return one.first_day < other.first_day
    return one.rows > other.rows


def _folded(label: str) -> str:
    return re.sub(r"[\s_.-]", "", label).casefold()


def _are_alike(old: str, new: str) -> bool:
    one, other = sorted(map(_folded, (old, new)), key=len)
    if other.removesuffix(one) in _NEGATIONS:
        return False
    return other.startswith(one) or SequenceMatcher(None, one, other).ratio() >= MIN_SIMILARITY
