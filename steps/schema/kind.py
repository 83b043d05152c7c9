from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from approvals.models import Step
from approvals.step_kind import AutomaticStep, Fields, Plan, PreviewContext, new_preview, previewing
from catalog.models import Asset, Connection, Definition
from catalog.selectors import assets
from connectors.errors import Refused
from connectors.jobs.base import Run
from connectors.streaming import avro
from connectors.streaming.schema_registry import SchemaRegistryConnection, Version
from core.errors import Invalid, SpellbookError, unknown
from core.schemas import at_field
from core.text import TEXT_LIMIT, Line, OptionalLine, listing, printable, shorten, storable
from receipts.proof.records import Preview
from steps import warehouse
from steps.by_hand import WrittenUndo, undo_by_hand
from steps.connections import approved_connection

MAX_SCHEMA_LENGTH = 100_000


def _avro(text: str) -> str:
    """An editor's byte order mark and a browser's line endings must not change the digest."""
    text = storable(text).removeprefix("\ufeff").replace("\r\n", "\n").strip()
    try:
        avro.fields(text)
    except Invalid as error:
        raise ValueError(f"cannot be read. {error}") from None
    return text


class SchemaStep(AutomaticStep, WrittenUndo):
    """Spellbook registers the next version of a Schema Registry subject. It changes no setting."""

    needs_its_asset = False
    kind: Literal["schema"]
    asset: OptionalLine = Field("", description="Not needed: the subject says which topic it is.")
    subject: Line = Field(description="Such as payments-value.")
    avro: Annotated[str, Field(max_length=MAX_SCHEMA_LENGTH), AfterValidator(_avro)] = Field(
        description="The whole schema, as JSON text."
    )
    registry: OptionalLine = Field("", description="Its connection, if several have the subject.")

    def _located(self) -> tuple[Connection, list[Asset]]:
        """The registry, and every topic that a sync of that registry has tied to the subject."""
        registries = {c.origin: c for c in Connection.objects.filter(kind="schema_registry")}
        synced = Definition.objects.filter(origin__in=registries, watched__has_key="subject")
        tied = list(synced.filter(watched__subject=self.subject).values_list("origin", "asset"))
        holders = {registries[origin].name: registries[origin] for origin, _ in sorted(tied)}
        with at_field("subject"):
            if not holders:
                known = synced.values_list("watched__subject", flat=True)
                raise Invalid(
                    f"{unknown('subject', self.subject, known)} Only a synced subject named "
                    "TOPIC-value has a topic, and so an owner to approve it."
                )
        with at_field("registry"):
            if self.registry not in holders and (self.registry or len(holders) > 1):
                raise Invalid(f"Name the registry that has the subject: {listing(holders, 'or')}.")
        chosen = holders[self.registry or next(iter(holders))]
        url = chosen.config["url"]
        topics = [pk for origin, pk in tied if registries[origin].config["url"] == url]
        return chosen, list(assets().filter(pk__in=topics).order_by("pk"))

    def claimed_assets(self) -> list[Asset]:
        return self._located()[1]

    def preview(self, context: PreviewContext) -> Preview:
        connection, _ = self._located()
        registry = SchemaRegistryConnection.model_validate(connection.config)
        with previewing("subject"):
            latest, level = registry.latest(self.subject), registry.level(self.subject)
            if latest is None:
                raise Invalid(f"The registry no longer has {self.subject}.")
            if latest.format != "AVRO":
                raise Invalid(f"Its schemas are {latest.format}, and only Avro can be registered.")
        with previewing("avro"):
            reasons = registry.check_compatibility(self.subject, self.avro)
            if same := registry.find(self.subject, self.avro):
                moot = "" if same == latest else " Sending it again would not make it the latest."
                raise Invalid(f"It is registered already, as version {same.number}.{moot}")
            if reasons:
                said = shorten(printable(" ".join(reasons)), TEXT_LIMIT)
                raise Invalid(f"The registry would refuse it. Compatibility is {level}. {said}")
            changes = "; ".join(map(str, avro.differences(latest.schema, self.avro)))
        lax = ", so the registry accepts any schema" if level == "NONE" else ", and it passes"
        summary = (
            f"Compatibility is {level}{lax}. "
            f"Against version {latest.number}: {changes or 'no field changed'}."
        )
        summary = shorten(printable(summary), TEXT_LIMIT)
        return new_preview(connection, summary, follows=str(latest))

    def plan(self, preview: Preview | None) -> Plan:
        connection, topics = self._located()
        follows = warehouse.findings(preview, connection)["follows"]
        work = {"subject": self.subject, "schema": self.avro, "follows": follows}
        change_class = f"schema:{connection.name}/{self.subject}"
        return Plan(topics, work, self.undo_recipe(), change_class, connection)

    def start(self, step: Step) -> Run:
        registry = approved_connection(step, SchemaRegistryConnection)
        subject, follows = self.subject, step.content.work["follows"]
        try:
            latest = registry.latest(subject)
        except SpellbookError as error:
            return _not_registered(str(error))
        if str(latest) != follows:
            if latest and registry.find(subject, self.avro) == latest:
                return Run("done", f"It was already registered, as {latest} of {subject}.")
            now = f"is now at {latest}" if latest else "has been deleted"
            return _not_registered(f"Its dry run was against {follows}, and {subject} {now}.")
        try:
            return self._registered(registry.register(subject, self.avro))
        except Refused as error:
            return _not_registered(str(error))

    def poll(self, step: Step) -> Run:
        registry = approved_connection(step, SchemaRegistryConnection)
        if version := registry.find(self.subject, self.avro):
            return self._registered(version)
        # A registry has nothing to fence a slow worker with, so "not yet" never means "never".
        return Run("unknown", "The registry does not have the schema, but it could still arrive.")

    def _registered(self, version: Version) -> Run:
        return Run("done", f"It is registered as {version} of {self.subject}.")

    def undo_step(self, done: Step, earlier: Sequence[Step]) -> Fields:
        return undo_by_hand(done)


def _not_registered(reason: str) -> Run:
    return Run("failed", f"Nothing was registered. {reason}")
