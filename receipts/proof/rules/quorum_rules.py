"""Checks that a step had as many different approvers as it needed (rules 2 and 3).

A receipt is held to the number that its entries state. The whole log is held to the settings.
"""

from collections import Counter
from collections.abc import Collection

from receipts.proof import events
from receipts.proof.case_history import LoggedEvent, StepHistory
from receipts.proof.records import StepFacts
from receipts.proof.settings_history import Settings
from receipts.proof.violations import require

_NO_OWNER = "The escalation chain"


def judge_approvals(step: StepHistory, now: StepFacts) -> None:
    """`now` is the step as the entry being judged states it."""
    if (needed := now.approvals_needed) == 1:
        return
    name, given = f"“{now.title}”", len(step.approvals)
    require(given >= needed, 3, f"{name} had {given} of the {needed} approvals that it needed")
    places = Counter(who for each in step.approvals.values() for who in _people_behind(each))
    twice = max(places, key=places.__getitem__)
    require(places[twice] == 1, 2, f"{twice} filled two places in the quorum of {name}")


def _people_behind(approval: LoggedEvent[events.Decided]) -> set[str]:
    return {who.email for who in (approval.entry.actor, approval.event.on_behalf_of) if who}


def judge_principal(event: events.Decided, email: str, members: Collection[str]) -> None:
    """Leaving out whom a delegate answered for would let that person fill a second place."""
    principal = event.on_behalf_of.email if event.on_behalf_of else email
    is_member = event.step.approvals_needed == 1 or principal in members
    require(is_member, 3, f"{principal} had no place in the quorum of “{event.step.title}”")


def judge_against_settings(
    settings: Settings, step: StepHistory, event: events.StepStarted
) -> None:
    content, name = event.step.content, f"“{event.step.title}”"
    is_irreversible = content.undo.kind == "irreversible"
    touched = [(each.asset, is_irreversible) for each in content.targets if each.kind == "asset"]
    for asset_name, is_final in [*touched, *((each.asset, False) for each in content.reads)]:
        if (needed := settings.quorum(asset_name, is_irreversible=is_final)) == 1:
            continue
        asset = settings.asset(asset_name)
        groups = {settings.group_name(h).lower() for h in [asset.owner, *asset.also_approves] if h}
        groups |= set() if asset.owner else {_NO_OWNER.lower()}
        given = sum(each.party.lower() in groups for each in event.seats)
        require(
            min(given, event.step.approvals_needed) >= needed,
            3,
            f"{name} started without the {needed} approvals that {asset_name} needed",
        )
    if event.step.approvals_needed > 1:
        seen: set[str] = set()
        for approval in step.approvals.values():
            people = _people_behind(approval)
            people = people.union(*map(settings.sponsors, people))
            require(not people & seen, 2, f"an admin and a person they added both approved {name}")
            seen |= people
