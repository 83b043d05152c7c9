from collections.abc import Mapping
from datetime import timedelta
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import Field

from core.durations import Duration
from core.schemas import Input
from core.text import Line


class Deprecation(NamedTuple):
    text: str
    """Finishes the sentence "The connection …"."""
    remedy: str


class Connector(Input):
    """One entry under `connections`. Each kind narrows `kind` to its own name."""

    label: ClassVar[str]
    name: Line
    kind: str
    test_every: ClassVar[timedelta] = timedelta(hours=1)

    def test(self) -> str:
        """Try it, changing nothing. Finish the sentence "The connection …", or raise."""
        raise NotImplementedError

    def replacing(self, stored: Mapping[str, Any]) -> Self:
        """What to save over `stored`, which is empty for a new connection. May raise Invalid."""
        return self

    def deprecation(self) -> Deprecation | None:
        """Something in its settings that the vendor is withdrawing."""
        return None


class Readable(Connector):
    """A system that holds assets, and that checks measure them in."""

    url: str
    timeout: Duration = Field(timedelta(seconds=60), description="For each query.")

    @property
    def seconds(self) -> int:
        return max(1, round(self.timeout.total_seconds()))

    @property
    def address(self) -> str:
        """Identifies the data that a table's name refers to. Checks freeze it (rule 9)."""
        return self.url

    def at(self, address: str) -> Self:
        """Today's connection, pointed where it was when `address` was frozen."""
        return self.model_copy(update={"url": address})
