"""What is wrong with the access that warehouses hold, as pairs of problem and remedy."""

from collections.abc import Iterator

from core.errors import SpellbookError
from core.text import listing
from steps.grant import orphans
from steps.grant.access import live_grants


def problems() -> Iterator[tuple[str, str]]:
    for connection in orphans.writable_connections().order_by("name"):
        try:
            roles = orphans.scan(connection)
        except SpellbookError as error:
            yield f"The grants on “{connection.name}” could not be read.", str(error)
            continue
        if roles:
            yield (
                f"“{connection.name}” holds grants with no known deadline: {listing(roles)}.",
                "Spellbook 0.1.0 made them. Unless another installation uses this warehouse, "
                "revoke each from its members, as the role that writes.",
            )
    for orphan in orphans.live_orphans():
        deadline = f"{orphan.expires_at:%Y-%m-%d %H:%M} UTC"
        yield (
            f"“{orphan.connection.name}” holds a grant whose approval is not in this database, "
            f"as after a restore: {orphan.description}.",
            orphan.error
            or f"The workers revoke it at {deadline}, or sooner from the Changes page.",
        )
    for grant in live_grants():
        case = grant.step.proposal.case
        if grant.is_overdue:
            yield f"The access of {case} is overdue to be revoked.", grant.error
        elif grant.interruption:
            yield f"The access of {case} may not be in force.", grant.interruption
