from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from approvals.execution import stop
from approvals.models import Case, Proposal
from incidents.drafting.models import DraftingTask
from incidents.selectors import open_incidents


def is_being_drafted(case: Case) -> bool:
    """Whether Spellbook's diagnosis or draft is under way, so that a fix may be about to appear."""
    now = timezone.now()
    tasks = DraftingTask.objects.filter(Q(due_at__lte=now) | Q(lease_until__gt=now))
    is_due = Q(needs_diagnosis=True) | Q(needs_measuring=True) | Q(awaits_playbook=True)
    is_due |= Q(pk__in=tasks.values("case"))
    is_untouched = ~Exists(Proposal.objects.filter(case=OuterRef("pk")))
    found = open_incidents().filter(is_due, is_untouched, pk=case.pk, error_cause="")
    return found.exists() and not stop.current()
