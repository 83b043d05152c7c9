"""Rows are loaded twice, and a scan opens the incident.

In a `scan` case the owner deletes the copies unasked, and a second scan ends the incident. In a
`draft` case Spellbook proposes to delete them. In a dbt project it previews that, and rebuilds.
"""

from itertools import count

from benchmarks.chaos import estate
from benchmarks.chaos.cluster import Door
from benchmarks.chaos.estate import DOMAIN, OWNER, Case, Json
from benchmarks.chaos.people import People, Script

ROWS, COPIES = 200, 80
URL_VARIABLE = "WATCHED_URL"
# Spellbook scans one table of a connection at a time.
CONNECTIONS = [f"watched-{number}" for number in range(4)]
MODELLED = "modelled"
"""The connection of the dbt project."""


def connection(name: str) -> Json:
    """No scan comes by the clock, so each read has a known cause."""
    limits = {"monitors": "on", "scan_every": "3650d", "scan_time_per_day": "1d", "timeout": "5m"}
    addresses = {"url": f"${{{URL_VARIABLE}}}", "write_url": "${WAREHOUSE_WRITE_URL}"}
    return {"name": name, "kind": "postgres"} | limits | addresses


def settings(cases: list[Case]) -> Json:
    watched = [case for case in cases if case.is_found_by_a_scan]
    return {
        "connections": [connection(name) for name in CONNECTIONS[: len(watched)]],
        "domains": [DOMAIN | {"name": "by-hand", "autonomy": "L0"}],
        "assets": [
            {"name": case.own_table, "owner": OWNER}
            | {"domain": "by-hand" if case.scenario == "scan" else "calm"}
            | {"connection": MODELLED if case.uses_dbt else CONNECTIONS[nth % len(CONNECTIONS)]}
            for nth, case in enumerate(watched)
        ],
    }


def tables(cases: list[Case]) -> list[str]:
    rows = f"SELECT n AS id, 1000 + n * 37 % 200 AS cents FROM generate_series(1, {ROWS}) n"
    return [f"CREATE TABLE {c.own_table} AS {rows}" for c in cases if c.is_found_by_a_scan]


def _rows(case: Case) -> tuple[int, int]:
    """How many there are, and how many different ones."""
    return estate.in_warehouse(f"SELECT count(*), count(DISTINCT id) FROM {case.own_table}")[0]


def _load_twice(table: str) -> None:
    is_whole = f"(SELECT count(*) FROM {table}) = {ROWS}"
    estate.in_warehouse(
        f"INSERT INTO {table} SELECT * FROM {table} WHERE id <= {COPIES} AND {is_whole}"
    )


def _delete_copies(case: Case) -> None:
    firsts = f"SELECT min(ctid) FROM {case.own_table} GROUP BY id"
    estate.in_warehouse(f"DELETE FROM {case.own_table} WHERE ctid NOT IN ({firsts})")


class _Deletion(Script):
    def before_first_answer(self, proposal: Json) -> None:
        if not estate.is_agents(proposal["steps"][0]["title"]):
            found, expected = _rows(self.case), (ROWS + COPIES, ROWS)
            self.people.observe("before approval", self.case.own_table, found, expected)
            if self.case.fails_first:  # dbt cannot replace another role's table.
                estate.in_warehouse(f"ALTER TABLE {self.case.model} OWNER TO reader")

    def carry_out(self, step: Json, tag: str) -> None:
        self.people.services.note_effect(tag)
        _delete_copies(self.case)


def resolve(people: People, case: Case, lane: int) -> None:
    table = case.own_table
    _load_twice(table)
    people.post(case, "/scans", {"asset": table}, "scan")
    case.incident = people.until(case, lambda door: _incident_about_copies(door, table))
    case.progress = 0.1
    if case.scenario == "scan":
        case.outcomes = ["recovered"]
        _delete_copies(case)
        people.post(case, "/scans", {"asset": table}, "scan-again")
        return
    path = f"/incidents/{case.incident}"
    pk = people.until(case, lambda door: door.api.get(path)["proposal"])
    for number in count(1):
        if people.follow(_Deletion(people, case), pk, is_first=number == 1) == "verified":
            break
        # It was denied, or a step failed. Spellbook drafts only once, so the agent takes over.
        case.outcomes = ["verified", "recovered"]
        # The failed proposal may have deleted them, and the incident would end before the agent's.
        _load_twice(table)
        people.withdraw(case, pk)
        if case.fails_first:
            estate.in_warehouse(f"ALTER TABLE {case.model} OWNER TO writer")
        fix = _agents_fix(case, number)
        pk = people.post(case, f"{path}/proposals", fix, f"fix-{number}")["id"]
    people.observe("end", table, _rows(case), (ROWS, ROWS))


def _agents_fix(case: Case, number: int) -> Json:
    by_hand = {"instructions": "Delete the copies.", "undo": "Load them again."}
    steps: list[Json] = [{"kind": "manual", "asset": case.own_table} | by_hand]
    if case.uses_dbt:
        steps.append({"kind": "rebuild", "models": [case.model], "after": ["manual"]})
    for step in steps:
        step |= {"key": step["kind"], "title": f"{case.number}-{number}-{step['kind']}"}
    return {"cause": "A retry.", "steps": steps}


def _incident_about_copies(door: Door, table: str) -> int | None:
    """An outage may open another, about checks that cannot run."""
    for listed in door.api.get("/incidents", q=table, status="open")["items"]:
        symptoms = door.api.get(f"/incidents/{listed['id']}")["symptoms"]
        if any((each["asset"], each["shape"]) == (table, "duplicates") for each in symptoms):
            return int(listed["id"])
    return None
