"""Resolving a written step into the exact content that an approval covers (rule 4)."""

from collections.abc import Mapping

from approvals.kinds import StepDraft
from approvals.models import Step
from catalog.models import Asset
from receipts.proof.records import CheckDefinition, StepContent, Target


def target(asset: Asset) -> Target:
    connection = asset.connection.config if asset.connection else None
    # A connection's timeout has no bearing on what a step touches.
    where = {k: v for k, v in connection.items() if k != "timeout"} if connection else None
    return Target(asset=asset.name, table=asset.table_name, connection=where)


def resolve(
    draft: StepDraft,
    asset: Asset,
    assignee: str,
    gates: list[CheckDefinition],
    earlier: Mapping[str, Step],
) -> StepContent:
    return StepContent(
        key=draft.key,
        kind=draft.kind,
        work=draft.work(),
        assignee=assignee,
        targets=[target(asset)],
        undo=draft.undo_recipe(),
        gates=sorted(gates, key=lambda gate: gate.name),
        after={key: earlier[key].digest for key in draft.after},
    )


def is_up_to_date(step: Step) -> bool:
    """Whether the step, resolved against today's catalog, still has the digest that was shown."""
    today = step.content.model_copy(update={"targets": [target(step.asset)]})
    return today.digest() == step.digest
