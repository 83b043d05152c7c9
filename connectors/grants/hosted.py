"""What grants share on the hosted warehouses, where each call commits by itself."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Generic, Literal, NamedTuple, TypeVar, cast

from sqlglot import exp

from connectors.errors import ConnectorError, Unreachable
from connectors.formats.sql import dotted, table_parts
from connectors.grants.base import (
    GONE,
    Access,
    GrantClient,
    Preview,
    State,
    Terms,
    lost_in_a_rebuild,
)
from connectors.sql_changes.attempts import NotApplied
from connectors.warehouses.hosted import MAX_SUGGESTIONS, HostedReader, HostedWarehouse, information
from core.text import short_listing

Hosted = TypeVar("Hosted", bound=HostedWarehouse)
MAX_NAMED = 5


class HostedGrants(GrantClient, Generic[Hosted]):
    def __init__(self, connection: Hosted) -> None:
        super().__init__()
        self.connection = connection
        self.timeout = connection.seconds

    @cached_property
    def reader(self) -> HostedReader:
        return cast(HostedReader, self.enter_context(self.connection.reader(self.timeout)))

    def find_table(self, name: str) -> tuple[str, list[str]]:
        table, types = self.reader.find_table(name)
        return dotted([table.catalog, table.db, table.name]), list(types)

    def tables_beside(self, table: str) -> list[str]:
        database, schema, _ = table_parts(table)
        query = exp.select("table_name").from_(information(database, "tables"))
        rows = self.reader.rows(query.where(exp.column("table_schema").eq(schema)), MAX_SUGGESTIONS)
        return [dotted([database, schema, name]) for (name,) in rows]

    @abstractmethod
    def ends_at(self, access: Access, attempt: str) -> datetime | None:
        """Read back the deadline of a complete grant. None if there is no such grant."""

    @abstractmethod
    def create(self, access: Access, attempt: str, terms: Terms) -> None: ...

    def grant(self, access: Access, attempt: str, terms: Terms) -> None:
        try:
            if self.ends_at(access, attempt):  # A restore lost the record of it.
                return
            self.create(access, attempt, terms)
            if not self.ends_at(access, attempt):
                raise ConnectorError("The warehouse took the grant, but does not show it.")
        except Unreachable:
            raise
        except ConnectorError as error:
            raise NotApplied(str(error)) from None

    def was_granted(self, access: Access, attempt: str) -> bool:
        return self.ends_at(access, attempt) is not None

    def deadline(self, access: Access, attempt: str, default: datetime) -> datetime | None:
        return self.ends_at(access, attempt)


class Right(NamedTuple):
    """One privilege on one object."""

    privilege: str
    on: Literal["database", "catalog", "schema", "table"]
    name: tuple[str, ...]

    def __str__(self) -> str:
        kind = "" if self.on == "table" else f"{self.on} "
        return f"{self.privilege.replace('_', ' ')} on {kind}{dotted(list(self.name))}"


def in_words(rights: Sequence[Right]) -> str:
    return short_listing([str(right) for right in rights], MAX_NAMED)


class Grantee(NamedTuple):
    name: str
    """As the warehouse spells it. It finds the same grantee again."""
    id: str
    """How the warehouse's commands refer to it."""
    shared_with: str = ""
    """Who else gets what it gets."""


class RoleGrants(HostedGrants[Hosted]):
    """Each grant is a role or group. The grantee joins it last, so no part gives access alone."""

    @abstractmethod
    def rights(self, access: Access) -> list[Right]: ...

    @abstractmethod
    def find_grantee(self, name: str) -> Grantee:
        """Refuse one that stands for everyone, or for Spellbook itself."""

    @abstractmethod
    def held_by(self, grantee: Grantee, rights: list[Right]) -> set[Right]:
        """Those of `rights` that it has, in any way."""

    @abstractmethod
    def create_role(self, attempt: str, terms: Terms) -> None: ...

    @abstractmethod
    def lacking(self, attempt: str, rights: list[Right]) -> list[Right]:
        """Those of `rights` that the grant's role does not have."""

    @abstractmethod
    def give(self, attempt: str, rights: list[Right]) -> None: ...

    @abstractmethod
    def add_member(self, attempt: str, grantee: Grantee) -> None: ...

    def preview(self, access: Access) -> Preview:
        rights, grantee = self.rights(access), self.find_grantee(access.role)
        held = self.held_by(grantee, rights)
        adds = [str(right) for right in rights if right not in held]
        if adds and grantee.shared_with:
            adds.append(f"the same for {grantee.shared_with}")
        has_already = [str(right) for right in rights if right in held and right.on == "table"]
        return Preview(adds, has_already, grantee.name)

    def create(self, access: Access, attempt: str, terms: Terms) -> None:
        rights, grantee = self.rights(access), self.find_grantee(access.role)
        self.create_role(attempt, terms)
        # Even what the grantee has now, since that may come from a grant that ends sooner.
        self._give_and_confirm(attempt, rights)
        self.add_member(attempt, grantee)

    def _give_and_confirm(self, attempt: str, rights: list[Right]) -> None:
        self.give(attempt, rights)
        if lacking := self.lacking(attempt, rights):
            raise ConnectorError(f"The warehouse did not give {in_words(lacking)}.")

    def keep_in_force(
        self, access: Access, attempt: str, terms: Callable[[], Terms], obstacle: str
    ) -> State:
        if not self.ends_at(access, attempt):
            return GONE
        if not (lost := self.lacking(attempt, self.rights(access))):
            return State("in_force")
        cause = lost_in_a_rebuild(in_words(lost))
        if obstacle:
            return State("interrupted", f"{cause} {obstacle}")
        try:
            self._give_and_confirm(attempt, lost)
        except Unreachable:
            raise
        except ConnectorError as error:
            return State("interrupted", f"{cause} {error}")
        return State("reapplied", cause)
