"""Two tables move to another schema, in a wave each. A job or the owner copies their rows.

The agent proposes the first wave, and Spellbook the second. The owner's first copy lacks a row, so
the cut-over has to wait until they have noticed, and copied again.
"""

from functools import partial

from benchmarks.chaos import estate
from benchmarks.chaos.cluster import Door
from benchmarks.chaos.estate import OWNER, Case, Json
from benchmarks.chaos.people import People, Script
from benchmarks.chaos.services import Services

ROWS, SCHEMA = 50, "moved"


def _sources(case: Case) -> list[str]:
    return [f"{case.own_table}_a", f"{case.own_table}_b"]


def _target(source: str) -> str:
    return source.replace("shop.", f"{SCHEMA}.")


def _deployment(case: Case) -> str:
    return f"copy/{case.name}"


def settings(cases: list[Case]) -> Json:
    asset = {"domain": "calm", "owner": OWNER, "connection": "warehouse"}
    job = {"connection": "prefect", "rerunnable": True, "parameters": {"tables": {"type": "text"}}}
    found: Json = {"assets": [], "jobs": []}
    for case in (case for case in cases if case.scenario == "wave"):
        first, second = _sources(case)
        found["assets"] += [asset | {"name": first}, asset | {"name": second, "reads": [first]}]
        if "job" in case.kinds:
            targets = [_target(first), _target(second)]
            found["assets"] += [asset | {"name": name} for name in targets]
            found["jobs"] += [
                job | {"name": case.name, "runs": _deployment(case), "writes": targets}
            ]
    return found


def tables(cases: list[Case]) -> list[str]:
    rows = f"SELECT n, 'item ' || n FROM generate_series(1, {ROWS}) n"
    return [f"CREATE SCHEMA {SCHEMA}"] + [
        f"CREATE TABLE {table} (id int PRIMARY KEY, name text); INSERT INTO {table} {rows}"
        for case in cases
        if case.scenario == "wave"
        for table in _sources(case)
    ]


def _copy(source: str, rows: int = ROWS) -> None:
    wanted = f"SELECT * FROM {source} WHERE id <= {rows}"
    estate.in_warehouse(f"INSERT INTO {_target(source)} {wanted} ON CONFLICT DO NOTHING")


def _rows_missing(source: str) -> int:
    missing = f"TABLE {source} EXCEPT TABLE {_target(source)}"
    return int(estate.in_warehouse(f"SELECT count(*) FROM ({missing}) rows")[0][0])


class _Wave(Script):
    def __init__(self, people: People, case: Case, number: int, copy_tags: dict[str, str]) -> None:
        super().__init__(people, case)
        self.index, self._copy_tags = number - 1, copy_tags
        self.source = _sources(case)[self.index]

    def before_first_answer(self, proposal: Json) -> None:
        (title,) = (step["title"] for step in proposal["steps"] if step["key"] == "copy")
        self._copy_tags[self.source] = estate.tag_of(proposal["incident"], title)

    def carry_out(self, step: Json, tag: str) -> None:
        self.people.services.note_effect(tag)
        if step["key"] == "create":
            drop = f"DROP TABLE IF EXISTS {_target(self.source)}"
            estate.in_warehouse(f"{drop}; {step['work']['statement']}")
        elif step["key"] == "copy":
            _copy(self.source, ROWS - 1)
        else:
            what = f"The rows missing from {_target(self.source)}"
            self.people.observe("cut-over", what, _rows_missing(self.source), 0)

    def help_along(self, door: Door, proposal: Json) -> None:
        *_, copy, cutover = proposal["steps"]
        if (copy["status"], cutover["status"]) != ("done", "waiting"):
            return
        path = f"/migrations/{self.case.incident}"
        parity = door.api.get(path)["waves"][self.index]["tables"][0]["parity"]
        if (
            parity["status"] == "failed"
            and not parity["is_running"]
            and "job" not in self.case.kinds
        ):
            _copy(self.source)
            door.api.post(f"{path}/parity", {})


class _CopyJob:
    def __init__(self, services: Services, case: Case, tags: dict[str, str]) -> None:
        self._services, self._tags, self._must_fail = services, tags, case.fails_first

    def __call__(self, tables: str) -> None:
        if self._must_fail:
            self._must_fail = False
            raise RuntimeError("The first copy fails.")
        self._services.note_effect(self._tags.get(tables, f"A copy of {tables}"))
        _copy(tables)


def resolve(people: People, case: Case, lane: int) -> None:
    plan = {"title": f"Case {case.number}", "assets": _sources(case), "wave_size": 1}
    plan |= {"connection": "warehouse", "to_schema": SCHEMA, "parity_every": "2m"}
    copy_tags: dict[str, str] = {}
    if "job" in case.kinds:
        plan["copy_job"] = case.name
        flow = _CopyJob(people.services, case, copy_tags)
        people.services.prefect.deploy(_deployment(case), {}, flow)
    case.incident, case.outcomes = (
        people.post(case, "/migrations", plan, "plan")["id"],
        ["completed"],
    )
    for number in (1, 2):
        script, withdrawn = _Wave(people, case, number, copy_tags), set[int]()
        while True:
            pk = people.until(case, partial(_proposal_of, script, withdrawn))
            if people.follow(script, pk) in ("verified", "done"):
                break
            people.withdraw(case, pk)
            withdrawn.add(pk)


def _proposal_of(script: _Wave, withdrawn: set[int], door: Door) -> int | None:
    path = f"/migrations/{script.case.incident}"
    board = door.api.get(path)
    wave = board["waves"][script.index]
    if wave["proposal"] or board["next_wave"] != wave["number"]:
        return None if wave["proposal"] in withdrawn else wave["proposal"]
    if wave["tables"][0]["draft"] == "failed":
        door.api.post(f"{path}/drafts", {})
    elif not board["why_not_proposed"] and (wave["number"] == 1 or wave["note"]):
        return int(door.api.post(f"{path}/waves", {})["id"])
    return None
