"""An admin gives a report to another owner in the browser, which its present owner must approve."""

from benchmarks.chaos.cluster import Door
from benchmarks.chaos.estate import ADMIN, LEAD, OWNER, Case, Json
from benchmarks.chaos.people import Moment, People, Script


def settings(cases: list[Case]) -> Json:
    report = {"kind": "dashboard", "domain": "calm", "owner": OWNER}
    return {"assets": [report | {"name": c.name} for c in cases if c.scenario == "settings"]}


class _Handover(Script):
    def before_first_answer(self, proposal: Json) -> None:
        self.look_at_owner("before approval", OWNER)

    def look_at_owner(self, moment: Moment, expected: str) -> None:
        name = self.case.name
        (asset,) = self.people.until(self.case, lambda d: d.api.get("/assets", q=name)["items"])
        self.people.observe(moment, f"The owner of {name}", asset["owner"], expected)


def resolve(people: People, case: Case, lane: int) -> None:
    def find(door: Door) -> list[Json]:
        return list(door.api.get("/incidents", q=case.name, kind="change")["items"])

    def submit(door: Door) -> list[Json]:
        """After a lost reply, the admin looks before filling in the form again."""
        if found := find(door):
            return found
        page = f"/settings/assets/?q={case.name}"
        door.browsers[ADMIN].press(page, "action", "assign_all", owner=LEAD)
        return find(door)

    case.incident = people.until(case, submit)[0]["id"]
    pk = people.until(case, lambda door: door.api.get(f"/incidents/{case.incident}")["proposal"])
    script, is_denied = _Handover(people, case), case.conduct == "denied first"
    case.outcomes = ["withdrawn" if is_denied else "completed"]
    if people.follow(script, pk) in ("returned", "failed"):
        people.withdraw(case, pk)
    script.look_at_owner("end", OWNER if is_denied else LEAD)
