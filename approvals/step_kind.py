"""The contract between the engine and each kind of step. `steps/` registers the kinds.

A kind is one class. Its fields are what a proposer writes, and its methods are all that the engine
asks of it. `StepKind` is enough if a person carries it out, and `AutomaticStep` if Spellbook does.
"""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_args

from django.utils import timezone
from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema, SerializeAsAny

from accounts.actors import Actor
from approvals.targets import Target, frozen_connection
from catalog.models import Asset, Connection, Domain
from catalog.selectors import asset_by_name
from connectors.errors import ConnectorError
from connectors.jobs.base import Run
from connectors.sql_changes.attempts import STEP_PREFIX_LENGTH
from core.errors import Invalid
from core.schemas import Input, at_field
from core.text import Line
from receipts.proof.encoding import digest
from receipts.proof.records import ActorSnapshot, CheckDefinition, Preview, Undo

if TYPE_CHECKING:
    from approvals.models import Case, Step

MAX_STEPS = 50
STEP_KINDS: dict[str, type["StepKind"]] = {}
Fields = dict[str, Any]


def _key(key: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", key):
        raise ValueError("must be up to 64 letters, digits, dots, hyphens or underscores.")
    return key


Key = Annotated[str, AfterValidator(_key)]


@dataclass(frozen=True)
class Plan:
    """What a written step comes to in today's catalog."""

    assets: list[Asset]
    """Those that it can change, if any. They set its level."""
    work: dict[str, str]
    undo: Undo
    change_class: str
    runs_on: Connection | None = None
    reads: list[Asset] = field(default_factory=list)
    """What it only reads. These name approvers too, but set no level and are not locked."""
    withheld: str = ""
    """The commitment to what its preview withholds."""
    gates: list[CheckDefinition] = field(default_factory=list)
    """Checks of its own, which nobody can leave out. They run only once it is approved and next."""


@dataclass(frozen=True)
class PreviewContext:
    proposer: ActorSnapshot
    earlier: Sequence["StepKind"] = ()
    """The steps that it comes after, in an order in which they could run."""
    done: Sequence[str] = ()
    """The keys of the proposal's steps that are done."""
    is_dry_run: bool = False
    """Nothing may be logged, and so no row may be read."""
    session: Any = None
    """What its kind's `preview_session` gave."""


@contextmanager
def previewing(field: str) -> Iterator[None]:
    with at_field(field):
        try:
            yield
        except ConnectorError as error:
            raise Invalid(f"Its dry run failed. {error}") from None


def new_preview(connection: Connection, summary: str, **found: str) -> Preview:
    frozen = frozen_connection(connection)
    return Preview(summary=summary, at=timezone.now(), connection=frozen, found=found)


class StepKind(Input):
    label: ClassVar[str] = ""
    """How pages name the kind, if its name with a capital will not do."""
    is_writable: ClassVar[bool] = True
    """False if only Spellbook's own code writes it, so that no entrance accepts one."""
    is_automatic: ClassVar[bool] = False
    is_hold: ClassVar[bool] = False
    """It protects and fixes nothing: it starts on its own approval, and locks no target."""
    may_be_auto_approved: ClassVar[bool] = False
    """Whether an admin can open its change classes."""
    needs_its_asset: ClassVar[bool] = True
    """False if its other fields say what it touches. Such a kind makes `asset` optional."""
    changes_rows: ClassVar[bool] = True
    """Whether the rows of its assets may differ afterwards."""
    locks_targets: ClassVar[bool] = True
    """False if other proposals may change its assets while it is under way."""
    ends_with_requester: ClassVar[bool] = False
    """Whether it benefits the person who asks, and so must end when they are deactivated."""

    key: Key = Field(description="A short name, for `after`.")
    kind: str
    title: Line
    asset: Line
    after: list[Key] = Field([], max_length=MAX_STEPS, description="Steps to be done first.")
    gates: list[Line] = Field([], max_length=20, description="Checks that must pass first.")
    approvers: list[Line] = Field([], max_length=20, description="Besides the catalog's.")

    @classmethod
    def register(cls) -> None:
        [name] = get_args(cls.model_fields["kind"].annotation)
        STEP_KINDS[name] = cls

    # Proposing

    def needs_preview(self) -> bool:
        return False

    @classmethod
    def preview_session(cls) -> AbstractContextManager[object]:
        """What consecutive previews of this kind share, so that none repeats another's work."""
        return nullcontext()

    def preview(self, context: PreviewContext) -> Preview | None:
        """Try it without effect. It may call out, so it never runs inside a transaction.

        None if it fits, and there is nothing more to show.
        """
        raise NotImplementedError

    def was_previewed_after(self, preview: Preview | None, earlier: Sequence["StepKind"]) -> bool:
        """False if the steps before it have changed in a way that outdates the preview."""
        return True

    @abstractmethod
    def plan(self, preview: Preview | None) -> Plan:
        """Reads only Spellbook's database, so that it can be repeated at each decision and start.

        If the result changes, the step is revised and approved anew. If it raises a
        SpellbookError, a new step is refused and a waiting one is cancelled.
        """

    def targets(self, assets: list[Asset]) -> list[Target]:
        """What it can change, given its plan's assets. Asked again at each decision and start."""
        return [Target.of(asset) for asset in assets]

    def named_asset(self) -> Asset:
        with at_field("asset"):
            return asset_by_name(self.asset)

    def claimed_assets(self) -> list[Asset]:
        """The assets that it touches, as far as can be told without a preview."""
        return [self.named_asset()] if self.needs_its_asset else []

    def assets_in_condition(self, preview: Preview) -> list[Asset]:
        """Those that it reads besides the one it names, even if it also changes them."""
        return []

    def generated_title(self) -> str:
        """A title made from the step's own fields, for kinds that Spellbook titles."""
        return ""

    def substance(self) -> Fields:
        """Whoever changes any of this becomes an author of the step."""
        written = self.model_dump(mode="json", exclude={"title", "approvers", "asset"})
        return written | {"after": sorted(set(self.after)), "gates": sorted(set(self.gates))}

    def has_same_asset_as(self, step: "Step") -> bool:
        return not self.needs_its_asset or self.named_asset() in step.touched

    def effect(self, work: dict[str, str]) -> dict[str, str]:
        """The parts of its work that make two versions of a step the same act."""
        return work

    def steps_before(self, steps: Sequence["StepKind"]) -> list["StepKind"]:
        """Those that it comes after, however indirectly, in an order in which they could run."""
        by_key, found = {step.key: step for step in steps}, dict[str, StepKind]()

        def visit(keys: list[str]) -> None:
            for key in sorted(keys):
                if key not in found:
                    visit(by_key[key].after)
                    found[key] = by_key[key]

        visit(self.after)
        return list(found.values())

    def confirm_done(self, step: "Step") -> str:
        """Check a person's report where that can be done, with no transaction open.

        Return a sentence for the record, or raise a SpellbookError if it is not done.
        """
        return ""

    # Endings. The engine holds the case's lock in each of these.

    def on_ended(self, actor: Actor, step: "Step") -> None:
        """A step that had started is now done, failed or cancelled."""

    @classmethod
    def in_force(cls, case: "Case") -> list["Step"]:
        """Steps whose effect has yet to be revoked. A planned change stays open until it is."""
        return []

    @classmethod
    def on_case_ending(cls, case: "Case") -> None:
        """Called before the ending of any case is logged."""

    # Undoing

    @abstractmethod
    def undo_step(self, done: "Step", earlier: Sequence["Step"]) -> Fields | None:
        """The kind and own fields of the step that takes `done` back, or None to `revoke` it.

        `earlier` are the steps that the same undo takes back first.
        """

    def why_past_undoing(self, done: "Step") -> str:
        """Why the undo that it recorded is no longer possible, or nothing."""
        return ""

    def revoke(self, actor: Actor, step: "Step", reason: str) -> None:
        """End its effect with no approval. Needed with `in_force`, or an `undo_step` of None."""
        raise NotImplementedError

    def on_undone(self, step: "Step", undo: "Case") -> None:
        """The undo has ended, and its step for this one is done."""

    # Change classes, for a kind that may be auto-approved

    @classmethod
    def class_label(cls, name: str) -> str:
        """`name` is what follows the kind in a plan's change class."""
        return name

    @classmethod
    def listed_classes(cls, domain: Domain) -> dict[str, bool]:
        """Those that are known before any has run, each with whether it is irreversible."""
        return {}


class AutomaticStep(StepKind):
    """Spellbook carries it out.

    A worker calls `preflight`, `start`, `poll` and `cancel` with no transaction open and no lock
    held. A SpellbookError from `start` or `poll` means that the outcome is not known yet.
    """

    is_automatic = True

    def needs_preview(self) -> bool:
        return True

    def has_preflight(self, step: "Step") -> bool:
        return False

    def preflight(self, step: "Step") -> Preview:
        """Preview it again, just before it starts. A SpellbookError says why it has to wait."""
        raise NotImplementedError

    def attempt_id(self, step: "Step") -> str:
        """The same in every copy of the database, so that the other system knows a repeat.

        A proposal starts each of its keys once. Row ids would not do: a restore reuses them.
        It begins with the step and ends with its work, so that a warehouse knows another version.
        """
        proposal = step.proposal
        prefix = digest([proposal.uuid.hex, proposal.pk, step.key])[:STEP_PREFIX_LENGTH]
        return (prefix + digest([step.kind, self.effect(step.content.work)]))[:32]

    def recognises_repeat(self, step: "Step", gap: timedelta) -> bool:
        """Whether its system would know of a run of this step up to `gap` ago. No network call."""
        return True

    def on_start(self, step: "Step") -> None:
        """Write whatever has to commit together with the start."""

    @abstractmethod
    def start(self, step: "Step") -> Run:
        """Called at most once, by the worker that claimed the step (rule 11)."""

    @abstractmethod
    def poll(self, step: "Step") -> Run:
        """Find out how it stands, also after a crash. It starts nothing, and is safe to repeat."""

    def record_ending(self, step: "Step", run: Run) -> None:
        """Write whatever has to commit together with the end of its run."""

    def can_cancel(self, step: "Step") -> bool:
        return False

    def cancel(self, step: "Step") -> None:
        raise NotImplementedError


def writable_kinds() -> dict[str, type[StepKind]]:
    return {name: kind for name, kind in STEP_KINDS.items() if kind.is_writable}


def kinds_without_locks() -> list[str]:
    return [name for name, kind in STEP_KINDS.items() if kind.is_hold or not kind.locks_targets]


def hold_kinds() -> list[str]:
    return [name for name, kind in STEP_KINDS.items() if kind.is_hold]


def steps_in_force(case: "Case") -> list["Step"]:
    return [step for kind in STEP_KINDS.values() for step in kind.in_force(case)]


def _as_its_kind(step: StepKind | Fields) -> StepKind:
    return step if isinstance(step, StepKind) else STEP_KINDS[step["kind"]].model_validate(step)


def _writable_union() -> Any:
    return Annotated[reduce(or_, writable_kinds().values()), Field(discriminator="kind")]


AnyStep = Annotated[SerializeAsAny[StepKind], BeforeValidator(_as_its_kind)]
"""A step of any kind, which Spellbook wrote or stored."""
StepDraft = Annotated[
    StepKind, GetPydanticSchema(lambda _, handler: handler.generate_schema(_writable_union()))
]
"""A step as people and agents can write it."""
