"""A change to one column as it is asked for, and the SQL that it comes to."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from connectors.errors import Refused
from core.errors import unknown
from core.schemas import Input
from core.text import Line, OptionalLine

KEPT_SUFFIX = "__old"
MAX_NAME_BYTES = 63  # PostgreSQL cuts a longer one without an error.
Verb = Literal["add", "rename", "retype", "drop", "purge"]
Columns = Mapping[str, str]
"""Types by name. Where it says what is expected, an empty type means that there is no column."""

_NEW_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,62}")
_TYPE = re.compile(r"[A-Za-z][\w ,.:()\[\]<>]*")
_NEEDS = {"add": "type", "retype": "type", "rename": "new_name"}


def is_kept(column: str) -> bool:
    """Whether it holds the old values of a column that was dropped or retyped."""
    return column.lower().endswith(KEPT_SUFFIX)


class ColumnChange(Input):
    change: Verb = Field(
        description="A drop, and a retype that can lose data, keep the old column as "
        f"NAME{KEPT_SUFFIX}. A later purge of that column deletes it for good."
    )
    column: Line
    new_name: OptionalLine = Field("", description="For a rename.")
    type: OptionalLine = Field("", description="For an add or a retype, in the table's dialect.")

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        for field in ("new_name", "type"):
            if bool(getattr(self, field)) != (is_needed := _NEEDS.get(self.change) == field):
                needs = "needs a" if is_needed else "takes no"
                raise ValueError(f"To {self.change} a column {needs} {field.replace('_', ' ')}.")
        name = self.column if self.change == "add" else self.new_name
        if name and not _NEW_NAME.fullmatch(name):
            raise ValueError("A new name is up to 63 letters, digits and underscores.")
        if self.type and not _TYPE.fullmatch(self.type):
            raise ValueError(f"“{self.type}” is not the name of a type.")
        if self.change == "purge" and not is_kept(self.column):
            raise ValueError(
                f"Only a kept column, NAME{KEPT_SUFFIX}, can be purged. Drop it first."
            )
        return self

    def in_words(self, table: str) -> str:
        return {
            "add": f"Add {self.column} to {table}, as {self.type}",
            "rename": f"Rename {self.column} of {table} to {self.new_name}",
            "retype": f"Change {self.column} of {table} to {self.type}",
            "drop": f"Drop {self.column} from {table}",
            "purge": f"Delete {self.column} from {table} for good",
        }[self.change]


class Alteration(BaseModel, frozen=True):
    """One direction of a change."""

    table: str
    statements: list[str]
    before: dict[str, str]
    after: dict[str, str]
    loss: str = ""
    """A sentence on what it loses, if it can lose anything."""
    retypes: str = ""
    """The column whose type it changes in place."""
    removes: str = ""
    """The column that it deletes."""
    hides: str = ""
    """The column that it keeps under another name, and that is no longer filled."""


class Script(BaseModel, frozen=True):
    forward: Alteration
    rollback: Alteration | None
    """None if it cannot be undone."""
    notes: list[str] = []
    sql: str = ""
    rollback_sql: str = ""
    """These two are whole, with whatever the dialect needs around the statements."""
    also_changes: list[str] = []
    """Partitions, and views that are rebuilt."""
    stale_views: list[str] = []
    """Those that would go on reading a hidden column."""


def as_sql(statements: list[str]) -> str:
    return "\n".join(f"{statement};" for statement in statements)


def existing(name: str, columns: Columns) -> str:
    """The column, as the table spells it."""
    alike = [each for each in columns if each.lower() == name.lower()]
    if name not in columns and len(alike) != 1:
        raise Refused(unknown("column", name, columns))
    return name if name in columns else alike[0]


def unused(name: str, columns: Columns) -> str:
    if name.lower() in map(str.lower, columns):
        remedy = " Purge it first." if is_kept(name) else ""
        raise Refused(f"The table already has a column {name}.{remedy}")
    return name


def kept_name(column: str, columns: Columns, fold: Callable[[str], str]) -> str:
    stem = column.encode()[: MAX_NAME_BYTES - len(KEPT_SUFFIX)].decode(errors="ignore")
    return unused(stem + fold(KEPT_SUFFIX), columns)


def differences(
    expected: Columns, found: Columns, is_same: Callable[[str, str], bool] = str.__eq__
) -> list[str]:
    """A clause for each column that is not as expected."""
    folded, said = {name.lower(): kind for name, kind in found.items()}, []
    for name, wanted in expected.items():
        kind = found.get(name) or folded.get(name.lower())
        if kind and not wanted:
            said.append(f"{name} is there")
        elif wanted and not kind:
            said.append(f"{name} is missing")
        elif kind and not is_same(wanted, kind):
            said.append(f"{name} is {kind}, not {wanted}")
    return said


class ScriptWriter:
    """The changes that every dialect writes alike. A subclass adds `retype`."""

    def __init__(self, table: str, table_sql: str, columns: Columns, required: set[str]) -> None:
        self.table = table
        self.table_sql = table_sql
        self.columns = columns
        self.required = required

    def quote(self, name: str) -> str:
        raise NotImplementedError

    def fold(self, name: str) -> str:
        """As the warehouse stores a name that is written without quotes."""
        raise NotImplementedError

    def retype(self, column: str, kind: str) -> Script:
        raise NotImplementedError

    def write(self, change: ColumnChange, kind: str) -> Script:
        """`kind` is the change's type, as the warehouse writes it."""
        if change.change == "add":
            return self.add(unused(self.fold(change.column), self.columns), kind)
        column = existing(change.column, self.columns)
        match change.change:
            case "rename":
                return self.rename(column, unused(self.fold(change.new_name), self.columns))
            case "retype":
                return self.retype(column, kind)
            case "drop":
                return self.drop(column)
        return self.purge(column)

    def alter(self, clause: str) -> str:
        return f"ALTER TABLE {self.table_sql} {clause}"

    def add_column(self, column: str, kind: str) -> str:
        return self.alter(f"ADD COLUMN {self.quote(column)} {kind}")

    def drop_column(self, column: str) -> str:
        return self.alter(f"DROP COLUMN {self.quote(column)}")

    def rename_column(self, old: str, new: str) -> str:
        return self.alter(f"RENAME COLUMN {self.quote(old)} TO {self.quote(new)}")

    def not_null(self, verb: str, column: str, was: str) -> list[str]:
        """Nothing, unless the column `was` is required."""
        clause = f"ALTER COLUMN {self.quote(column)} {verb} NOT NULL"
        return [self.alter(clause)] if was in self.required else []

    def both_ways(
        self, before: Columns, after: Columns, forward: list[str], rollback: list[str]
    ) -> tuple[Alteration, Alteration]:
        old, new = dict(before), dict(after)
        return (
            Alteration(table=self.table, statements=forward, before=old, after=new),
            Alteration(table=self.table, statements=rollback, before=new, after=old),
        )

    def add(self, column: str, kind: str) -> Script:
        forward, rollback = self.both_ways(
            {column: ""},
            {column: kind},
            [self.add_column(column, kind)],
            [self.drop_column(column)],
        )
        lost = {"loss": f"Whatever has been written to {column} is lost.", "removes": column}
        return Script(forward=forward, rollback=rollback.model_copy(update=lost))

    def rename(self, old: str, new: str) -> Script:
        kind = self.columns[old]
        forward, rollback = self.both_ways(
            {old: kind, new: ""},
            {old: "", new: kind},
            [self.rename_column(old, new)],
            [self.rename_column(new, old)],
        )
        return Script(forward=forward, rollback=rollback)

    def drop(self, column: str) -> Script:
        kept, kind = kept_name(column, self.columns, self.fold), self.columns[column]
        forward, rollback = self.both_ways(
            {column: kind, kept: ""},
            {column: "", kept: kind},
            [*self.not_null("DROP", column, column), self.rename_column(column, kept)],
            [self.rename_column(kept, column), *self.not_null("SET", column, column)],
        )
        loss = (
            f"Dropping {column} loses data, so its values are kept in {kept} until that is purged."
        )
        hidden = forward.model_copy(update={"loss": loss, "hides": column})
        if self.not_null("SET", column, column):
            needs = f"Before a rollback, rows added since need a value in {kept}."
            return Script(forward=hidden, rollback=rollback, notes=[needs])
        return Script(forward=hidden, rollback=rollback)

    def purge(self, column: str) -> Script:
        forward, _ = self.both_ways(
            {column: self.columns[column]}, {column: ""}, [self.drop_column(column)], []
        )
        loss = f"The values in {column} are lost, and with them the rollback that kept them."
        return Script(
            forward=forward.model_copy(update={"loss": loss, "removes": column}), rollback=None
        )
