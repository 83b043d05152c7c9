"""A statement as a step: Spellbook's where it may run it, and otherwise the owner's."""

from approvals.proposals import levels
from approvals.step_kind import Fields
from catalog.models import Asset
from checks.tables import Table
from connectors.dbt.edits.model_sql import identifier
from connectors.warehouses.postgres import PostgresConnection


def can_run_sql(asset: Asset) -> bool:
    connector = asset.connection and asset.connection.connector
    can_write = isinstance(connector, PostgresConnection) and bool(connector.write_url)
    return can_write and not levels.why_not_run([asset])


def sql_name(table: Table) -> str:
    parts = table.sql.parts[-2:]
    return ".".join(identifier(part.name, table.reader.dialect) for part in parts)


def sql_step(key: str, title: str, asset: Asset, statement: str) -> Fields:
    step = {"key": key, "title": title, "asset": asset.name}
    if can_run_sql(asset):
        return step | {"kind": "sql", "statement": statement}
    return step | {
        "kind": "manual",
        "instructions": f"Keep a copy of the rows that this deletes, and run it:\n\n{statement}",
        "undo": "Insert the rows again from the copy.",
    }
