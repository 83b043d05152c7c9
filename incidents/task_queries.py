"""Finds the ids of everything that waits for a person, for `pending_work`.

It is SQL because every page runs it, and the ORM took five times as long to build these conditions
as PostgreSQL takes to apply them. Nothing here reads more than the work that is open.
"""

import json
from collections import defaultdict
from dataclasses import dataclass

from django.utils import timezone

from accounts.models import Person
from core.sql import execute

# 0 stands for a missing owner or assignee, as one more group that has nobody in it.
_GROUPS = """
    WITH own AS (
        SELECT ARRAY(
            SELECT ownergroup_id FROM accounts_ownergroup_members WHERE person_id = %(person)s
        ) AS groups
    )
    SELECT
        groups,
        0::bigint || ARRAY(
            SELECT id FROM accounts_ownergroup
            EXCEPT
            SELECT ownergroup_id FROM accounts_ownergroup_members
            JOIN accounts_person AS person ON person.id = person_id
            WHERE person.is_active AND person.role <> 'auditor'  -- As `Person.can_act`.
        ),
        EXISTS(SELECT FROM catalog_domain WHERE chain && groups),
        EXISTS(SELECT FROM accounts_person WHERE delegate_id = %(person)s AND away_until > %(now)s)
    FROM own
"""


def _owner(asset_id: str) -> str:
    return f"coalesce((SELECT owner_id FROM catalog_asset WHERE id = {asset_id}), 0)"


def _case_is_theirs(case: str) -> str:
    """They answer for the asset that it is filed under, or own another that it affects."""
    return f"""({_owner(f"{case}.asset_id")} = ANY(%(answers_for)s) OR EXISTS(
        SELECT FROM approvals_caseasset AS link
        WHERE case_id = {case}.id AND role <> 'suspect' AND {_owner("link.asset_id")} = ANY(%(own)s)
        OFFSET 0
    ))"""


# Each part gives a kind of task, an id, and whether the task is certainly theirs. OFFSET 0 keeps a
# subquery a lookup for each open row, where PostgreSQL might otherwise hash all of history.
_APPROVALS = """
    SELECT DISTINCT 'approval', (
        SELECT proposal_id FROM approvals_step
        WHERE id = (SELECT step_id FROM approvals_approvalrequirement WHERE id = requirement_id)
    ), true
    FROM approvals_request WHERE approver_id = %(person)s AND status = 'pending'
"""
_OWNS_WHAT_IT_TOUCHES = f"""EXISTS(
    SELECT FROM approvals_step_assets AS touched
    WHERE step_id = step.id AND {_owner("touched.asset_id")} = ANY(%(own)s) OFFSET 0
)"""
_APPROVED_FOR_ITS_OWNER = """EXISTS(
    SELECT FROM approvals_approvalrequirement AS requirement
    WHERE step_id = step.id
        AND (step.asset_id IS NULL OR coalesce(owner_group_id, 0) = step.owner_id)
        AND %(person)s = (
            SELECT approver_id FROM approvals_request
            WHERE requirement_id = requirement.id AND status = 'approved'
        )
    OFFSET 0
)"""
_STEPS = f"""
    SELECT 'step', id, is_theirs FROM (
        SELECT id, is_unassigned AND owner_id = ANY(%(may_fall_to_them)s) AS may_be_theirs, CASE
            WHEN is_unassigned THEN {_OWNS_WHAT_IT_TOUCHES} OR {_APPROVED_FOR_ITS_OWNER}
            ELSE assignee_id = ANY(%(own)s)
        END AS is_theirs
        FROM (
            SELECT id, asset_id, assignee_id, {_owner("asset_id")} AS owner_id,
                coalesce(assignee_id, 0) = ANY(%(empty)s) AS is_unassigned
            FROM approvals_step WHERE status = 'unknown' OR (status = 'running' AND attempt = '')
            OFFSET 0
        ) AS step OFFSET 0
    ) AS step
    WHERE is_theirs OR may_be_theirs
"""
_HOLDS = f"""
    SELECT 'hold', id, is_theirs FROM steps_hold,
        LATERAL (SELECT {_owner("asset_id")} AS owner_id) AS asset,
        LATERAL (SELECT owner_id = ANY(%(own)s) OR placed_by_id = %(person)s AS is_theirs) AS keeper
    WHERE status = 'release_due' AND (is_theirs OR owner_id = ANY(%(may_fall_to_them)s))
"""
_PROPOSALS = f"""
    SELECT 'proposal', id, true FROM approvals_proposal AS proposal
    WHERE is_active AND status IN ('failed', 'verification_failed', 'returned', 'stalled') AND (
        (SELECT {_case_is_theirs("its")} FROM approvals_case AS its WHERE id = proposal.case_id)
        OR EXISTS(
            SELECT FROM approvals_revision WHERE proposal_id = proposal.id
                AND (author @> %(as_author)s OR author -> 'acts_for' @> %(as_author)s)
            OFFSET 0
        )
        OR status IN ('failed', 'verification_failed') AND EXISTS(
            SELECT FROM approvals_step AS step
            WHERE proposal_id = proposal.id AND {_OWNS_WHAT_IT_TOUCHES} OFFSET 0
        )
    )
"""
_INCIDENTS = f"""
    SELECT progress, id, true FROM approvals_case AS incident
    WHERE progress IN ('needs_fix', 'verifying') AND kind = 'incident'
        AND {_case_is_theirs("incident")}
"""
_BLIND_CHECKS = f"""
    SELECT 'check', id, true FROM checks_check
    WHERE is_blind AND (muted_until IS NULL OR muted_until <= %(now)s)
        AND {_owner("asset_id")} = ANY(%(answers_for)s)
"""
_TASKS = " UNION ALL ".join([_APPROVALS, _STEPS, _HOLDS, _PROPOSALS, _INCIDENTS, _BLIND_CHECKS])


@dataclass(frozen=True)
class TaskIds:
    by_kind: defaultdict[str, dict[int, bool]]
    """Each id, and whether the task is certainly theirs. If not, the rules have to be asked."""
    is_a_delegate: bool


def task_ids(person: Person) -> TaskIds:
    """Their own tasks, without those of anyone whom they stand in for."""
    asked = {"person": person.pk, "now": timezone.now()}
    ((own, empty, is_in_a_chain, is_a_delegate),) = execute(_GROUPS, **asked)
    is_admin = person.is_active and person.is_admin
    rows = execute(
        _TASKS,
        **asked,
        own=own,
        empty=empty,
        answers_for=own + empty if is_admin else own,
        may_fall_to_them=empty if is_admin or is_in_a_chain else [],
        as_author=json.dumps({"kind": "person", "id": person.pk}),
    )
    by_kind = defaultdict[str, dict[int, bool]](dict)
    for kind, pk, is_certain in rows:
        by_kind[kind][pk] = bool(is_certain)
    return TaskIds(by_kind, is_a_delegate)
