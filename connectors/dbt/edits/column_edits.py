"""Editing a model so that it reads one column of one of its inputs in another way."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from connectors.dbt.edits.model_sql import ModelSql, Relation, identifier, text_literal
from connectors.errors import Refused
from connectors.translation.column_types import in_cast

Replacements = list[tuple[range, str]]
_NO_ALIAS = re.compile(
    r"\s*(?:[),;]|\Z|(?:where|group|order|having|qualify|window|limit|union|except|intersect"
    r"|join|left|right|inner|outer|full|cross|natural|on|using)\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ColumnRead:
    column: str
    """Its name as the model knows it."""
    expression: Callable[[str], str]
    """What to read in its place, given a qualifier such as "orders." or none."""
    stands_for: str = ""
    """The input's column that the model will no longer see, if that has another name."""


def renamed(old: str, new: str, dialect: str) -> ColumnRead:
    return ColumnRead(old, lambda of: of + identifier(new, dialect), stands_for=new)


def superseded(old: str, new: str, dialect: str) -> ColumnRead:
    """Both columns exist, and the old one is no longer filled."""
    names = [identifier(name, dialect) for name in (new, old)]
    return ColumnRead(old, lambda of: f"coalesce({of}{names[0]}, {of}{names[1]})", stands_for=new)


def cast(column: str, to_type: str, dialect: str) -> ColumnRead:
    to_type = _castable(to_type, dialect)
    return ColumnRead(column, lambda of: f"cast({of}{identifier(column, dialect)} as {to_type})")


def emptied(column: str, of_type: str, dialect: str) -> ColumnRead:
    """The input will no longer have it."""
    of_type = _castable(of_type, dialect)
    return ColumnRead(column, lambda of: f"cast(null as {of_type})")


def _castable(kind: str, dialect: str) -> str:
    if not re.fullmatch(r"[\w ,()\[\]<>]+", kind):
        raise Refused(f"The type {kind} cannot be written in a cast.")
    return in_cast(kind, dialect)


def mapped(column: str, old_by_new: Mapping[str, str], dialect: str) -> ColumnRead:
    branches = " ".join(
        f"when {text_literal(new, dialect)} then {text_literal(old, dialect)}"
        for new, old in sorted(old_by_new.items())
    )
    name = identifier(column, dialect)
    return ColumnRead(column, lambda of: f"case {of}{name} {branches} else {of}{name} end")


def edit(
    code: str, relation: Relation, reads: Sequence[ColumnRead], columns: Sequence[str], dialect: str
) -> str:
    """Return the model's code, which is unchanged if it uses none of those columns.

    `columns` are all that the relation has now. Each mention is edited where it stands. If they
    cannot all be found, the relation is read through a subquery instead. Raises Refused if only
    a macro reads the relation.
    """
    sql = ModelSql(code, dialect)
    if not (places := sql.reads_of(relation)):
        raise Refused("It reads that table only through a macro.")
    found = [_in_place(sql, places, read) for read in reads]
    if any(each is None for each in found):
        found = [[_as_subquery(sql, place, relation, reads, columns) for place in places]]
    replacements = [replacement for each in found for replacement in each or []]
    for place, text in sorted(replacements, key=lambda each: each[0].start, reverse=True):
        code = code[: place.start] + text + code[place.stop :]
    return code


def _in_place(sql: ModelSql, places: list[range], read: ColumnRead) -> Replacements | None:
    """None unless every use of the column is in plain sight."""
    if sql.jinja_mentions(read.column) or not (tree := sql.parse()):
        return None
    try:
        scopes = traverse_scope(tree)
    except SqlglotError:
        return None
    names = {sql.masked[place.start : place.stop] for place in places}
    if len(names) != sum(table.name in names for table in tree.find_all(exp.Table)):
        return None
    trace = _Trace(names, read.column.lower())
    if trace.is_hidden(tree, scopes):
        return None
    uses = [column for scope in scopes for column in trace.uses(scope)]
    # A macro may name the column itself.
    if (not uses and sql.calls_macros) or any(map(_lends_its_name, uses)):
        return None
    return [_replacement(sql, column, read) for column in uses]


@dataclass(frozen=True)
class _Trace:
    """Follows a column from its table through every `select *`."""

    tables: set[str]
    column: str

    def carriers(self, scope: Scope) -> set[str]:
        """The aliases in its FROM that have the column as the table has it."""
        return {
            alias.lower()
            for alias, (_, source) in scope.selected_sources.items()
            if (self.passes_on(source) if isinstance(source, Scope) else source.name in self.tables)
        }

    def passes_on(self, scope: Scope) -> bool:
        if not isinstance(scope.expression, exp.Select):
            return False
        stars = [each for each in scope.expression.expressions if each.is_star]
        carriers = self.carriers(scope) if stars else set()
        return bool(carriers) and any(
            each.text("table").lower() in {"", *carriers} for each in stars
        )

    def is_hidden(self, tree: exp.Query, scopes: list[Scope]) -> bool:
        """Whether its values can matter at a place that does not name it as a column."""
        for scope in filter(self.passes_on, scopes):
            is_plain_input = scope.is_cte or scope.is_derived_table
            stars = scope.expression.find_all(exp.Star)
            has_options = any(any(star.args.values()) for star in stars)
            if not is_plain_input or scope.expression.args.get("distinct") or has_options:
                return True
        if any(join.method == "NATURAL" for join in tree.find_all(exp.Join)):
            return True
        if any(alias.columns for alias in tree.find_all(exp.TableAlias)):
            return True
        joined_on = (
            name for join in tree.find_all(exp.Join) for name in join.args.get("using") or []
        )
        if any(name.name.lower() == self.column for name in joined_on):
            return True
        # One that a subquery takes from the query around it.
        return any(
            column.table and column.table.lower() not in map(str.lower, scope.selected_sources)
            for scope in scopes
            for column in self._named(scope)
        )

    def uses(self, scope: Scope) -> list[exp.Column]:
        carriers = self.carriers(scope)
        return [
            column
            for column in (self._named(scope) if carriers else [])
            if column.table.lower() in {"", *carriers} and not _is_output_name(column)
        ]

    def _named(self, scope: Scope) -> list[exp.Column]:
        return [each for each in scope.find_all(exp.Column) if each.name.lower() == self.column]


def _is_output_name(column: exp.Column) -> bool:
    """A bare name in a query's ORDER BY means its output column, if it has one."""
    order = column.parent.parent if isinstance(column.parent, exp.Ordered) else None
    query = order and order.parent
    outputs = query.named_selects if isinstance(query, exp.Query) else []
    return not column.table and column.name.lower() in map(str.lower, outputs)


def _is_selected(node: exp.Expr) -> bool:
    return isinstance(node.parent, exp.Select) and node.arg_key == "expressions"


def _lends_its_name(column: exp.Column) -> bool:
    """PostgreSQL names `amount::int` and `(amount)` after the column."""
    node: exp.Expr = column
    while isinstance(node.parent, exp.Cast | exp.Paren):
        node = node.parent
    return node is not column and _is_selected(node)


def _replacement(sql: ModelSql, column: exp.Column, read: ColumnRead) -> tuple[range, str]:
    start, name = column.parts[0].meta["start"], column.this.meta
    text, end = read.expression(sql.code[start : name["start"]]), name["end"] + 1
    alias = f" as {sql.code[name['start'] : end]}" if _is_selected(column) else ""
    return range(start, end), text + alias


def _as_subquery(
    sql: ModelSql,
    place: range,
    relation: Relation,
    reads: Sequence[ColumnRead],
    columns: Sequence[str],
) -> tuple[range, str]:
    """It has the columns that the relation used to have, in their order."""
    if not re.search(r"(\bfrom|\bjoin|,)\s*\Z", sql.bare[: place.start], re.IGNORECASE):
        raise Refused("It names that table outside a FROM or JOIN.")
    by_name = {read.stands_for.lower(): read for read in reads}
    by_name |= {read.column.lower(): read for read in reads}
    selected = dict.fromkeys(
        f"{read.expression('')} as {identifier(read.column, sql.dialect)}"
        if (read := by_name.get(column.lower()))
        else identifier(column, sql.dialect)
        for column in columns
    )
    line = sql.code[sql.code.rfind("\n", 0, place.start) + 1 : place.start]
    margin = ("\r\n" if "\r\n" in sql.code else "\n") + line[: len(line) - len(line.lstrip())]
    listed = ",".join(f"{margin}        {each}" for each in selected)
    call = sql.code[place.start : place.stop]
    text = f"({margin}    select{listed}{margin}    from {call}{margin})"
    if _NO_ALIAS.match(sql.bare, place.stop):
        text += f" as {identifier(relation.name.lower(), sql.dialect)}"
    return place, text
