"""Planning a migration. `replanning` changes its plan, and it goes through these modules:

1. `drafting` reads each table's columns on a worker, and drafts its statement.
2. `proposing` opens a wave's case, when its turn has come. The engine takes it from there.
3. `parity` keeps comparing its tables until it is cut over.
4. `case_kind` records each wave's receipt, and ends the migration after the last.

Planning reads no row and changes nothing, so only the waves need approval.
"""

from collections.abc import Sequence
from datetime import date, timedelta

from django.db import transaction
from django.utils import timezone
from pydantic import Field

from accounts.actors import Actor
from accounts.models import Scope
from accounts.selectors import owner_group_by_handle
from approvals.cases.records import open_case
from approvals.models import Case
from approvals.proposals import levels
from catalog.models import Asset, Connection
from catalog.selectors import connection_by_name, job_by_name
from connectors.errors import ConnectorError
from connectors.registry import WAREHOUSE_KINDS
from connectors.translation.names import target_name
from core.durations import Duration
from core.errors import Invalid
from core.locks import lock
from core.schemas import Input, at_field
from core.text import TEXT_LIMIT, Line, OptionalLine, OptionalText, counted, shorten
from receipts import log
from receipts.proof import events
from waves import locations, ordering, selectors
from waves.models import MigrationPlan, Wave, WaveAsset
from waves.selection import MAX_ASSETS, select
from waves.step_kinds import MAX_WAVE_SIZE

WAY_BACK = (
    "The old tables are kept, and their loads go on running. Point every reader back at them. "
    "First copy back any rows that were written only to the new ones."
)


class MigrationDraft(Input):
    title: Line
    reason: OptionalText = ""
    assets: list[Line] = Field(
        min_length=1,
        max_length=MAX_ASSETS,
        description="Names. As in dbt, shop.* matches many, +x adds x's inputs and x+ its readers.",
    )
    connection: Line = Field(description="The warehouse to move to.")
    to_schema: OptionalLine = Field("", description="Left empty, schemas keep their names.")
    finish_by: date | None = Field(None, description="By default a week for each wave.")
    wave_size: int = Field(20, ge=1, le=MAX_WAVE_SIZE, description="The most assets in a wave.")
    assignee: OptionalLine = Field("", description="Who does the steps. By default the owners.")
    copy_job: OptionalLine = Field("", description="A listed job. By default a person copies.")
    way_back: OptionalText = Field("", description="How a cut-over is undone.")
    parity_every: Duration = Field(
        timedelta(minutes=30), description="A pass counts for twice as long, from its start."
    )


@transaction.atomic
def plan_migration(actor: Actor, draft: MigrationDraft) -> MigrationPlan:
    actor.require_contributor("plan a migration", Scope.PROPOSE)
    connection, chosen = _checked_target(draft), {asset.pk: asset for asset in select(draft.assets)}
    levels.require_may_propose(actor, list(chosen.values()), is_automatic=bool(draft.copy_job))
    with at_field("assets"):
        _require_not_moving(list(chosen))
        groups = ordering.in_waves(ordering.inputs_among(chosen), draft.wave_size)
        require_sizes([len(group) for group in groups])
    with at_field("to_schema"):
        names = _target_names(list(chosen.values()), connection, draft.to_schema)
    case = Case(
        kind="migration", title=draft.title, description=draft.reason, asset=chosen[groups[0][0]]
    )
    open_case(actor, case, also=list(chosen.values()))
    plan = MigrationPlan.objects.create(
        case=case,
        connection=connection,
        schema=draft.to_schema,
        assignee=draft.assignee,
        copy_job=draft.copy_job,
        way_back=draft.way_back or WAY_BACK,
        parity_every=draft.parity_every,
    )
    members: list[WaveAsset] = []
    days = _deadlines(len(groups), draft.finish_by)
    for number, (group, due) in enumerate(zip(groups, days, strict=True), 1):
        wave = Wave(plan=plan, number=number, due=due)
        wave.add_planners(actor.authors())
        wave.save()
        for asset in (chosen[pk] for pk in group):
            assert asset.connection
            member = WaveAsset(wave=wave, asset=asset, source=asset.connection)
            member.source_table, member.target_table = asset.table_name, names[asset]
            member.position, member.lease_until = len(members), timezone.now()
            members.append(member)
    WaveAsset.objects.bulk_create(members)
    log_plan(actor, plan, [f"{counted(len(members), 'asset')} will move to {plan.target}."])
    return plan


def _checked_target(draft: MigrationDraft) -> Connection:
    with at_field("assignee"):
        if draft.assignee:
            owner_group_by_handle(draft.assignee)
    with at_field("copy_job"):
        if draft.copy_job:
            job_by_name(draft.copy_job)
    with at_field("parity_every"):
        if not timedelta(minutes=1) <= draft.parity_every <= timedelta(hours=12):
            raise Invalid("must be between 1m and 12h.")
    with at_field("finish_by"):
        if draft.finish_by and draft.finish_by < timezone.localdate():
            raise Invalid("has passed. Give a later day.")
    with at_field("connection"):
        return connection_by_name(draft.connection, *WAREHOUSE_KINDS)


def _require_not_moving(asset_ids: list[int]) -> None:
    lock("migrations")
    moving = WaveAsset.objects.filter(asset__in=asset_ids, wave__plan__case__status="open")
    if other := moving.first():
        raise Invalid(f"{other.asset} is already part of {other.wave.plan.case}.")


def require_sizes(sizes: Sequence[int]) -> None:
    if max(sizes) > MAX_WAVE_SIZE:
        raise Invalid(f"A wave would have {max(sizes)} assets, and takes up to {MAX_WAVE_SIZE}.")


def _target_names(chosen: list[Asset], connection: Connection, schema: str) -> dict[Asset, str]:
    names: dict[Asset, str] = {}
    taken: dict[tuple[str, ...], Asset] = {}
    for asset in chosen:
        assert asset.connection
        try:
            name = target_name(asset.table_name, schema, asset.connection.kind, connection.kind)
        except ConnectorError as error:
            raise Invalid(f"{asset} cannot be moved. {error}") from None
        if locations.is_same_table(asset, connection, name):
            raise Invalid(f"{asset} is there already. Name another schema or connection.")
        if (other := taken.setdefault(locations.place(name), asset)) != asset:
            raise Invalid(f"{other} and {asset} would both become {name}.")
        names[asset] = name
    return names


def _deadlines(waves: int, finish_by: date | None) -> list[date]:
    today = timezone.localdate()
    days = (finish_by - today).days if finish_by else 7 * waves
    return [today + timedelta(days * number // waves) for number in range(1, waves + 1)]


def log_plan(actor: Actor, plan: MigrationPlan, said: list[str]) -> None:
    event = events.WavesPlanned(
        target=plan.target,
        change=shorten(" ".join(said), TEXT_LIMIT),
        waves=[wave.as_record() for wave in selectors.waves_of(plan)],
    )
    log.append(plan.case.log_subject, actor.frozen(), event)
