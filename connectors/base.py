from datetime import timedelta

from core.durations import Duration
from core.schemas import Input
from core.text import Line


class Connector(Input):
    """One entry under `connections`. Each kind narrows `kind` to its own name."""

    name: Line
    kind: str

    def test(self) -> str:
        """Try it, changing nothing. Finish the sentence "The connection …", or raise."""
        raise NotImplementedError


class Readable(Connector):
    """A system that holds assets, and that checks measure them in."""

    timeout: Duration = timedelta(seconds=60)
