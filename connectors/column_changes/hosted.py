"""A column's change on Snowflake, BigQuery or Databricks, for its owner to run."""

from functools import partial
from typing import cast

from sqlglot import exp

from connectors.column_changes import types
from connectors.column_changes.scripts import (
    Alteration,
    ColumnChange,
    Script,
    ScriptWriter,
    as_sql,
    differences,
    kept_name,
    unused,
)
from connectors.errors import Refused
from connectors.formats.sql import dotted
from connectors.translation.column_types import in_cast
from connectors.warehouses.hosted import HostedReader, HostedWarehouse

_COLUMN_MAPPING = "SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
_MAPPING_NOTE = (
    "Delta needs column mapping for this, which the rollback leaves on. Older clients and streams "
    "that read the table may need changes."
)
_COPY_NOTE = (
    "Pause what writes the table, and run it as a role that sees every row unmasked. The column's "
    "default, comment, tags and masking policy stay with the kept column, so give the new one its "
    "own before the UPDATE."
)


class _Writer(ScriptWriter):
    def __init__(self, reader: HostedReader, name: str) -> None:
        table, columns = reader.find_table(name)
        self.reader, self.dialect = reader, reader.dialect
        full_name = dotted([table.catalog, table.db, table.name])
        super().__init__(
            full_name, table.sql(self.dialect), columns, reader.required_columns(table)
        )

    def quote(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def fold(self, name: str) -> str:
        return self.reader.fold(name)

    def not_null(self, verb: str, column: str, was: str) -> list[str]:
        if (verb, self.dialect) == ("SET", "bigquery"):  # It has no such statement.
            return []
        return super().not_null(verb, column, was)

    def _cast(self, column: str, kind: str) -> str:
        to = types.parse_type(in_cast(kind, self.dialect), self.dialect)
        return exp.Cast(this=exp.column(column, quoted=True), to=to).sql(self.dialect)

    def retype(self, column: str, kind: str) -> Script:
        """Few types can be changed in place there, and none changed back, so it is copied."""
        old, name = self.columns[column], self.quote(column)
        if self.reader.dialect != "snowflake" and types.is_same(kind, old, self.dialect):
            raise Refused(f"{column} is already {old}.")
        kept = kept_name(column, self.columns, self.fold)
        new = unused(column + self.fold("__new"), self.columns)
        update = f"UPDATE {self.table_sql} SET"
        forward, rollback = self.both_ways(
            {column: old, kept: ""},
            {column: kind, kept: old},
            # The cast comes first, so that a value which it refuses leaves the column as it is.
            [
                self.add_column(new, kind),
                f"{update} {self.quote(new)} = {self._cast(column, kind)} WHERE TRUE",
                *self.not_null("DROP", column, column),
                self.rename_column(column, kept),
                self.rename_column(new, column),
                *self.not_null("SET", column, column),
            ],
            [
                f"{update} {self.quote(kept)} = {self._cast(column, old)}"
                f" WHERE {self._cast(kept, kind)} IS DISTINCT FROM {name}",
                self.drop_column(column),
                self.rename_column(kept, column),
                *self.not_null("SET", column, column),
            ],
        )
        loss = f"It can lose data, so the old values are kept in {kept} until that is purged."
        cut = f"A value written since is cast to {old}, which can round or cut it."
        return Script(
            forward=forward.model_copy(update={"loss": loss}),
            rollback=rollback.model_copy(update={"loss": cut}),
            notes=[_COPY_NOTE],
        )


def write_script(connection: HostedWarehouse, table: str, change: ColumnChange) -> Script:
    dialect = connection.kind
    kind = change.type and types.in_dialect(change.type, dialect)
    with connection.reader(connection.seconds) as reader:
        writer = _Writer(cast(HostedReader, reader), table)
    script = writer.write(change, kind)
    notes = list(script.notes)
    forward = script.forward.statements
    rollback = script.rollback.statements if script.rollback else []
    if dialect == "databricks":
        (rollback if change.change == "add" else forward).insert(0, writer.alter(_COLUMN_MAPPING))
        notes += [_MAPPING_NOTE] * (change.change != "add")
    is_required = change.column.lower() in map(str.lower, writer.required)
    if dialect == "bigquery" and is_required and change.change in ("drop", "retype"):
        notes.append(f"BigQuery cannot make {change.column} REQUIRED again.")
    whole = {"sql": as_sql(forward), "rollback_sql": as_sql(rollback), "notes": notes}
    return script.model_copy(update=whole)


def compare(connection: HostedWarehouse, table: str, expected: dict[str, str]) -> list[str]:
    """How the table's columns now differ from `expected`."""
    with connection.reader(connection.seconds) as reader:
        _, columns = reader.find_table(table)
    return differences(expected, columns, partial(types.is_same, dialect=connection.kind))


def script_for_rollback(rollback: Alteration) -> Script:
    return Script(forward=rollback, rollback=None, sql=as_sql(rollback.statements))
