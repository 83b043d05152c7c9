"""The snapshots that log entries hold, so that renames and departures don't alter history."""

from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict

from receipts.proof.encoding import digest
from receipts.proof.evidence import Evidence

Entrance = Literal["browser", "slack", "api", "mcp", "command", "worker", "webhook"]
CheckStatus = Literal["passed", "failed", "warned", "error", "no_data", "learning"]
Outcome = Literal[
    "verified",
    "recovered",
    "unverified",
    "expected",
    "undone",
    "completed",
    "withdrawn",
    "reviewed",
    "disputed",
]
CaseKind = Literal["incident", "change", "undo", "emergency", "migration"]
_PREFIXES = {
    "incident": "INC",
    "change": "CHG",
    "undo": "UNDO",
    "emergency": "EMG",
    "migration": "MIG",
}


def reference(kind: str, number: int) -> str:
    """What people call an incident, a planned change, or a case of another kind."""
    return f"{_PREFIXES[kind]}-{number}"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def json_form(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class Digestible(Record):
    def digest(self) -> str:
        # Leaving defaults out lets a record gain an optional field and keep its old digests.
        return digest(self.model_dump(mode="json", exclude_defaults=True))


class IdentityRef(Record):
    kind: Literal["person", "agent", "system"]
    id: int = 0
    name: str
    email: str = ""

    def among(self, others: "list[IdentityRef]") -> bool:
        return any((self.kind, self.id) == (other.kind, other.id) for other in others)

    def __str__(self) -> str:
        return self.name


class ActorSnapshot(IdentityRef):
    via: Entrance
    signed_in_with: str = ""
    acts_for: IdentityRef | None = None


class Source(Record):
    connection: str
    address: str
    """The connection's url as the settings write it, so with references in place of secrets."""
    table: str


class CheckDefinition(Digestible):
    name: str
    asset: str
    sources: list[Source]
    """The tables that it reads. None if another tool runs it."""
    rule: dict[str, Any]
    is_own: bool = False
    """Whether a proposal brought it. Only such a check is not listed anywhere."""

    @property
    def label(self) -> str:
        """Another tool's name for a check can be a long id, so its title is shown instead."""
        if self.rule.get("kind") == "monitor":
            return f"The monitor of {self.name.removeprefix('monitor:')}"
        return f"“{self.rule['title']}”" if "title" in self.rule else self.name


class OwnCheck(Record):
    """A check that a proposer wrote. It runs only once the owners of what it reads approve."""

    definition: CheckDefinition
    reads: list[str]
    """The names of those assets."""


class Measurement(Record):
    check: str
    definition: str
    """The digest of the CheckDefinition that ran."""
    status: CheckStatus
    value: float | None
    summary: str
    started_at: AwareDatetime
    fingerprint: dict[str, str] = {}
    """Checksums of the dbt test that ran: `source` from the manifest, `compiled` from the run."""
    is_relayed: bool = False
    """An alert that is mapped to the check reported it. The check itself did not run."""


class Downstream(Record):
    name: str
    kind: str
    owner: str
    depth: int
    acts_at: str
    next_acts_at: AwareDatetime | None


class Symptom(Record):
    asset: str
    column: str = ""
    shape: str
    detail: str = ""
    began_at: AwareDatetime | None = None
    """When the first bad row was written, where the table says."""
    last_passed_at: AwareDatetime | None = None
    failed_at: AwareDatetime
    skipped: list[str] = []
    """The models that were not built because of it."""
    evidence: list[Evidence] = []
    """What a monitor found. The first explains the others best."""
    inputs_unchanged: bool = False
    """Whether rows have changed that were built from inputs which did not."""


class CauseCode(Record):
    """The edit behind a cause. Without a commit, it was never committed."""

    author: str
    message: str
    committed_at: AwareDatetime | None
    pull_request: int | None
    link: str
    paths: list[str]
    """From the repository's root."""
    diff: str
    """To read, not to apply: a long one is cut, and a seed's rows are left out."""
    is_built: bool
    """False if no build is known to have run it."""
    is_proved: bool
    """Whether rebuilding without it, in a scratch schema, mended the failing checks."""


class Cause(Record):
    title: str
    asset: str
    change: int | None
    confidence: Literal["likely", "possible"]
    supporting: list[str]
    against: list[str]
    evidence: list[Evidence] = []
    """What was measured on its asset, the first table that shows the fault."""
    commit: str | None = None
    """The full hash."""
    code: CauseCode | None = None


class Precedent(Record):
    receipt: int
    title: str
    cause: str
    fix: list[str]
    sealed_at: AwareDatetime


class Undo(Record):
    kind: Literal[
        "instructions",
        "release",
        "reverse_diff",
        "job",
        "rerunnable",
        "row_images",
        "revoke",
        "reverse_step",
        "irreversible",
    ]
    text: str


class Target(Record):
    asset: str
    """Its name, also if it is no asset."""
    kind: str = "asset"
    table: str
    connection: dict[str, Any] | None


class StepContent(Digestible):
    """Everything that an approval covers. A step's digest is taken over this."""

    key: str
    kind: str
    work: dict[str, str]
    assignee: str
    targets: list[Target]
    undo: Undo
    gates: list[CheckDefinition]
    after: dict[str, str]
    """The digest of each step that this one comes after, by key."""
    runs_on: dict[str, Any] | None = None
    """The connection through which Spellbook carries it out. None if it needs none."""
    own_checks: list[OwnCheck] = []
    reads: list[Target] = []
    """The assets that it reads and does not change. Their owners approve it too."""
    withheld: str = ""
    """A salted digest of the rehearsal's counts and row limit, which only owners may see yet."""


class Preview(Record):
    """What Spellbook found by trying a step without effect. It is an estimate."""

    summary: str
    at: AwareDatetime
    connection: dict[str, Any]
    found: dict[str, str] = {}
    withheld: str = ""
    """The whole summary, where `summary` leaves out what was learned from rows (rule 13)."""
    salt: str = ""


def commitment(salt: str, withheld: str) -> str:
    return digest([salt, withheld])


class AutoApproval(Record):
    """Why a step started with nobody asked."""

    opened_by: list[IdentityRef]
    """Who opened its class, in each of its domains."""


class Merge(Record):
    link: str
    by: str
    diff: str
    """The digest of the diff that was merged."""
    commit: str = ""


class JobOutput(Record):
    """A table or the like that a job's run wrote."""

    name: str
    assets: list[str]
    """Empty if the catalog has no such asset."""
    is_complete: bool
    """False if writing it failed, which may still have changed it."""


class StepFacts(Record):
    id: int
    title: str
    digest: str
    content: StepContent
    authors: list[IdentityRef]
    level: int
    """The lowest among its domains."""
    domains: list[str] = []
    change_class: str
    approvals_needed: int = 1
    """The largest quorum among what it touches."""
    rehearsal: str = ""
    salt: str = ""
    """Given when `rehearsal` is the text that `content.withheld` commits to."""


class RequirementSnapshot(Record):
    """One approval that a step needs, and whom the catalog names for it."""

    id: int
    party: str
    reason: str
