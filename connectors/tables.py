"""A table's identity, as far as a tool states it."""

from dataclasses import dataclass

from connectors.sql import table_parts

_SAME_STORE = {
    "postgresql": "postgres",
    "alloydb": "postgres",
    "timescaledb": "postgres",
    "databricks": "spark",
    "unitycatalog": "spark",
    "hive": "spark",
    "awsathena": "athena",
    "mssql": "sqlserver",
    "synapse": "sqlserver",
    "fabric": "sqlserver",
}


@dataclass(frozen=True)
class Table:
    """In lower case. What the tool leaves unsaid is empty."""

    name: str
    """schema.table"""
    database: str = ""
    store: str = ""
    """The kind of system, such as snowflake."""
    host: str = ""

    @classmethod
    def of(cls, parts: list[str], store: str = "", host: str = "") -> "Table | None":
        parts = [part.strip('`"[]').lower() for part in parts if part]
        if len(parts) < 2:
            return None
        store = _SAME_STORE.get(store.lower(), store.lower())
        return cls(".".join(parts[-2:]), ".".join(parts[:-2]), store, host.lower())

    @classmethod
    def parse(cls, name: str, store: str = "", host: str = "") -> "Table | None":
        try:
            return cls.of(table_parts(name), store, host)
        except ValueError:
            return None

    @property
    def full_name(self) -> str:
        return f"{self.database}.{self.name}" if self.database else self.name

    def may_be(self, other: "Table") -> bool:
        stated = [
            (self.database, other.database),
            (self.store, other.store),
            (self.host, other.host),
        ]
        return self.name == other.name and all(a == b for a, b in stated if a and b)


Columns = list[list[str]]
"""Each column's name, in lower case, and its type, in the table's order."""
