"""Applies a settings file, all or nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from django.db import transaction
from pydantic import Field, model_validator

from accounts import settings_log, sso
from accounts import setup as accounts
from accounts.actors import Actor
from accounts.specs import AgentSpec, PersonSpec, SingleSignOnSpec
from catalog import setup as catalog
from catalog.imports import ownership, recording
from catalog.jobs import JobSpec, save_job, save_undo
from catalog.specs import AssetSpec, DomainSpec, OwnershipSpec
from conductor.playbooks.setup import PlaybookSpec, save_playbook
from connectors.base import Connector
from connectors.registry import CONNECTORS
from core.errors import Invalid
from core.locks import lock
from core.schemas import Input, InvalidFields, Problem, at_field, parse
from incidents.checks import setup as checks
from incidents.checks.kinds import CheckSpec
from incidents.checks.kinds.series import Metric
from integrations.alerts.rules import AlertRuleSpec, save_alert_rule
from integrations.email.config import EmailConnection
from integrations.models import SERVICE_NAMES
from integrations.pagerduty.config import PagerDutyConnection
from integrations.pagerduty.on_call import OnCallTeamSpec, describe_rota, save_rota
from integrations.setup import register_service
from integrations.slack.config import SlackConnection
from receipts.models import Entry
from receipts.proof.events import SettingChanged
from spellbook import missing_secrets
from spellbook.settings_file.reading import read

_MESSAGING = SlackConnection | PagerDutyConnection | EmailConnection
if TYPE_CHECKING:
    ConnectionSpec = Connector | SlackConnection | PagerDutyConnection | EmailConnection
else:
    ConnectionSpec = Annotated[
        reduce(or_, CONNECTORS.values(), _MESSAGING), Field(discriminator="kind")
    ]


class SettingsFile(Input):
    people: list[PersonSpec] = []
    connections: list[ConnectionSpec] = []
    teams: list[OnCallTeamSpec] = []
    single_sign_on: SingleSignOnSpec | None = None
    agents: list[AgentSpec] = []
    domains: list[DomainSpec] = []
    ownership: list[OwnershipSpec] = []
    assets: list[AssetSpec] = []
    checks: list[CheckSpec] = []
    metrics: list[Metric] = []
    alerts: list[AlertRuleSpec] = []
    jobs: list[JobSpec] = []
    playbooks: list[PlaybookSpec] = []

    @model_validator(mode="before")
    @classmethod
    def _skip_anchor_sections(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("The file must be a mapping with sections such as people and assets.")
        return {name: section for name, section in data.items() if not name.startswith("x-")}


def _save_connection(actor: Actor, spec: ConnectionSpec) -> None:
    catalog.save_connection(actor, spec.model_dump(mode="json", exclude_none=True))
    if spec.kind in SERVICE_NAMES:
        register_service(spec.name)


# In this order, each section can name whatever came before it.
_PASSES: list[tuple[str, Callable[[Actor, Any], object]]] = [
    ("people", accounts.save_person),
    ("connections", _save_connection),
    ("teams", accounts.save_team),
    ("teams", save_rota),
    ("agents", accounts.save_agent),
    ("domains", catalog.save_domain),
    ("ownership", ownership.save_rule),
    ("assets", catalog.save_asset),
    ("assets", catalog.save_lineage),
    ("checks", checks.save_check),
    ("metrics", checks.save_check),
    ("alerts", save_alert_rule),
    ("jobs", save_job),
    ("jobs", save_undo),
    ("playbooks", save_playbook),
    ("assets", lambda _, spec: checks.require_connection_for_checks(spec.name)),
]


@dataclass(frozen=True)
class Applied:
    changes: list[SettingChanged]
    warnings: list[str]


def apply_file(actor: Actor, path: Path, *, dry_run: bool = False) -> Applied:
    document = read(path)
    try:
        return apply_settings(actor, document.data, dry_run=dry_run)
    except InvalidFields as error:
        raise document.refuse(error.problems) from None


@transaction.atomic
def apply_settings(actor: Actor, data: object, *, dry_run: bool = False) -> Applied:
    actor.require_admin("apply settings")
    settings = parse(SettingsFile, data)
    lock(recording.SUBJECT)
    lock(settings_log.SUBJECT)
    before = settings_log.version()
    for section, save in _PASSES:
        # Later sections would only repeat this one's faults as missing names.
        if problems := _save_section(actor, section, getattr(settings, section), save):
            raise InvalidFields(problems)
    if settings.single_sign_on:
        with at_field("single_sign_on"):
            sso.save_provider(actor, settings.single_sign_on)
    if problems := _save_section(actor, "people", settings.people, sso.save_subject):
        raise InvalidFields(problems)
    _require_one_source_of_members()
    ownership.fill_in(actor)
    entries = Entry.objects.filter(subject=settings_log.SUBJECT, number__gt=before)
    changes = [SettingChanged(**entry.read().data) for entry in entries.order_by("number")]
    # Only a warning: the workers, which use the secrets, may have another environment.
    applied = Applied(changes, missing_secrets.of_everything())
    transaction.set_rollback(dry_run)
    return applied


def _require_one_source_of_members() -> None:
    provider = sso.provider()
    for mapped in provider.groups if provider else []:
        with at_field("single_sign_on", "groups"):
            if describe_rota(mapped.team):
                raise Invalid(f"“{mapped.team}” cannot follow both a group and a schedule.")


def _save_section(
    actor: Actor, section: str, specs: Sequence[Any], save: Callable[[Actor, Any], object]
) -> list[Problem]:
    problems, seen = [], set()
    for position, spec in enumerate(specs):
        name = spec.email if isinstance(spec, PersonSpec) else spec.name
        if name in seen:
            problems.append(Problem((section, position), f"“{name}” is listed twice."))
            continue
        seen.add(name)
        try:
            with at_field(section, position):
                save(actor, spec)
        except InvalidFields as error:
            problems += error.problems
    return problems
