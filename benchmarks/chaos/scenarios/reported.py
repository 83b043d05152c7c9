"""The agent reports an incident and proposes its fix: plain, under a quorum, or with a preview."""

from itertools import count

from benchmarks.chaos import estate
from benchmarks.chaos.estate import DOMAIN, LEAD, OWNER, TEAM, Case, Json
from benchmarks.chaos.people import People, Script


def settings(cases: list[Case]) -> Json:
    strict = {case.own_table: "strict" for case in cases if case.scenario == "quorum"}
    return estate.tagged_tables(strict, owner=TEAM) | {
        "teams": [{"name": TEAM, "members": [OWNER, LEAD]}],
        "domains": [DOMAIN | {"name": "strict", "answer_within": "1d", "approvals_needed": 2}],
    }


def tables(cases: list[Case]) -> list[str]:
    tagged = (case for case in cases if case.has_tagged_table)
    return [f"CREATE TABLE {case.own_table} ({estate.TAGGED_COLUMNS})" for case in tagged]


def resolve(people: People, case: Case, lane: int) -> None:
    table = case.table(lane)
    alarm = {"title": f"Case {case.number}", "asset": table}
    case.incident = people.post(case, "/incidents", alarm, "open")["id"]
    for number in count(1):
        steps = case.steps(table, number)
        estate.damage(table, [step["title"] for step in steps])
        draft = {"cause": "A retry.", "checks": [table], "steps": steps}
        made = people.post(case, f"/incidents/{case.incident}/proposals", draft, f"fix-{number}")
        if people.follow(Script(people, case), made["id"], is_first=number == 1) == "verified":
            return
        people.post(case, f"/proposals/{made['id']}/withdraw", {}, f"withdraw-{number}")
