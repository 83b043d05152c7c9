"""What the steps that change a PostgreSQL table share."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import Q, QuerySet
from django.db.models.fields.json import KT
from django.utils import timezone

from approvals.kinds.base import frozen_connection
from catalog.models import Asset, Connection
from catalog.selectors import assets
from connectors.errors import ConnectorError
from connectors.postgres import PostgresConnection
from connectors.sql import table_parts
from connectors.sql_changes import Counts
from core.errors import Invalid
from core.prepared import prepared
from core.schemas import at_field
from core.text import counted, listing
from receipts.proof.records import Rehearsal


def writable(asset: Asset) -> tuple[Connection, PostgresConnection]:
    connection = asset.connection
    with at_field("asset"):
        if not connection or not isinstance(config := connection.connector, PostgresConnection):
            raise Invalid(
                f"The asset {asset} is not a table on a PostgreSQL connection. If it should be, "
                "give it a `connection` in the settings: an import sets none."
            )
        if not config.write_url:
            raise Invalid(f"The connection “{connection.name}” has no write_url to change it with.")
    return connection, config


@contextmanager
def rehearsing(field: str) -> Iterator[None]:
    with at_field(field):
        try:
            yield
        except ConnectorError as error:
            raise Invalid(f"It could not be rehearsed. {error}") from None


def rehearsed(connection: Connection, summary: str, **found: str) -> Rehearsal:
    frozen = frozen_connection(connection)
    return Rehearsal(summary=summary, at=timezone.now(), connection=frozen, found=found)


def findings(rehearsal: Rehearsal | None, connection: Connection) -> dict[str, str]:
    if rehearsal is None or rehearsal.connection != frozen_connection(connection):
        raise Invalid("Its connection changed after it was rehearsed. Send it again.")
    return rehearsal.found


def assets_of(connection: Connection, table: str) -> list[Asset]:
    """Every asset that could be this table, on any connection to its database.

    A name that might mean it counts, because that only ever adds an approver.
    """
    wanted = [part.lower() for part in table_parts(table)]
    addresses = connection.config["url"], connection.config["write_url"]
    alike = _named_like(wanted[-1].partition('"')[0], *addresses)
    found = [asset for asset in alike if _may_be(asset, wanted)]
    if not found:
        raise Invalid(
            f"No asset is the table {table} on “{connection.name}”, so nobody could approve "
            "changing it. List it under `assets` in the settings, with that `connection`."
        )
    return found


@prepared
def _named_like(ending: str, url: str, write_url: str) -> QuerySet[Asset]:
    connections = Connection.objects.alias(url=KT("config__url"), write_url=KT("config__write_url"))
    same_database = connections.filter(Q(url=url) | Q(write_url=write_url))
    named = Q(table__icontains=ending) | Q(table="", name__icontains=ending)
    return assets().filter(named, connection__in=same_database).order_by("pk")


def _may_be(asset: Asset, wanted: list[str]) -> bool:
    try:
        parts = [part.lower() for part in table_parts(asset.table_name)][-2:]
    except ValueError:
        return False
    return parts == wanted[-len(parts) :]


def in_words(counts: Counts, verbs: tuple[str, str, str]) -> str:
    numbers = (counts.added, counts.changed, counts.deleted)
    said = [f"{verb} {counted(n, 'row')}" for verb, n in zip(verbs, numbers, strict=True) if n]
    return listing(said) or f"{verbs[1]} no rows"


WOULD = ("add", "change", "delete")
DID = ("added", "changed", "deleted")
