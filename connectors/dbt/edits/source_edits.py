"""Editing what a YAML file says of a source's column, and leaving the rest as it is written."""

import json
from collections.abc import Iterator, Mapping

import yaml

from connectors.dbt.edits.model_sql import Relation


def rename_column(text: str, source: Relation, old: str, new: str) -> str:
    """Its tests and freshness would otherwise fail, and hold up every model that reads it."""
    names = []
    for table in _tables(text, source):
        names += [_value(column, "name") for column in _items(_value(table, "columns"))]
        names += [_value(each, "loaded_at_field") for each in (table, _value(table, "config"))]
    found = [node for node in names if node and _text(node).lower() == old.lower()]
    return _replaced(text, {_span(node): _scalar(new) for node in found})


def remove_column(text: str, source: Relation, name: str) -> str:
    """With its tests. Raises ValueError if the source's freshness is measured by it."""
    removals = {}
    for table in _tables(text, source):
        dated_by = (_value(each, "loaded_at_field") for each in (table, _value(table, "config")))
        if name.lower() in (_text(node).lower() for node in dated_by):
            raise ValueError(f"{name} is the source's loaded_at_field.")
        columns = _value(table, "columns")
        for column in _named(columns, name):
            assert isinstance(columns, yaml.SequenceNode)
            if columns.flow_style:
                others = (text[slice(*_span(each))] for each in columns.value if each is not column)
                removals[_span(columns)] = f"[{', '.join(others)}]"
            else:
                start, end = _lines_of(text, column)
                # dbt takes an empty list, but not an empty value.
                ending = "\r\n" if "\r\n" in text else "\n"
                empty = f"{' ' * column.start_mark.column}[]{ending}"
                removals[start, end] = "" if columns.value[1:] else empty
    return _replaced(text, removals)


def _lines_of(text: str, item: yaml.Node) -> tuple[int, int]:
    """A block's own end is the next thing's start, which is past any comment about that."""
    last = item
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    dash = text.rindex("-", 0, item.start_mark.index)
    end = text.find("\n", max(last.end_mark.index - 1, dash))
    return text.rfind("\n", 0, dash) + 1, end + 1 or len(text)


def accept_values(text: str, source: Relation, column: str, old_by_new: Mapping[str, str]) -> str:
    """Add each new spelling to the column's `accepted_values` tests that have the old one."""
    additions = {}
    for values in _accepted_values(text, source, column):
        listed = {_text(node): node for node in values.value}
        wanted = [new for new, old in old_by_new.items() if old in listed and new not in listed]
        if wanted:
            last = values.value[-1]
            margin = text[last.start_mark.index - last.start_mark.column : last.start_mark.index]
            ending = "\r\n" if "\r\n" in text else "\n"
            separator = ", " if values.flow_style else ending + margin
            end = last.end_mark.index
            additions[end, end] = "".join(separator + _scalar(new) for new in sorted(wanted))
    return _replaced(text, additions)


def _accepted_values(text: str, source: Relation, name: str) -> Iterator[yaml.SequenceNode]:
    for table in _tables(text, source):
        for column in _named(_value(table, "columns"), name):
            for test in _items(_value(column, "data_tests") or _value(column, "tests")):
                accepted = _value(test, "accepted_values")
                values = _value(_value(accepted, "arguments") or accepted, "values")
                if isinstance(values, yaml.SequenceNode):
                    yield values


def _tables(text: str, source: Relation) -> list[yaml.Node]:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        return []
    sources = _named(_value(root, "sources"), source.source)
    return [table for each in sources for table in _named(_value(each, "tables"), source.name)]


def _value(node: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((value for name, value in pairs if name.value == key), None)


def _items(node: yaml.Node | None) -> list[yaml.Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _named(node: yaml.Node | None, name: str) -> list[yaml.Node]:
    return [each for each in _items(node) if _text(_value(each, "name")).lower() == name.lower()]


def _text(node: yaml.Node | None) -> str:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else ""


def _span(node: yaml.Node) -> tuple[int, int]:
    return node.start_mark.index, node.end_mark.index


def _scalar(value: str) -> str:
    """dbt renders these values, and its `accepted_values` puts them between quotes unescaped."""
    if any(sign in value for sign in "{'\\"):
        raise ValueError(f"dbt cannot take “{value}” as plain text in a YAML file.")
    is_plain = value.isidentifier() and yaml.safe_load(value) == value
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _replaced(text: str, replacements: Mapping[tuple[int, int], str]) -> str:
    for (start, end), new in sorted(replacements.items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text
