"""A category changed its spelling at the source: map it back in the first models that read it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from approvals.step_kind import Fields
from catalog.models import Asset, ColumnEdge
from checks.kinds.base import count_where
from connectors.dbt.edits import column_edits, source_edits
from connectors.dbt.edits.model_sql import Relation, identifier
from connectors.errors import ConnectorError
from core.text import listing
from incidents.drafting import guards
from incidents.drafting.context import DraftingContext, spanning, table_of
from incidents.drafting.fixes import Fix, Guard, writing
from incidents.drafting.project_files import edit_readers
from incidents.drafting.sql_steps import sql_name
from receipts.proof.evidence import RespelledCategory


def draft(context: DraftingContext) -> Iterator[Fix]:
    if not (source := context.source) or not (found := context.at_source(RespelledCategory)):
        return
    assert source.connection
    mappings: dict[str, dict[str, str]] = defaultdict(dict)
    for each in found:
        mappings[each.column][each.new] = each.old
    title = f"Map the new spelling of {listing(mappings)} in {source} back"

    def edit_yaml(text: str, relation: Relation) -> str:
        for column, mapping in mappings.items():
            text = source_edits.accept_values(text, relation, column, mapping)
        return text

    changes = [f"{each.column} “{each.old}” is now spelled “{each.new}”" for each in found]
    with writing(title):
        reads = [column_edits.mapped(*each, source.connection.kind) for each in mappings.items()]
        fix = edit_readers(title, source, changes, reads, edit_yaml)
    column = found[0].column
    guard, proof = _in_first_model(source, fix.edited, column, list(mappings[column]))
    yield replace(
        fix,
        period=spanning([each.period for each in found]),
        absorbed_columns=list(mappings),
        guard=guard,
        own_checks=proof,
    )


def _in_first_model(
    source: Asset, models: list[Asset], column: str, spellings: list[str]
) -> tuple[Guard | None, list[Fields]]:
    """A guard, and a check to prove the fix by: the source's own checks cannot come to pass."""
    labels = [exp.Literal.string(each) for each in spellings]
    for model in models:
        edges = ColumnEdge.objects.filter(
            upstream=source, upstream_column=column.lower(), downstream=model
        )
        for name in dict.fromkeys([column, *edges.values_list("downstream_column", flat=True)]):
            try:
                with table_of(model) as table:
                    made, dialect = table.column(name), table.reader.dialect
                    [wrong] = table.aggregates(count_where(made.isin(*labels)))
                    place = sql_name(table)
            except ConnectorError:
                continue
            if wrong:
                listed = ", ".join(label.sql(dialect) for label in labels)
                condition = f"{identifier(made.name, dialect)} IN ({listed})"
                check = {"name": "new-spelling", "asset": model.name, "max": 0}
                check["sql"] = f"SELECT count(*) FROM {place} WHERE {condition}"
                return guards.test_of_spelling(model, made.name, spellings), [check]
    return None, []
