"""A connection that is reached through a vendor's optional driver."""

import logging
from importlib import import_module
from typing import Any, ClassVar

from connectors.base import Connector
from connectors.errors import Unreachable
from core import secrets


class DriverConnector(Connector):
    extra: ClassVar[str] = ""
    """The package extra that installs its driver, if that is not named after its kind."""

    def driver(self, module: str) -> Any:
        # Drivers log their errors, and those can quote a row (rule 13).
        log = logging.getLogger(module)
        log.propagate, log.handlers = False, [logging.NullHandler()]
        try:
            return import_module(module)
        except ImportError:
            raise Unreachable(
                f"The driver for “{self.name}” is not installed."
                " Install Spellbook again from the same source, with that extra:"
                f" '.[{self.extra or self.kind}]' in a checkout."
            ) from None

    def secret(self, reference: str) -> str:
        try:
            value = secrets.resolve(reference)
        except secrets.MissingSecret as error:
            raise Unreachable(str(error)) from None
        # Given no credentials, a driver would go looking for others.
        if not value:
            raise Unreachable(f"The secret {reference} is empty.")
        return value
