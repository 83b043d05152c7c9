"""Rule 13 for monitors: which columns get no labels, sums, minimums or maximums."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from catalog import lineage
from catalog.models import Asset, ColumnEdge, Definition
from connectors.column_changes.scripts import is_kept
from core.sensitive import looks_sensitive, words_of
from core.sql import execute
from core.text import printable

MIN_LABEL_ROWS, MAX_LABEL_LENGTH = 10, 40
_PERSON = (
    "user|customer|client|patient|employee|member|person|contact|owner|author|agent|rep|manager|"
    "driver|assignee|student|doctor|buyer|seller|sender|recipient|guest|passenger|holder"
)
_NAMES_A_PERSON = re.compile(
    rf"^_(name|login)_$|_({_PERSON})_?(name|id|key)?_$|_by_$|_(nickname|handle|sex|race|token)_"
)
_PERSONAL_VALUE = re.compile(r"@|\d[\d .()-]{5,}\d|[0-9a-f]{16}")
_FULL_NAME = re.compile(r"[A-Z][a-z]+,? ([A-Z]\.? )?[A-Z][A-Za-z'-]+")
# Each column of an asset, with each column upstream that it is made from.
_ORIGINS = """
    WITH RECURSIVE origins (name, asset_id, made_from) AS (
        SELECT downstream_column, upstream_id, upstream_column FROM catalog_columnedge
        WHERE downstream_id = %s AND downstream_column <> '*'
        UNION SELECT name, upstream_id, upstream_column FROM catalog_columnedge
        JOIN origins ON downstream_id = asset_id AND downstream_column = made_from
    )
    SELECT * FROM origins
"""


def looks_personal(name: str) -> bool:
    return looks_sensitive(name) or bool(_NAMES_A_PERSON.search(words_of(name)))


def is_personal_value(label: str) -> bool:
    """Whether it reads as an email address, a phone number or an id."""
    return bool(_PERSONAL_VALUE.search(label))


def may_keep(labels: Sequence[str]) -> bool:
    """Whether a column's common values read as categories, whatever the column is called."""
    if all(map(_FULL_NAME.fullmatch, labels)):
        return False
    return all(
        len(label) <= MAX_LABEL_LENGTH
        and printable(label) == label
        and not is_personal_value(label)
        for label in labels
    )


@dataclass(frozen=True)
class Privacy:
    personal: frozenset[str] = frozenset()
    """Marked in dbt, here or upstream, or made from a column that looks personal. In lower case."""
    unlabelled: frozenset[str] = frozenset()
    """Taken from a table that is marked as a whole."""
    is_table_marked: bool = False

    def is_personal(self, column: str) -> bool:
        """A kept column counts, since its marks stayed with its old name."""
        return column.lower() in self.personal or looks_personal(column) or is_kept(column)

    def allows_labels(self, column: str) -> bool:
        is_barred = self.is_table_marked or column.lower() in self.unlabelled
        return not is_barred and not self.is_personal(column)


def privacy_of(asset: Asset) -> Privacy:
    above = lineage.reachable([asset.pk], is_upstream=True)
    marked, tables, unlabelled = set[str](), set[int](), set[str]()
    marks = Definition.objects.filter(asset__in=above, labels__has_key="personal")
    for each in marks.only("asset", "labels", "columns", "traced_columns"):
        marked |= set(each.labels["personal"])
        if ColumnEdge.EVERY_COLUMN in each.labels["personal"]:
            tables.add(each.asset_id)
            unlabelled |= set(each.column_names)
    personal = set(marked)
    for column, table, origin in execute(_ORIGINS, asset.pk):
        if origin in marked or looks_sensitive(origin):
            personal.add(column)
        if table in tables:
            unlabelled.add(column)
    return Privacy(frozenset(personal), frozenset(unlabelled), asset.pk in tables)
