"""Edits a private copy of a dbt project, so that it builds in the scratch schema and no more."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from connectors.dbt.project_copy import ProjectCopy
from connectors.dbt.project_settings import read_settings
from connectors.formats.documents import mapping, texts
from connectors.previews import write_guard
from connectors.previews.project import Node
from connectors.previews.scratch import SCHEMA

# A hook like this is part of how the model makes its rows. Any other is left out.
OWN_ROWS_HOOK = r"(?i)\b(delete\s+from|update|insert\s+into|merge\s+into)\s+\{\{-?\s*this\s*-?\}\}"
_FOLDER = "spellbook_preview_macros"
_RENAMED = "spellbook_replaced_"
_MACROS = """
{% macro generate_schema_name(custom_schema_name, node) %}{{ return($schema) }}{% endmacro %}

{% macro generate_alias_name(custom_alias_name, node) %}
  {% set file = node.package_name ~ "/" ~ node.original_file_path %}
  {{ return($aliases.get(file) or "unbuilt_" ~ local_md5(node.unique_id ~ file)) }}
{% endmacro %}

{% macro run_hooks(hooks, inside_transaction=True) %}
  {% if inside_transaction %}
    {% if hooks is sameas pre_hooks %}
      {% call statement() %}{{ $begin_writing }}{% endcall %}
    {% endif %}
    {% for hook in hooks if modules.re.search($own_rows_hook, hook.sql) %}
      {% set rendered = render(hook.sql) | trim %}
      {% if rendered %}{% call statement() %}{{ rendered }}{% endcall %}{% endif %}
    {% endfor %}
  {% endif %}
{% endmacro %}

{% macro apply_grants(relation, grant_config, should_revoke) %}{% endmacro %}

{% macro persist_docs(relation, model, for_relation=true, for_columns=true) %}{% endmacro %}

{# dbt drops its backups after the commit, when the session is read-only again. #}
{% macro drop_relation(relation) %}{% endmacro %}

{% macro should_store_failures() %}{{ return(false) }}{% endmacro %}

{# dbt only compiles the tests, so that one which fails holds up no model. #}
{% macro get_test_sql(main_sql, fail_calc, warn_if, error_if, limit) %}
  select 0 as failures, false as should_warn, false as should_error
{% endmacro %}
"""
_SOURCE = """
{% macro source(source_name, table_name) %}
  {% set relation = $original(source_name, table_name, *varargs, **kwargs) %}
  {% set copy = execute and $sources.get(source_name ~ "." ~ table_name) %}
  {{ return(relation.replace_path(schema=$schema, identifier=copy) if copy else relation) }}
{% endmacro %}
"""


def install(
    copy: ProjectCopy, holder: str, built: list[tuple[Node, str]], sources: list[tuple[Node, str]]
) -> None:
    """`built` and `sources` come with their names in the scratch schema."""
    macros = _MACROS + (_SOURCE if sources else "")
    replaced = _set_aside(copy, re.findall(r"{% macro (\w+)", macros))
    values = {
        "schema": SCHEMA,
        "begin_writing": write_guard.begin_writing(SCHEMA, holder),
        "own_rows_hook": OWN_ROWS_HOOK,
        "aliases": {
            f"{node.entry['package_name']}/{node.entry['original_file_path']}": name
            for node, name in built
        },
        "sources": {f"{node.entry['source_name']}.{node.name}": name for node, name in sources},
    }
    written = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    written["original"] = f"{_RENAMED}source" if "source" in replaced else "builtins.source"
    (copy.path / _FOLDER).mkdir(exist_ok=True)
    _write(copy.path / _FOLDER / "macros.sql", re.sub(r"\$(\w+)", lambda m: written[m[1]], macros))
    for file in copy.files():
        if file.name == "dbt_project.yml":
            _edit_settings(file, is_root=file.parent == copy.path)


def write_selectors(copy: ProjectCopy, selections: Mapping[str, list[Node]]) -> None:
    """A command line could not hold them all, nor a name with a space."""
    selectors = [
        {"name": name, "definition": {"union": [_selection(node) for node in nodes]}}
        for name, nodes in selections.items()
    ]
    _write(copy.path / "selectors.yml", yaml.safe_dump({"selectors": selectors}))


def _selection(node: Node) -> dict[str, object]:
    """A model's fqn also selects a folder of the same name, which its file's name does not."""
    file = Path(node.entry["original_file_path"]).name
    values = {"fqn": ".".join(node.entry["fqn"]), "file": file, "resource_type": node.kind}
    return {
        "intersection": [
            {"method": method, "value": value, "indirect_selection": "empty"}
            for method, value in values.items()
        ]
    }


def _set_aside(copy: ProjectCopy, names: list[str]) -> set[str]:
    """Rename the project's and its packages' own macros of these names. Return the project's."""
    defines = re.compile(rf"({{%-?\s*macro\s+)({'|'.join(names)})(?=\s*\()")
    settings = read_settings(copy.path)
    own = [Path(os.path.normpath(copy.path / each)) for each in _macro_paths(settings)]
    found = set()
    for file in copy.files():
        content = file.read_text(errors="surrogateescape") if file.suffix == ".sql" else ""
        if defined := {name for _, name in defines.findall(content)}:
            _write(file, defines.sub(rf"\1{_RENAMED}\2", content))
            found |= defined if any(map(file.is_relative_to, own)) else set()
    return found


def _edit_settings(file: Path, *, is_root: bool) -> None:
    settings = read_settings(file.parent)
    for hook in ("on-run-start", "on-run-end"):
        settings.pop(hook, None)
    if is_root:
        settings["macro-paths"] = [*_macro_paths(settings), _FOLDER]
        for flag in ("fail_fast", "warn_error", "warn_error_options"):
            mapping(settings, "flags").pop(flag, None)
    _write(file, yaml.safe_dump(settings, sort_keys=False))


def _macro_paths(settings: dict[str, object]) -> list[str]:
    return texts(settings.get("macro-paths")) or ["macros"]


def _write(file: Path, content: str) -> None:
    file.unlink(missing_ok=True)
    file.write_text(content, errors="surrogateescape")
