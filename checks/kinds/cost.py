from decimal import Decimal
from typing import Literal

from checks.kinds.base import BaseCheck

PREFIX = "cost:"


class Cost(BaseCheck):
    """Spellbook lists one for a jump in cost or a saving, and judges it as it reads the spend.

    It holds its limit and its prices, so neither a new normal nor a discount can make it pass.
    """

    kind: Literal["cost"]
    title: str
    per: Literal["build", "day"]
    before: Decimal
    at_most: Decimal
    currency: str
    prices: dict[str, Decimal]
    """By unit."""
    per_month: Decimal
    """How many builds or days a month has."""
    estimate: Decimal
    """Of a month's saving."""
    data_checks: list[str]
    """Checks that a fix must leave passing. Every proposal that rests on this one has them too."""

    is_listable = is_about_data = False
    shape = "cost"

    @property
    def is_runnable(self) -> bool:
        return False

    def expectation(self) -> str:
        return self.title
