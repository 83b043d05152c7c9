from core.errors import SpellbookError


class ConnectorError(SpellbookError):
    """Its text is safe to store. It holds no row, no secret and nothing from the driver."""


class NoSuchTable(ConnectorError):
    pass


class Unreachable(ConnectorError):
    """Asking for less would fail too: the system is away, refuses us, or ran out of time."""
