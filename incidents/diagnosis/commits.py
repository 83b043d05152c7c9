"""Commits as causes: when they took effect, their lines, and what testing them showed."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction

from accounts.actors import WORKER
from catalog.commits.models import CodeChange
from catalog.models import AssetChange
from connectors.dbt.commits.code_edits import cut
from core.text import TEXT_LIMIT, printable, shorten
from core.wake import wake
from incidents.diagnosis.candidates import Candidate
from incidents.diagnosis.context import DiagnosisContext
from incidents.models import Incident
from incidents.selectors import lock_incident
from receipts import log
from receipts.proof.case_history import CaseHistory
from receipts.proof.events import CommitTested
from receipts.proof.records import CauseCode, Symptom

MAX_DIFF = 6000
SAME_BUILD = timedelta(hours=1)
Trials = Mapping[str, CommitTested]
NO_TRIALS: Trials = {}


@dataclass(frozen=True)
class Suspect:
    sha: str
    paths: list[str]
    """Its files that lead to the failing assets, from the repository's root."""
    origin: str


def code_of(change: AssetChange | None) -> CodeChange | None:
    code: CodeChange | None = getattr(change, "code", None)
    return code


def symptom_for(change: AssetChange, symptom: Symptom) -> Symptom:
    """A rebuild rewrites old rows too, so their dates do not say when the code went wrong."""
    began, passed = symptom.began_at, symptom.last_passed_at
    is_since_pass = passed is not None and change.happened_at >= passed
    if code_of(change) and began and (is_since_pass or began < change.happened_at):
        return symptom.model_copy(update={"began_at": None})
    return symptom


def weigh_if_unbuilt(cause: Candidate, change: AssetChange, symptom: Symptom) -> bool:
    """Return whether that replaces the evidence of its time, which is only that of the commit."""
    if (code := code_of(change)) is None:
        return False
    if code.build_id:
        made = change.happened_after
        if is_late := bool(made and made < symptom.failed_at < change.happened_at):
            cause.weigh(2, "It was made before the alarm, but its first known build came later.")
        return is_late
    cause.weigh(-1, "It is not known to have been built.")
    if symptom.last_passed_at is None or symptom.last_passed_at <= change.happened_at:
        return False
    is_new = code.commit is None or not code.commit.is_from_first_read
    cause.weigh(3 if is_new else 0.5, "It could have been built since the check last passed.")
    return True


def weigh_trials(found: list[Candidate], trials: Trials) -> None:
    for cause in found:
        if trial := trials.get(commit_of(cause) or ""):
            cause.weigh(12 if trial.is_cause else -8, trial.summary)


def one_for_each_commit(ranked: list[Candidate]) -> list[Candidate]:
    """Keep the asset that fits best, and no other record of the same edit."""
    coded = [each.change for each in ranked if each.change and code_of(each.change)]
    kept: dict[object, Candidate] = {}
    for each in ranked:
        if code := code_of(each.change):
            kept.setdefault(code.commit_id or tuple(code.paths), each)
        elif not any(_is_told_by(each.change, other) for other in coded):
            kept[object()] = each
    return list(kept.values())


def _is_told_by(change: AssetChange | None, coded: AssetChange) -> bool:
    """A merged pull request, or a manifest with no history, may have told of it first."""
    if change is None or change.link:
        return change is not None and change.link == coded.link
    is_edit = (change.asset_id, change.kind) == (coded.asset_id, AssetChange.Kind.SQL_EDITED)
    return is_edit and abs(change.happened_at - coded.happened_at) < SAME_BUILD


def commit_of(cause: Candidate) -> str | None:
    code = code_of(cause.change)
    return code.commit.sha if code and code.commit else None


def describe(cause: Candidate, found: list[Candidate], trials: Trials) -> CauseCode | None:
    """With the commit's lines in every file that leads to the failing assets."""
    if (code := code_of(cause.change)) is None:
        return None
    commit, others = code.commit, filter(None, (code_of(each.change) for each in found))
    parts = [code, *(each for each in others if commit and each.commit_id == commit.pk)]
    by_paths = {tuple(each.paths): each.diff for each in parts}
    # One asset's files can include another's.
    diffs = [diff for paths, diff in by_paths.items() if not any({*paths} < {*p} for p in by_paths)]
    trial = trials.get(commit.sha) if commit else None
    return CauseCode(
        author=commit.author if commit else "",
        message=commit.message if commit else "",
        committed_at=commit.committed_at if commit else None,
        pull_request=commit.pull_request if commit else None,
        link=commit.link if commit else "",
        paths=list(dict.fromkeys(path for paths in by_paths for path in paths)),
        diff=cut("".join(diffs), MAX_DIFF),
        is_built=code.build_id is not None,
        is_proved=bool(trial and trial.is_cause),
    )


def trials_in(history: CaseHistory) -> Trials:
    return {logged.event.commit: logged.event for logged in history.all(CommitTested)}


def candidates(incident: Incident) -> list[Suspect]:
    """The commits worth testing: those in the diagnosis, then others since the last pass."""
    history = log.history(incident.log_subject)
    symptoms, diagnosis = history.symptoms(), history.diagnosis()
    if not symptoms or diagnosis is None:
        return []
    shown = [cause.commit for cause in diagnosis.causes if cause.commit]
    passed = min(filter(None, (each.last_passed_at for each in symptoms)), default=None)
    failed = min(each.failed_at for each in symptoms)
    changes = DiagnosisContext(symptoms).changes()
    coded = [(code, code.commit) for code in map(code_of, changes) if code and code.commit]
    recent = [c.sha for code, c in coded if passed and passed <= code.change.happened_at <= failed]
    found = []
    for sha in dict.fromkeys(shown + recent):
        if parts := [code for code, commit in coded if commit.sha == sha]:
            paths = sorted({path for code in parts for path in code.paths})
            found.append(Suspect(sha, paths, parts[0].project.origin))
    return found


@transaction.atomic
def record_trial(incident: Incident, sha: str, is_cause: bool, summary: str) -> None:
    """Log what rebuilding without a commit showed, in one sentence, and diagnose again."""
    incident = lock_incident(incident.pk)
    summary = shorten(printable(summary), TEXT_LIMIT)
    event = CommitTested(commit=sha, is_cause=is_cause, summary=summary)
    if incident.is_open and trials_in(log.history(incident.log_subject)).get(sha) != event:
        log.append(incident.log_subject, WORKER.frozen(), event)
        incident.needs_diagnosis = True
        incident.save(update_fields=["needs_diagnosis"])
        wake()
