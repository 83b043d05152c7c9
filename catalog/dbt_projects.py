"""How a dbt project's connection, its warehouse and its assets find each other.

A project's definitions and edges have the origin `dbt:NAME`. Its `dbt_core` connection has that
NAME as `project_name`, and names the connection that holds its tables as `warehouse`.
"""

from django.db.models import QuerySet

from catalog.models import Asset, Connection, Definition

ORIGIN_PREFIX = "dbt:"


def project_connections() -> QuerySet[Connection]:
    known = Connection.objects.filter(kind="dbt_core", config__has_key="project_name")
    return known.order_by("name")


def connection_for_origin(origin: str) -> Connection | None:
    name = origin.removeprefix(ORIGIN_PREFIX)
    return project_connections().filter(config__project_name=name).first()


def origin_of(connection: Connection) -> str:
    return ORIGIN_PREFIX + str(connection.config["project_name"])


def warehouse_of(connection: Connection) -> Connection | None:
    return Connection.objects.filter(name=connection.config.get("warehouse", "")).first()


def dbt_definitions() -> QuerySet[Definition]:
    return Definition.objects.filter(origin__startswith=ORIGIN_PREFIX)


def built_definitions() -> QuerySet[Definition]:
    """Models, seeds and snapshots."""
    return dbt_definitions().filter(key__regex=r"^(model|seed|snapshot)\.")


def origins_defining(asset: Asset) -> list[str]:
    """The project that builds it, and then those that read it as a source."""
    defined = dbt_definitions().filter(asset=asset).values_list("key", "origin")
    ordered = sorted(defined, key=lambda row: (row[0].startswith("source."), row))
    return [origin for _, origin in ordered]


def connection_for_asset(asset: Asset) -> Connection | None:
    return next(filter(None, map(connection_for_origin, origins_defining(asset))), None)
