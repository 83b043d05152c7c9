"""Each function yields what breaks one promise."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from benchmarks.chaos.cluster import command
from benchmarks.chaos.estate import LEAD, OWNER, Case, Json, is_agents
from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.people import Moment
from benchmarks.chaos.scans import workers_wanted
from benchmarks.chaos.services import Effect
from receipts.proof import events, keys, receipt
from receipts.proof.encoding import NotVerified

# A dead worker's lease, its restart, the end of its dbt, and a second fault meanwhile.
SCRATCH_REMOVED_WITHIN_SECONDS = 150
# A worker finds out that its session was cut off only when it next uses it.
FAULT_LINGERS = timedelta(seconds=30)


def unresolved(found: Evidence) -> Iterator[str]:
    ended = {
        logged.entry.subject: logged.event.outcome for logged in found.all(events.IncidentEnded)
    }
    opened = [logged.event for logged in found.all(events.IncidentOpened)]
    signalled = {
        (signal.symptom.asset, entry.subject)
        for entry, signal in found.all(events.SignalReceived)
        if signal.measurement.status == "failed"
    }
    for case in found.cases:
        if case.is_found_by_a_scan:
            times = sum(asset == case.own_table for asset, _ in signalled)
        elif case.scenario == "settings":
            times = sum(case.name in each.title for each in opened)
        else:
            times = sum(each.title == f"Case {case.number}" for each in opened)
        outcome = ended.get(f"incident/{case.incident}", "open")
        if times != 1:
            yield f"{case.name} was opened {times} times. {case.error}"
        elif outcome not in case.outcomes or case.error:
            yield f"{case.reference} ({case.name}, {case.conduct}) is {outcome}. {case.error}"


def lost_answers(found: Evidence) -> Iterator[str]:
    """By the time of the acknowledgement, so that answering again cannot hide a loss."""
    logged: dict[tuple[str, str, str], datetime] = {}
    for decided in found.all(events.Decided):
        said = decided.event.decision, decided.tag(decided.event.step.title)
        logged.setdefault((decided.entry.actor.email, *said), decided.entry.at)
    for ended in found.all(events.StepEnded):
        reported = ended.event.status, ended.tag(ended.event.title)
        logged.setdefault((ended.entry.actor.email, *reported), ended.entry.at)
    for answer in found.answers:
        for tag in answer.tags:
            at = logged.get((answer.by, answer.says, tag))
            if answer.acknowledged_at and (at is None or at > answer.acknowledged_at):
                yield f"{answer.by} was told that {tag} is {answer.says}, and the log lacks it."


def miscounted_steps(found: Evidence) -> Iterator[str]:
    """A draft's DELETE and a rebuild leave no count, so for those only the starts are counted."""
    starts = [(t.tag(t.event.step.title), t.event.step) for t in found.all(events.StepStarted)]
    started, applied = Counter(tag for tag, _ in starts), Counter(e.tag for e in _effects(found))
    ends = found.all(events.StepEnded)
    done = Counter(t.tag(t.event.title) for t in ends if t.event.status == "done")
    for tag, step in starts:
        if (kind := step.content.kind) == "rebuild" or (kind == "sql" and not is_agents(tag)):
            applied[tag] = done[tag]
    for tag in applied | started | done:
        if applied[tag] != done[tag] or max(applied[tag], started[tag]) > 1:
            yield f"{tag}: started {started[tag]}, applied {applied[tag]}, done {done[tag]} times."


def _effects(found: Evidence) -> list[Effect]:
    """With each change of a report's owner after its first, under the tag of the step for it."""
    tags = {
        t.entry.subject: t.tag(t.event.step.title)
        for t in found.all(events.Asked)
        if t.event.step.content.kind == "settings"
    }
    reports = {
        case.name: tags.get(f"incident/{case.incident}", case.name)
        for case in found.cases
        if case.scenario == "settings"
    }
    return found.effects + [
        Effect(reports[change.name], entry.at)
        for entry, change in found.all(events.SettingChanged)
        if change.name in reports and change.before
    ]


def unapproved_steps(found: Evidence) -> Iterator[str]:
    for tag, said, people in _approvals_at_each_effect(found):
        if not people:
            yield f"{tag} was {said}, and nobody had approved it."


def short_quorums(found: Evidence) -> Iterator[str]:
    theirs = tuple(f"{case.number}-" for case in found.cases if case.scenario == "quorum")
    for tag, said, people in _approvals_at_each_effect(found):
        if tag.startswith(theirs) and len(people) < 2:
            yield f"{tag} was {said}, approved only by {people}."


def _approvals_at_each_effect(found: Evidence) -> Iterator[tuple[str, str, list[str]]]:
    """An approval counts only if a person really pressed the button, and the log has it too."""
    pressed = {(a.by, tag) for a in found.answers if a.says == "approved" for tag in a.tags}
    approved: dict[str, dict[str, datetime]] = defaultdict(dict)
    for decided in found.all(events.Decided):
        person, tag = decided.entry.actor.email, decided.tag(decided.event.step.title)
        if decided.event.decision == "approved" and (person, tag) in pressed:
            approved[tag].setdefault(person, decided.entry.at)
    starts = [Effect(t.tag(t.event.step.title), t.entry.at) for t in found.all(events.StepStarted)]
    for verb, effects in (("started", starts), ("applied", _effects(found))):
        for tag, at in effects:
            people = [person for person, since in approved[tag].items() if since <= at]
            yield tag, f"{verb} at {at:%T}", people


def unexpected(moment: Moment, found: Evidence) -> Iterator[str]:
    for each in found.observations:
        if each.moment == moment and each.found != each.expected:
            yield f"{each.what}: {each.found}, and not {each.expected}."


def misjudged_previews(found: Evidence) -> Iterator[str]:
    yield from unexpected("preview", found)
    read = {each.what for each in found.observations if each.moment == "preview"}
    for case in found.cases:
        if case.uses_dbt and f"The preview of {case.name}" not in read:
            yield f"{case.name} had no preview."


def scratch_left_behind(found: Evidence) -> Iterator[str]:
    yield from (f"{each} is still there." for each in found.leftovers)
    if found.longest_abandoned > SCRATCH_REMOVED_WITHIN_SECONDS:
        yield f"The scratch schema lay abandoned for {found.longest_abandoned:.0f} seconds."


def unshared_first_scan(found: Evidence) -> Iterator[str]:
    tables = [case.own_table for case in found.cases if case.is_found_by_a_scan]
    counts = Counter(read.table for read in found.first_scan)
    yield from (f"{t} was read {counts[t]} times." for t in tables if counts[t] != 1)
    workers = {read.worker for read in found.first_scan}
    if len(workers) < workers_wanted(len(tables), found.slow_workers):
        yield f"Of {found.slow_workers} workers, only {sorted(workers)} took part."


def repeated_scans(found: Evidence) -> Iterator[str]:
    """From the request until the incident opens. A fault can cost a scan its result twice over: one
    worker takes over its run, and another the table's turn."""
    opened = {entry.subject: entry.at for entry, _ in found.all(events.IncidentOpened)}
    faults = [strike.at for strike in found.strikes if strike.can_interrupt_a_scan]
    for case in (case for case in found.cases if case.is_found_by_a_scan):
        if case.began_at and (end := opened.get(f"incident/{case.incident}")):
            its = [read for read in found.reads if read.table == case.own_table]
            times = sum(case.began_at <= read.at <= end for read in its)
            struck = sum(case.began_at - FAULT_LINGERS <= at <= end for at in faults)
            if not 1 <= times <= 1 + 2 * struck:
                yield f"{case.own_table} was read {times} times, around {struck} faults."


def missed_deadlines(found: Evidence) -> Iterator[str]:
    reached_the_lead = set()
    quorums = {f"incident/{case.incident}" for case in found.cases if case.scenario == "quorum"}
    for (entry, asked), ending in found.requests():
        # Each member of the team is asked in an entry of their own, and either may answer.
        theirs = {OWNER, LEAD} if entry.subject in quorums else {p.email for p in asked.asked}
        if ending is None:
            yield f"The request for {asked.step.title} was neither answered nor expired."
        elif ending.event == events.Expired.event_name and ending.at < asked.expires_at:
            yield f"The request for {asked.step.title} expired early."
        elif ending.event == events.Decided.event_name and ending.actor.email not in theirs:
            yield f"The request for {asked.step.title} moved on, and never expired."
        if asked.asked[0].email == LEAD:
            reached_the_lead.add(entry.subject)
    for case in found.cases:
        if case.is_left_to_expire and f"incident/{case.incident}" not in reached_the_lead:
            yield f"{case.reference} was left unanswered, and did not escalate."
        if case.conduct == "stalls" and not case.was_paged_for_a_stall(found.pages):
            yield f"{case.reference} was left to stall, and nobody was paged."


def untold(cases: list[Case], messages: list[Json], pages: list[Json]) -> Iterator[str]:
    threads = {m["ts"]: m["text"].partition(":")[0] for m in messages if not m.get("thread_ts")}
    logged = {threads.get(m.get("thread_ts")) for m in messages if "Receipt: " in m["text"]}
    for case in cases:
        if case.reference.startswith("INC") and case.reference not in logged:
            yield f"The thread of {case.reference} has no receipt."
    for page in pages:
        if page["status"] != "resolved" or not any("Receipt: " in note for note in page["notes"]):
            yield f"The page {page['alert_key']} is {page['status']}, with notes {page['notes']}."


def invalid_receipts(found: Evidence) -> Iterator[str]:
    trusted = keys.read_trusted(found.key)
    for case in found.cases:
        try:
            payload = receipt.verify(case.receipt, trusted).payload
        except NotVerified as error:
            yield f"{case.reference}: {error}"
        else:
            if (
                payload.subject != f"incident/{case.incident}"
                or payload.outcome not in case.outcomes
            ):
                yield f"{case.reference} has a receipt for {payload.title}: {payload.outcome}."


def invalid_log(found: Evidence) -> Iterator[str]:
    """It must also extend the checkpoint of each receipt, as that was fetched between faults."""
    files = {"log.jsonl": b"\n".join(found.log) + b"\n", "key.pem": found.key}
    files |= {f"{case.reference}.json": case.receipt for case in found.cases if case.receipt}
    for name, content in files.items():
        (found.folder / name).write_bytes(content)
    log, key, *receipts = (found.folder / name for name in files)
    done = command("verify", log, "--key", key, *(f"--extends={path}" for path in receipts))
    if done.returncode:
        yield done.stderr.decode().strip()
