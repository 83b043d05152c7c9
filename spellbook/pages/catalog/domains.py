"""How much each domain lets Spellbook do, and what each class of step has earned."""

from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from accounts.actors import Actor
from approvals.execution import auto_approval
from approvals.execution.track_record import class_records
from approvals.models import Proposal
from catalog.models import DEFAULT_DOMAIN, Domain, Level
from catalog.selectors import domain_by_name
from core.errors import Invalid
from spellbook.pages.common import PageRequest, act_or_show, posted
from steps.settings.changes import class_edit
from steps.settings.review import save_or_propose

_ALLOWS = {
    Level.MANUAL: "Runs checks and records incidents. Only people propose, and do the work.",
    Level.OBSERVE: "Spellbook names the cause and drafts a fix. Only people propose it.",
    Level.PROPOSE: "Agents and playbooks may propose. Spellbook runs what the owners approve.",
    Level.ACT_REVERSIBLY: "Also auto-approves reversible steps of an open class.",
    Level.AUTONOMOUS: "Also checks after each change upstream, and starts a playbook’s fix itself.",
}


@require_safe
def domain_list(request: PageRequest) -> HttpResponse:
    domains = list(Domain.objects.annotate(opened=Count("open_classes")).order_by("name"))
    unlisted = [] if DEFAULT_DOMAIN in [d.name for d in domains] else [Domain(name=DEFAULT_DOMAIN)]
    opened = {domain.name: domain.opened for domain in domains}
    rows = [(d, _ALLOWS[Level(d.level)], opened.get(d.name, 0)) for d in (*domains, *unlisted)]
    return render(request, "domains/list.html", {"rows": rows})


@require_http_methods(["GET", "POST"])
def domain_page(request: PageRequest, name: str) -> HttpResponse:
    is_implied = name == DEFAULT_DOMAIN and not Domain.objects.filter(name=name).exists()
    domain = Domain(name=name) if is_implied else domain_by_name(name)

    def chosen() -> str:
        if is_implied:
            raise Invalid("Add the default domain to the settings first, with a level.")
        if posted(request, "class") not in [record.name for record in class_records(domain)]:
            raise Invalid("This domain has no such class. Reload the page.")
        return posted(request, "class")

    def open_class(actor: Actor) -> str:
        actor.require_admin("open a change class")
        edit = class_edit(domain.name, chosen(), is_open=True)
        if isinstance(
            proposal := save_or_propose(actor, [edit], posted(request, "reason")), Proposal
        ):
            return f"The class opens once its owners approve {proposal.case}."
        return "The class is open. A failure, a failed verification or an undo closes it again."

    def close_class(actor: Actor) -> str:
        actor.require_person("close a change class")
        auto_approval.close_class(actor, domain, chosen(), posted(request, "reason"))
        return "The class is closed. Its steps need approval again."

    def show(error: str) -> HttpResponse:
        context = {
            "domain": domain,
            "levels": _ALLOWS.items(),
            "records": class_records(domain),
            "history": auto_approval.history(domain),
            "error": error,
        }
        return render(request, "domains/domain.html", context)

    return act_or_show(request, {"open_class": open_class, "close_class": close_class}, show)
