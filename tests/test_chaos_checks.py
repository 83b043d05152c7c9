"""The fault run's checks pass a small honest run, and fail on each violation planted in it."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from benchmarks.chaos import checks, dealing, scans
from benchmarks.chaos.estate import LEAD, OWNER, Case
from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.faults import Strike
from benchmarks.chaos.people import Answer, Observation
from benchmarks.chaos.scans import Read
from benchmarks.chaos.services import Effect
from receipts.proof import events
from receipts.proof.encoding import canonical

ONE, TWO = "worker-slow-1", "worker-slow-2"


def at(second):
    return datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=second)


def line(second, case, kind, by="", **data):
    actor = {"kind": "person", "name": by, "email": by, "via": "browser"}
    entry = {"at": at(second).isoformat(), "subject": f"incident/{case}", "number": second}
    return canonical(entry | {"event": kind.event_name, "actor": actor, "data": data})


def step(case, title, kind):
    content = {"key": kind, "kind": kind, "work": {}, "assignee": "", "targets": [], "gates": []}
    content |= {"undo": {"kind": "instructions", "text": ""}, "after": {}}
    facts = {"id": case, "title": title, "digest": "", "content": content, "authors": []}
    return facts | {"level": 2, "change_class": ""}


def carried_out(case, title, kind, approvers):
    """Approved at second 20, started at 30 and done at 50."""
    facts = step(case, title, kind)
    seat = {"id": case, "party": "owner", "reason": "owns it"}
    request = {"step": facts, "seat": seat, "eligible": [], "why": ""}
    decision = {"decision": "approved", "reason": "", "valid_until": at(99).isoformat()}
    owner = {"kind": "person", "name": "owner", "email": OWNER}
    return [
        line(15, case, events.Asked, **request, asked=[owner], expires_at=at(99).isoformat()),
        *(line(20, case, events.Decided, each, **request, **decision) for each in approvers),
        line(
            30, case, events.StepStarted, step=facts, seats=[], eligible=[], gates=[], handed_to=[]
        ),
        line(50, case, events.StepEnded, step=case, title=title, note="", status="done"),
    ]


def handover(second):
    change = {"before": {"owner": OWNER}, "after": {"owner": LEAD}}
    return line(second, 0, events.SettingChanged, section="asset", name="settings_00002", **change)


SCENARIOS = ["quorum", "settings", "wave", "scan", "draft", "previewed-draft"]
CASES = [
    Case(n, "browser", ["sql"], each, incident=n, began_at=at(5))
    for n, each in enumerate(SCENARIOS, 1)
]
WATCHED = [case.own_table for case in CASES[3:]]
OPENING = dict.fromkeys(["title", "asset", "domain", "severity", "description"], "") | {"level": 2}
HONEST = Evidence(
    folder=Path(),
    cases=CASES,
    answers=[
        Answer(OWNER, "approved", ["1-1-sql"], at(21)),
        Answer(LEAD, "approved", ["1-1-sql"], at(21)),
        Answer(OWNER, "approved", ["2: Hand over", "3: Copy", "5: Delete"], at(21)),
    ],
    effects=[Effect("1-1-sql", at(40)), Effect("3: Copy", at(40))],
    messages=[],
    pages=[],
    key=b"",
    log=[
        b"The checkpoint",
        line(10, 4, events.IncidentOpened, **OPENING),
        *carried_out(1, "1-1-sql", "sql", [OWNER, LEAD]),
        *carried_out(2, "Hand over", "settings", [OWNER]),
        *carried_out(3, "Copy", "job", [OWNER]),
        *carried_out(5, "Delete", "sql", [OWNER]),
        handover(40),
    ],
    observations=[
        Observation("before approval", "The owner", OWNER, OWNER),
        Observation("end", "The owner", LEAD, LEAD),
        Observation("cut-over", "The rows missing", 0, 0),
        Observation("preview", "The preview of previewed_draft_00006", "1 of 1", "1 of 1"),
    ],
    strikes=[],
    slow_workers=2,
    reads=[*map(Read, WATCHED, [ONE, ONE, TWO], [at(1)] * 3), Read(WATCHED[0], TWO, at(7))],
    first_scan_ended_at=at(2),
    leftovers=[],
    longest_abandoned=30,
)
SECOND_READ = [*HONEST.reads, Read(WATCHED[0], ONE, at(8))]


def check(promise):
    (found,) = (each for each in checks.CHECKS if promise in each.promise)
    return found


def saw(moment, found):
    return [o._replace(found=found) if o.moment == moment else o for o in HONEST.observations]


def without(text):
    return [each for each in HONEST.log if text not in each]


PLANTED = [
    ("quorum", {"answers": [HONEST.answers[0]] * 2}, "approved only by ['owner@"),
    ("quorum", {"log": without(LEAD.encode())}, "1-1-sql was started"),
    ("answer was lost", {"log": without(b"Hand over")}, "2: Hand over is approved"),
    ("applied once", {"effects": HONEST.effects * 2}, "3: Copy: started 1, applied 2"),
    ("applied once", {"log": [*HONEST.log, handover(41)]}, "2: Hand over: started 1, applied 2"),
    ("applied once", {"log": HONEST.log[:-1]}, "2: Hand over: started 1, applied 0"),
    ("applied once", {"log": [*HONEST.log, HONEST.log[-3]]}, "5: Delete: started 2"),
    ("without approval", {"log": [*HONEST.log, handover(19)]}, "2: Hand over was applied"),
    ("without approval", {"effects": [Effect("3: Copy", at(19))]}, "3: Copy was applied"),
    ("without approval", {"answers": HONEST.answers[:2]}, "5: Delete was started"),
    ("before its approval", {"observations": saw("before approval", LEAD)}, "lead@example.com,"),
    ("what was decided", {"observations": saw("end", OWNER)}, "and not lead@"),
    ("cut over", {"observations": saw("cut-over", 1)}, "The rows missing: 1"),
    ("found the truth", {"observations": saw("preview", "0 of 1")}, "0 of 1, and not"),
    ("found the truth", {"observations": []}, "had no preview"),
    ("left behind", {"leftovers": ["The schema"]}, "still there"),
    ("left behind", {"longest_abandoned": 300}, "abandoned for 300 seconds"),
    ("first scan", {"reads": [*HONEST.reads, Read(WATCHED[1], TWO, at(1))]}, "read 2 times"),
    ("first scan", {"reads": HONEST.reads[1:]}, "read 0 times"),
    ("first scan", {"reads": [r._replace(worker=ONE) for r in HONEST.reads]}, "only ['worker"),
    ("later scan", {"reads": SECOND_READ}, "read 2 times"),
    ("later scan", {"reads": SECOND_READ, "strikes": [Strike("web-1", at(7))]}, "read 2 times"),
]


@pytest.mark.parametrize(("promise", "planted", "said"), PLANTED, ids=[each[0] for each in PLANTED])
def test_a_planted_violation_fails_its_check(promise, planted, said, capsys):
    assert checks.report(check(promise), HONEST), capsys.readouterr().out
    assert not checks.report(check(promise), replace(HONEST, **planted))
    assert said in capsys.readouterr().out


def test_a_scan_may_be_repeated_after_its_worker_was_killed():
    struck = replace(HONEST, reads=SECOND_READ, strikes=[Strike(f"{TWO} is killed", at(7))])
    assert not list(check("later scan").breaches(struck))


def test_only_in_a_quorum_may_the_lead_answer_what_the_owner_was_asked():
    def breaches(case):
        log = [b"The checkpoint", *carried_out(case, "Mend", "sql", [LEAD])]
        return list(check("No deadline").breaches(replace(HONEST, log=log)))

    assert breaches(1) == []
    assert breaches(5) == ["The request for Mend moved on, and never expired."]


def test_only_a_measurement_in_the_warehouses_log_counts_as_a_scan():
    lead = f"2027-01-01 00:00:01.000 UTC {ONE} LOG:  statement: SELECT"
    table = 'FROM "shop"."scan_00004" AS "checked")'
    log = (
        f"{lead} 1 FROM (SELECT 1 {table} AS sampled\n{lead} 1 FROM (SELECT 1 {table} AS measured\n"
    )
    assert scans.parse_reads(log) == [Read("shop.scan_00004", ONE, at(1))]


def test_a_full_run_has_each_kind_in_its_share():
    cases = dealing.deal_cases(1000, dealing.SHARES, random.Random(1))
    assert Counter(case.scenario for case in cases) == dealing.SHARES
