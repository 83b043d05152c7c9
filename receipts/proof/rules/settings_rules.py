"""Checks a case's snapshots against the history of the settings.

A receipt must trust its entries about who was eligible, but the whole log need not. The entries
checked here were written under the settings' lock, so their order in the log is the real one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from receipts.proof import events
from receipts.proof.case_history import CaseHistory
from receipts.proof.encoding import NotVerified
from receipts.proof.records import IdentityRef, StepFacts
from receipts.proof.rules import quorum_rules
from receipts.proof.settings_history import PASSKEYS, Settings, SettingsHistory
from receipts.proof.violations import RuleBroken

_REVIEWED = {
    "asset": ("owner", "domain"),
    "team": ("members",),
    "domain": ("escalate_to",),
    "person": ("role",),
    "identity": ("subject",),
}
_QUORUMS = ("approvals_needed", "approvals_needed_if_irreversible")


@dataclass
class _Requirement:
    opened_at: datetime
    chain: list[str]
    """As it was when the requirement opened (rule 5)."""
    asked: set[str] = field(default_factory=set)
    handed_to: set[str] = field(default_factory=set)


def judge(history: CaseHistory, versions: Sequence[int], settings_history: SettingsHistory) -> None:
    """`versions` has the settings' version at each entry of `history`."""
    requirements: dict[int, _Requirement] = {}
    started: set[int] = set()
    for logged, version in zip(history.logged, versions, strict=True):
        entry, event, settings = logged.entry, logged.event, Settings(settings_history, version)
        try:
            if isinstance(event, events.RequirementEvent):
                if event.seat.id not in requirements:
                    domains = settings.domains(_assets_and_reads(event.step)).values()
                    chain = [handle for domain in domains for handle in domain.escalate_to]
                    requirements[event.seat.id] = _Requirement(entry.at, chain)
                _judge_requirement(settings, requirements[event.seat.id], entry.actor, event)
            elif isinstance(event, events.Proposed):
                for step in event.steps:
                    if step.id not in started:
                        _judge_level(settings, step)
            elif isinstance(event, events.StepStarted):
                _judge_start(settings, event)
                quorum_rules.judge_against_settings(settings, history.steps[event.step.id], event)
                started.add(event.step.id)
        except RuleBroken as broken:
            raise NotVerified(
                f"Entry {entry.number} breaks rule {broken.rule}: {broken.how}."
            ) from None


def judge_change(settings_history: SettingsHistory, entry: events.Entry) -> None:
    """Once set-up is over, no person moves a say alone. An approved change is a worker's entry."""
    if entry.rules < 2 or entry.actor.kind != "person":
        return
    event, settings = entry.read(), Settings(settings_history, settings_history.version)
    if not isinstance(event, events.SettingChanged) or event.before is None:
        return
    before, after = event.before, event.after
    moved = [f for f in _REVIEWED.get(event.section, ()) if before.get(f) != after.get(f)]
    if event.section == "person" and after.get("slack", "") not in ("", before.get("slack")):
        moved.append("Slack id")
    if event.section == "domain" and after.get("autonomy", "") > before.get("autonomy", ""):
        moved.append("level")
    if before.get("signed_decisions") and not after.get("signed_decisions"):
        moved.append("need for signatures")
    if event.section == PASSKEYS and entry.actor.email != event.name:
        moved.append("passkeys")
    if event.section in ("domain", "asset"):
        moved += [f for f in _QUORUMS if after.get(f, 1) < before.get(f, 1)]
    if moved and sum(not settings.person(each).added_by for each in settings.emails()) > 1:
        raise NotVerified(
            f"Entry {entry.number} of the settings breaks rule 3: {entry.actor} changed the "
            f"{moved[0]} of “{event.name}” with nobody's approval."
        )


def _assets(step: StepFacts) -> list[str]:
    """A target that is no asset has no name here, and so is in the default domain."""
    return [target.asset if target.kind == "asset" else "" for target in step.content.targets]


def _assets_and_reads(step: StepFacts) -> list[str]:
    return [*_assets(step), *(target.asset for target in step.content.reads)]


def _judge_requirement(
    settings: Settings,
    requirement: _Requirement,
    actor: IdentityRef,
    event: events.RequirementEvent,
) -> None:
    match event:
        case events.Asked():
            _require_eligible(settings, requirement, event, event.asked)
            requirement.asked.update(person.email for person in event.asked)
        case events.Decided():
            _require_eligible(settings, requirement, event, [actor])
            quorum_rules.judge_principal(event, actor.email, _members(settings, requirement, event))
            authors = {author.email for author in event.step.authors}
            if settings.sponsors(actor.email) & authors:
                raise RuleBroken(2, f"{actor} decided on the work of the admin who added them")
        case events.HandedOff() | events.TakenBack():
            if actor.email not in requirement.asked:
                raise RuleBroken(3, f"{actor} moved a request that was never theirs")
            requirement.handed_to.add(
                (event.to if isinstance(event, events.HandedOff) else actor).email
            )


def _members(
    settings: Settings, requirement: _Requirement, event: events.RequirementEvent
) -> set[str]:
    """Those with a say of their own."""
    groups = [*settings.handles(event.seat.party), *requirement.chain]
    members = set[str]().union(*map(settings.members, groups))
    if any(target.kind != "asset" for target in event.step.content.targets):
        members |= settings.admins()  # They end the chain of a target that is no asset.
    return members


def _require_eligible(
    settings: Settings,
    requirement: _Requirement,
    event: events.RequirementEvent,
    people: list[IdentityRef],
) -> None:
    eligible = requirement.handed_to | _members(settings, requirement, event)
    unfollowed = list(eligible)
    while unfollowed:  # A delegate who is away passes it on to their own.
        person = settings.person(unfollowed.pop())
        was_away = person.away_until and person.away_until > requirement.opened_at
        if was_away and person.stand_in not in eligible:
            eligible.add(person.stand_in)
            unfollowed.append(person.stand_in)
    for who in people:
        if who.email not in eligible or not settings.can_act(who):
            raise RuleBroken(3, f"the settings did not let {who} approve “{event.step.title}”")


def _judge_level(settings: Settings, step: StepFacts) -> None:
    domains = settings.domains(_assets(step))
    level = min((int(domain.autonomy[1]) for domain in domains.values()), default=0)
    if step.level != level:
        raise RuleBroken(7, f"“{step.title}” records L{step.level}, and the settings had L{level}")


def _judge_start(settings: Settings, event: events.StepStarted) -> None:
    step, name = event.step, f"“{event.step.title}”"
    # Spellbook may close a class while an approved step starts, so those two have no fixed order.
    seen, settings_history = event.settings_version, settings.settings_history
    unseen = range(seen + 1, settings.version + 1)
    if seen > settings.version or (
        unseen and (event.unasked or not settings_history.closings.issuperset(unseen))
    ):
        raise RuleBroken(10, f"{name} saw other settings than the log has at that point")
    _judge_level(settings, step)
    if event.unasked:
        for domain in settings.domains(_assets(step)):
            opener = settings.opener(domain, step.change_class)
            if not (opener and opener.kind == "person" and opener.among(event.unasked.opened_by)):
                raise RuleBroken(
                    7, f"{name} was auto-approved, and its class was not open in {domain}"
                )
        return
    required = {each.party.lower() for each in event.seats}
    for asset in map(settings.asset, _assets_and_reads(step)):
        for group in map(settings.group_name, filter(None, [asset.owner, *asset.also_approves])):
            if group.lower() not in required:
                raise RuleBroken(3, f"{name} started without {group}, whom the settings named")
    for approver in event.eligible:
        if not settings.can_act(approver):
            raise RuleBroken(4, f"{approver} could no longer approve {name}")
