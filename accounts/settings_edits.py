"""Reading, validating and saving settings. Every entrance saves through `save_specs`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from accounts import settings_log
from accounts.actors import Actor
from accounts.selectors import owner_group_by_handle
from accounts.settings_fields import NamesApprovers, marker
from accounts.settings_registry import Section, after_saving, section_named, sections
from core.errors import Invalid, NotFound, unknown
from core.schemas import Input, InvalidFields, Problem, at_field, at_positions, parse
from receipts.models import Entry
from receipts.proof.events import SettingChanged


class Edit(NamedTuple):
    """A change to one entry. It is plain JSON, so it can be stored and saved later."""

    section: str
    name: str
    values: dict[str, Any] | None
    """The fields to set, as the file writes them; others stay as they are. None removes it."""


def read_entry(section_name: str, name: str) -> dict[str, Any] | None:
    """An entry's values, which an `Edit` can save again, or None if it does not exist."""
    section = section_named(section_name)
    if (stored := section.read(name)) is None:
        return None
    spec = section.kinds.get(stored.get("kind", ""), section.spec)
    fields = set(getattr(spec, "model_fields", stored)) - {section.key}
    return {
        field: None if value == "" else value for field, value in stored.items() if field in fields
    }


def parse_edit(edit: Edit) -> Input:
    """The spec that saves this edit. Problems are located by field."""
    section, values = section_named(edit.section), edit.values or {}
    if not section.is_partial or section.always_given:
        stored = read_entry(section.name, edit.name) or {}
        if section.is_partial:
            stored = {field: stored[field] for field in section.always_given if stored.get(field)}
        if stored.get("kind") == values.get("kind", stored.get("kind")):
            values = stored | values
    kinds, kind = section.kinds, str(values.get("kind"))
    if kinds and kind not in kinds:
        raise InvalidFields([Problem(("kind",), unknown("kind", kind, kinds))])
    name = {section.key: edit.name} if section.key and edit.name else {}
    spec: type[Input] = kinds.get(kind, section.spec)
    return parse(spec, values | name)


def save_edits(actor: Actor, edits: Sequence[Edit]) -> list[SettingChanged]:
    """Save all or none, and return the log's new entries.

    `InvalidFields` locates the problems of a single edit by field, and those of several by
    section, position within that section, and field.
    """
    _require_may_save(actor)
    specs: dict[str, list[Input]] = defaultdict(list)
    try:
        with settings_log.locked():
            for edit in edits:
                if edit.values is not None:
                    with at_field(edit.section, len(specs[edit.section])):
                        specs[edit.section].append(parse_edit(edit))
            return save_specs(actor, specs, [edit for edit in edits if edit.values is None])
    except InvalidFields as error:
        if len(edits) > 1:
            raise
        raise InvalidFields([_by_field(each, edits[0]) for each in error.problems]) from None


def save_specs(
    actor: Actor, specs: Mapping[str, Sequence[Input]], removals: Sequence[Edit] = ()
) -> list[SettingChanged]:
    """Save whole sections in bulk, all or nothing, and return the log's new entries."""
    _require_may_save(actor)
    given = [section_named(name) for name in specs if specs[name]]
    writers = sorted(((s, w) for s in given for w in s.writers), key=lambda pair: pair[1].order)
    with settings_log.locked():
        version = settings_log.version()
        for section in given:
            _require_distinct_names(section, specs[section.name])
        # The first fault ends it, because later sections would only repeat it as missing names.
        for section, writer in writers:
            names = [section.name_of(spec) for spec in specs[section.name]]
            logged = settings_log.changing(actor, writer.logged_as, names, writer.describe)
            with logged, at_field(section.name):
                writer.save(actor, specs[section.name])
        for removal in removals:
            _remove(actor, section_named(removal.section), removal.name)
        for finish in after_saving:
            finish(actor, specs)
        entries = Entry.objects.filter(subject=settings_log.SUBJECT, number__gt=version)
        changes = [SettingChanged(**entry.read().data) for entry in entries.order_by("number")]
        _require_approvers_can_answer(specs, changes)
        return changes


def is_filled_by_another_system(team: str) -> bool:
    """Whether a schedule or a provider's group gives the team its members."""
    groups = (read_entry("single_sign_on", "provider") or {}).get("groups", [])
    is_mapped = team.casefold() in (each["team"].casefold() for each in groups)
    return is_mapped or bool((read_entry("teams", team) or {}).get("pagerduty_schedule"))


def _require_may_save(actor: Actor) -> None:
    if actor.via != "worker":  # A worker saves only what was approved.
        actor.require_admin("change the settings")


def _by_field(problem: Problem, edit: Edit) -> Problem:
    if problem.location[:1] != (edit.section,):
        return Problem((), problem.message)
    inner = problem.location[1:]
    return Problem(inner[1:] if inner[:1] == (0,) else inner, problem.message)


def _require_distinct_names(section: Section, specs: Sequence[Input]) -> None:
    """Names that earlier versions stored, or let one file list, may differ only in case."""
    stored: set[str] = set()
    if section.rows and not section.is_case_sensitive:
        stored = set(section.rows().prefetch_related(None).values_list(section.key, flat=True))
    spellings, seen = {name.casefold(): name for name in stored}, set()

    def require_distinct(spec: Input) -> None:
        if (name := section.name_of(spec)) in seen:
            raise Invalid(f"“{name}” is listed twice.")
        seen.add(name)
        other = name not in stored and spellings.get(name.casefold())
        if other and section.read(name) is None:
            message = f"“{other}” already exists. Names must differ by more than their case."
            raise InvalidFields([Problem((section.key,), message)])

    with at_field(section.name):
        at_positions(specs, require_distinct)


def _require_approvers_can_answer(
    specs: Mapping[str, Sequence[Input]], changes: list[SettingChanged]
) -> None:
    """Only those whom these edits newly name, so that an entry's other fields stay editable."""
    by_entry = {(change.section, change.name): change for change in changes}
    require_once = cache(require_can_answer)
    for name, entries in specs.items():
        section = sections()[name]
        for position, spec in enumerate(entries):
            change = by_entry.get((section.writers[0].logged_as, section.name_of(spec)))
            for field, info in type(spec).model_fields.items():
                if change and marker(info, NamesApprovers):
                    before, after = (_names(side, field) for side in (change.before, change.after))
                    for handle in sorted(after - before):
                        with at_field(name, position, field):
                            require_once(handle)


def _names(values: dict[str, Any] | None, field: str) -> set[str]:
    value = (values or {}).get(field) or []
    return {value} if isinstance(value, str) else set(value)


def require_can_answer(handle: str) -> None:
    group = owner_group_by_handle(handle)
    if group.people() or is_filled_by_another_system(handle):
        return
    if group.is_team:
        raise Invalid(f"“{group}” has no member who can approve. Add one to the team first.")
    why = "an auditor" if group.members.get().is_active else "deactivated"
    raise Invalid(f"“{handle}” is {why}, and so cannot approve.")


def _remove(actor: Actor, section: Section, name: str) -> None:
    if not section.remove:
        raise Invalid(f"Entries under {section.name} cannot be removed.")
    writer = section.writers[0]
    with settings_log.changing(actor, writer.logged_as, [name], writer.describe):
        if section.read(name) is None:
            raise NotFound(f"“{name}” is not among the {section.name}.")
        section.remove(name)
