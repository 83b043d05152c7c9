"""Looking for savings once a day, and proposing each as a planned change."""

from datetime import timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.actors import Actor
from accounts.models import Scope
from approvals.cases.planned_changes import open_previewed_change
from approvals.execution import stop
from approvals.models import Proposal
from approvals.proposals import levels
from approvals.proposals.drafts import ProposalDraft
from approvals.proposals.previews import preview_steps
from connectors.errors import ConnectorError
from connectors.spend.base import SpendSource
from core.errors import Conflict, SpellbookError
from core.periods import midnight
from core.schemas import parse
from core.text import LINE_LIMIT, shorten
from incidents.drafting.trials import DRAFTER
from spend.models import Ledger, Saving
from spend.money import in_words
from spend.savings import idle, measuring, too_often, unused
from spend.savings.ideas import Idea, Window

# Disabling a model saves more than building it less often, so it comes first.
FINDERS = (unused.find, too_often.find, idle.find)
BASELINE_DAYS = 14
MAX_OPEN = 3
"""Of Spellbook's own proposals for one connection, so that owners are not flooded."""
QUIET_FOR = timedelta(days=90)
SHOWN_FOR = timedelta(days=30)


def savings() -> list[Saving]:
    """Those on offer or under way, and then those that ended lately. The largest come first."""
    found = Saving.objects.exclude(ended_at__lt=timezone.now() - SHOWN_FOR)
    return sorted(
        found.select_related("asset__owner", "case"),
        key=lambda each: (bool(each.ended_at), -each.spec.estimate, each.pk),
    )


def look_for_savings(ledger: Ledger, source: SpendSource) -> None:
    now = timezone.now()
    if ledger.reviewed_on == now.date() or not (window := Window.last(BASELINE_DAYS, ledger)):
        return
    least = measuring.least_worth_saving(ledger)
    # Whatever came of a proposal, its owner is not asked the same again soon.
    answered = Q(is_measured=True) | (Q(ended_at__gte=now - QUIET_FOR) & ~Q(kind=Saving.Kind.JUMP))
    taken = set(ledger.savings.filter(answered).values_list("asset", flat=True))
    found: dict[int, Saving] = {}
    ledger.reviewed_on = now.date()
    for find in FINDERS:
        try:
            for idea in find(ledger, source, least):
                saving = as_saving(idea, window) if idea.asset.pk not in taken else None
                if saving and saving.spec.estimate >= least:
                    found.setdefault(idea.asset.pk, saving)
        except ConnectorError as error:
            source.notes.append(f"Some savings could not be looked for. {error}")
            ledger.reviewed_on = None  # So the next read tries again.
    with transaction.atomic():
        _on_offer().filter(ledger=ledger).delete()
        Saving.objects.bulk_create(found.values())
        ledger.save(update_fields=["reviewed_on"])
    for saving in sorted(found.values(), key=lambda each: -each.spec.estimate):
        _propose_if_allowed(saving)


def _on_offer() -> QuerySet[Saving]:
    return Saving.objects.filter(is_measured=False, ended_at=None)


def as_saving(idea: Idea, window: Window) -> Saving | None:
    """None unless all of its usage has a price."""
    saving = Saving(
        ledger=window.ledger,
        kind=idea.kind,
        asset=idea.asset,
        warehouse=idea.warehouse,
        title=shorten(idea.title, LINE_LIMIT),
        began_at=midnight(window.start),
    )
    lines = measuring.daily_lines(saving, window.start, window.end)
    used = list(lines.order_by("day").values_list("currency", "unit", "price", "quantity"))
    if not used or any(price is None for _, _, price, _ in used):
        return None
    currency, prices = used[-1][0], {unit: price or Decimal(0) for _, unit, price, _ in used}
    before = sum(quantity * prices[unit] for _, unit, _, quantity in used) / Decimal(window.days)
    estimate = before * idea.share * measuring.MONTH
    saving.rule = measuring.rule_for(
        subject=f"The idle time of {idea.asset}" if idea.warehouse else idea.asset.name,
        per="day",
        before=before,
        at_most=before * (1 - idea.share / 2),  # At least half of the estimate has to come true.
        currency=currency,
        prices=prices,
        per_month=measuring.MONTH,
        estimate=estimate,
        data_checks=idea.data_checks,
    )
    said = (
        f"That cost {in_words(before, currency)} a day over {window.days} days. "
        f"The estimated saving is {in_words(estimate, currency)} a month."
    )
    step = idea.step | {"key": "save", "title": saving.title, "asset": idea.asset.name}
    saving.draft = {"cause": idea.cause, "evidence": [said, *idea.evidence], "steps": [step]}
    return saving


def _propose_if_allowed(saving: Saving) -> None:
    domain = saving.asset.governing_domain
    under_way = saving.ledger.savings.filter(is_measured=True).exclude(kind=Saving.Kind.JUMP)
    if levels.why_not_run([saving.asset]):
        reason = f"The domain “{domain.name}” is at L{domain.level}, where only people propose."
    elif stop.current():
        reason = "The stop was on."
    elif under_way.count() >= MAX_OPEN:
        reason = f"Spellbook keeps at most {MAX_OPEN} savings open on a connection."
    else:
        try:
            _propose(DRAFTER, saving)
            return
        except SpellbookError as error:
            reason = str(error)
    Saving.objects.filter(pk=saving.pk).update(reason=reason)


def propose_saving(actor: Actor, pk: int) -> Proposal:
    """Whoever proposes it is its author (rule 2)."""
    actor.require_contributor("propose", Scope.PROPOSE)
    return _propose(actor, _offered(_on_offer(), pk))


def _offered(among: QuerySet[Saving], pk: int) -> Saving:
    """Each day's savings have new ids, so an id stands for the content that its reader saw."""
    if saving := among.filter(pk=pk).first():
        return saving
    raise Conflict("This saving has been proposed, or drafted anew. Read the Spend page again.")


def _propose(actor: Actor, saving: Saving) -> Proposal:
    draft = parse(ProposalDraft, (saving.draft or {}) | {"checks": [saving.check_name]})
    previews = preview_steps(actor, draft)
    with transaction.atomic():
        saving = _offered(_on_offer().select_for_update(), saving.pk)
        check = measuring.list_check(saving)
        measuring.record(check, measuring.judge(saving.spec, saving.spec.before), saving.began_at)
        proposal = open_previewed_change(actor, saving.title, draft, previews)
        # Or else a revision could drop it, and the saving would end with nothing measured.
        proposal.case.proof.filter(name=check.name).update(is_binding=True)
        saving.case, saving.reason = proposal.case, ""
        saving.save(update_fields=["case", "reason"])
    return proposal
