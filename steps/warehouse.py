"""What the steps that change a PostgreSQL table share."""

import secrets

from approvals.targets import frozen_connection
from catalog.models import Asset, Connection
from catalog.table_assets import assets_among
from connectors.sql_changes import Counts, Footprint, Table
from connectors.warehouses.postgres import PostgresConnection
from core.errors import Invalid
from core.schemas import at_field
from core.text import counted, listing
from receipts.proof.records import Preview, commitment

WITHHELD_NOTICE = "Until it is approved, only the owners of its tables see how many rows."


def writable(asset: Asset) -> tuple[Connection, PostgresConnection]:
    connection = asset.connection
    with at_field("asset"):
        if not connection or not isinstance(config := connection.connector, PostgresConnection):
            raise Invalid(
                f"The asset {asset} is not a table on a PostgreSQL connection. If it should be, "
                "give it a `connection` in the settings."
            )
        if not config.write_url:
            raise Invalid(f"The connection “{connection.name}” has no write_url to change it with.")
    return connection, config


def findings(preview: Preview | None, connection: Connection) -> dict[str, str]:
    if preview is None or preview.connection != frozen_connection(connection):
        raise Invalid("Its connection changed after its dry run. Send it again.")
    return preview.found


def footprint_of(preview: Preview | None, table: str) -> Footprint:
    """A preview made by 0.1.0 knows only the table that the step names."""
    if preview and "footprint" in preview.found:
        return Footprint.model_validate_json(preview.found["footprint"])
    return Footprint(writes=(Table(name=table),))


def assets_used(connection: Connection, footprint: Footprint) -> tuple[list[Asset], list[Asset]]:
    """The assets that a step can change, and those that it only reads."""
    changed = assets_among(connection, footprint.writes, "changing")
    read = assets_among(connection, footprint.reads, "reading")
    return changed, [asset for asset in read if asset not in changed]


def assets_of(connection: Connection, table: str) -> list[Asset]:
    return assets_among(connection, [Table(name=table)], "changing")


def in_words(counts: Counts, verbs: tuple[str, str, str]) -> str:
    numbers = (counts.added, counts.changed, counts.deleted)
    said = [f"{verb} {counted(n, 'row')}" for verb, n in zip(verbs, numbers, strict=True) if n]
    return listing(said) or f"{verbs[1]} no rows"


def indirect_in_words(counts: Counts, verbs: tuple[str, str, str]) -> str:
    return listing(f"{in_words(each, verbs)} in {table}" for table, each in counts.indirect.items())


WOULD = ("add", "change", "delete")
DID = ("added", "changed", "deleted")


def withhold(preview: Preview, public: str) -> Preview:
    """Hide its summary behind `public`. The salt keeps a count from being guessed from a digest."""
    hidden = {"withheld": preview.summary, "salt": secrets.token_hex(16)}
    return preview.model_copy(update={"summary": f"{public} {WITHHELD_NOTICE}", **hidden})


def commitment_to(preview: Preview | None) -> str:
    """What a step's content holds in place of what is withheld, so that approvals cover it."""
    return commitment(preview.salt, preview.withheld) if preview and preview.salt else ""
