from catalog.models import Connection
from core.errors import Invalid
from core.schemas import at_field
from integrations.models import Service

_ONLY_ONE = ("slack", "email")


def register_service(name: str) -> None:
    connection = Connection.objects.get(name=name)
    existing = Service.of_kind(connection.kind)
    with at_field("name"):
        if connection.kind in _ONLY_ONE and existing and existing.connection != connection:
            raise Invalid(
                f"There is already a {connection.kind} connection, “{existing.connection.name}”, "
                "and there can be only one. Use that name."
            )
    Service.objects.get_or_create(connection=connection)
