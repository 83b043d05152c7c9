"""Where a Kafka Connect sink writes, by the JDBC, Snowflake and BigQuery sinks’ own rules."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from connectors.tables import Table

Config = dict[str, str]
_JDBC_SCHEMAS = {"postgresql": "public", "redshift": "public", "sqlserver": "dbo"}
_KEEPS_NAMES = (
    "Cast",
    "DropHeaders",
    "Filter",
    "InsertField",
    "InsertHeader",
    "MaskField",
    "RegexRouter",
    "SetSchemaMetadata",
    "TimestampConverter",
    "ValueToKey",
)


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _pairs(text: str) -> dict[str, str]:
    split = (item.rpartition(":") for item in items(text))
    return {left.strip(): right.strip() for left, _, right in split}


def _is_on(config: Config, key: str, default: bool = False) -> bool:
    return config.get(key, str(default)).lower() == "true"


def _transforms(config: Config) -> Iterator[tuple[str, Config]]:
    """Each one's class, without its package, and its own settings."""
    for alias in items(config.get("transforms", "")):
        prefix = f"transforms.{alias}."
        own = {k.removeprefix(prefix): v for k, v in config.items() if k.startswith(prefix)}
        yield own.get("type", "").rpartition(".")[2], own


def _routed(topic: str, config: Config) -> str | None:
    for kind, own in _transforms(config):
        if kind == "RegexRouter" and "predicate" not in own:
            if found := re.fullmatch(own.get("regex", ""), topic):
                topic = found.expand(re.sub(r"\$(\d)", r"\\g<\1>", own.get("replacement", "")))
        elif "Router" in kind or "ExtractTopic" in kind:
            return None
    return topic


def _jdbc(topic: str, config: Config) -> Table | None:
    # The address can hold a password. Only these names are taken from it.
    url = config.get("connection.url", "")

    def found(pattern: str) -> str:
        return match[1] if (match := re.search(pattern, url, re.IGNORECASE)) else ""

    store = found(r"^jdbc:(\w+):").lower()
    database = found(r"^jdbc:\w+://[^/?;@]*/([\w$-]+)(?:[?;]|$)") or found(r";databaseName=(\w+)")
    form = config.get("table.name.format") or config.get("collection.name.format") or "${topic}"
    is_debezium = "debezium" in config.get("connector.class", "")
    parts = form.replace("${topic}", topic.replace(".", "_") if is_debezium else topic).split(".")
    if store in ("mysql", "mariadb"):
        return Table.of([database, *parts][-2:], store)
    schema = found(r"[?&]currentSchema=(\w+)") or _JDBC_SCHEMAS.get(store, "")
    parts = [schema, *parts] if len(parts) == 1 else parts
    return Table.of([database, *parts][-3:], store) if all(parts) else None


def _java_hash(text: str) -> int:
    value = 0
    for character in text:
        value = (31 * value + ord(character)) % 2**32
    return value - 2**32 if value >= 2**31 else value


def _snowflake(topic: str, config: Config) -> Table | None:
    mapped = _pairs(config.get("snowflake.topic2table.map", ""))
    name = mapped.get(topic) or next((t for p, t in mapped.items() if re.fullmatch(p, topic)), "")
    if not name and re.fullmatch(r"[_a-zA-Z][_$a-zA-Z0-9]+", topic):
        name = topic
    elif not name:
        lead = "" if re.match("[_a-zA-Z]", topic) else "_"
        name = f"{lead}{re.sub('[^_$a-zA-Z0-9]', '_', topic)}_{abs(_java_hash(topic))}"
    place = [config.get(f"snowflake.{part}.name", "") for part in ("database", "schema")]
    return Table.of([*place, name], "snowflake") if all(place) else None


def _bigquery(topic: str, config: Config) -> Table | None:
    dataset, _, name = _pairs(config.get("topic2TableMap", "")).get(topic, topic).rpartition(":")
    dataset = dataset or config.get("defaultDataset") or config.get("datasets", "")
    if _is_on(config, "sanitizeTopics"):
        name = re.sub(r"^(?=\d)", "_", re.sub("[^a-zA-Z0-9_]", "_", name))
    return Table.of([config.get("project", ""), dataset, name], "bigquery") if dataset else None


_NAMING: dict[str, Callable[[str, Config], Table | None]] = {
    "JdbcSink": _jdbc,
    "Snowflake": _snowflake,
    "BigQuery": _bigquery,
}


def table_for(topic: str, config: Config) -> Table | None:
    """None if the sink is of another kind, or its settings do not say."""
    naming = next((f for k, f in _NAMING.items() if k in config.get("connector.class", "")), None)
    try:
        routed = _routed(topic, config)
        table = naming(routed, config) if naming and routed else None
    except (re.error, IndexError):  # Java has patterns that Python lacks.
        return None
    # A config provider's placeholder is not a name.
    return table if table and "${" not in table.full_name else None


def field_steps(config: Config) -> list[dict[str, Any]] | None:
    """What happens to a record's fields on the way. None if a transform leaves that unknown."""
    steps: list[dict[str, Any]] = []
    for kind, own in _transforms(config):
        if kind.endswith("$Key") or kind.partition("$")[0] in _KEEPS_NAMES:
            continue
        if "predicate" in own:
            return None
        if kind == "Flatten$Value":
            steps.append({"flatten": own.get("delimiter", ".")})
        elif kind == "ReplaceField$Value":
            steps.append(
                {
                    "include": items(own.get("include", own.get("whitelist", "")).lower()),
                    "exclude": items(own.get("exclude", own.get("blacklist", "")).lower()),
                    "renames": _pairs(own.get("renames", "").lower()),
                }
            )
        else:
            return None
    if kept := items(config.get("fields.whitelist", "").lower()):
        steps.append({"include": kept + items(config.get("pk.fields", "").lower())})
    sink = config.get("connector.class", "")
    if "Snowflake" in sink and not _is_on(
        config, "snowflake.enable.schematization", default="Streaming" in sink
    ):
        steps.append({"into": "record_content"})
    return steps
