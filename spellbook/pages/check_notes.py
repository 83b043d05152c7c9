"""What a reader must know beside a check's result: that it is muted, or is not what is listed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from approvals.models import Case
from checks.kinds import spec_of
from checks.models import Check, ProofCheck
from checks.selectors import CheckState, checks

_NOTED = ("name", "rule", "muted_until")


def for_case(case: Case, states: list[CheckState]) -> list[CheckState]:
    if not case.is_open:
        return states
    names = [state.definition.name for state in states]
    listed = {
        check.name: check
        for check in checks().select_related(None).filter(name__in=names).only(*_NOTED)
    }

    def noted(state: CheckState) -> CheckState:
        check = listed.get(state.definition.name)
        if check is None or check.rule == state.definition.rule:
            return _with_mute(state, check)
        note = (
            f"It has been edited since, and now expects: {spec_of(check.rule).expectation()}. "
            f"{case} must still pass it as it was: {state.expectation}."
        )
        return replace(_with_mute(state, check), note=note)

    return list(map(noted, states))


def for_asset(listed: Iterable[Check], states: list[CheckState]) -> list[CheckState]:
    by_name, notes = {check.name: check for check in listed}, defaultdict[str, list[str]](list)
    frozen = ProofCheck.objects.filter(name__in=by_name, case__status=Case.Status.OPEN)
    for proof in frozen.select_related("case"):
        if (rule := proof.definition.rule) != by_name[proof.name].rule:
            expected = spec_of(rule).expectation()
            notes[proof.name].append(
                f"{proof.case} must still pass it as it was before an edit: {expected}."
            )
    return [
        replace(_with_mute(state, by_name.get(name)), note=" ".join(notes[name]))
        for state in states
        for name in [state.definition.name]
    ]


def _with_mute(state: CheckState, check: Check | None) -> CheckState:
    return replace(state, muted_until=check.muted_until) if check and check.is_muted else state
