"""What an incremental model's filter says about which rows its next run will build."""

import re

from sqlglot import exp

from connectors.dbt.edits.model_sql import THIS, ModelSql


def watermark(code: str, dialect: str) -> str:
    """The model's column in `… > (select max(column) from {{ this }})`, or nothing.

    Once such a model's newest rows are deleted, its next run builds them again. That is only
    certain if it reads itself nowhere else, and has no other condition on incremental runs.
    """
    sql = ModelSql(code, dialect)
    blocks = re.findall(r"is_incremental\(\)(.*?)\{%-?\s*(endif|else|elif)", code, re.DOTALL)
    tree = sql.parse()
    if not tree or [ending for _, ending in blocks] != ["endif"]:
        return ""
    own = [table for table in tree.find_all(exp.Table) if table.name.rstrip("_") == THIS]
    if len(own) != 1 or not (query := own[0].parent_select) or query.args.get("where"):
        return ""
    latest = [each.this for each in query.find_all(exp.Max)]
    comparison = query.find_ancestor(exp.Predicate)
    conditions = re.findall(r"\b(?:where|and|or)\b", ModelSql(blocks[0][0], dialect).bare, re.I)
    is_lower_bound = (
        isinstance(comparison, exp.GT | exp.GTE)
        and any(node is query for node in comparison.expression.walk())
        and not comparison.expression.find(exp.Add, exp.Greatest)
    )
    is_plain = len(latest) == 1 and isinstance(latest[0], exp.Column) and len(conditions) == 1
    return latest[0].name if is_lower_bound and is_plain else ""
