import json

import pytest

from connectors import avro
from connectors.copies import column_for
from connectors.errors import ConnectorError, Refused, Unreachable
from connectors.kafka_sinks import field_steps, table_for
from core.errors import Invalid
from demo.stand_ins.server import Reply
from tests.sources.systems import SINK, record, schema

JDBC = {"connector.class": "JdbcSinkConnector", "connection.url": "jdbc:postgresql://h/dw"}
SNOWFLAKE = {
    "connector.class": "com.snowflake.kafka.connector.SnowflakeSinkConnector",
    "snowflake.database.name": "DW",
    "snowflake.schema.name": "RAW",
}
BIGQUERY = {"connector.class": "BigQuerySinkConnector", "project": "p-1", "defaultDataset": "raw"}


def transform(kind, **own):
    named = {f"transforms.t.{key}": value for key, value in own.items()}
    return {"transforms": "t", "transforms.t.type": f"org.apache.kafka.transforms.{kind}"} | named


@pytest.mark.parametrize(
    ("topic", "config", "table"),
    [
        ("pay", JDBC, "dw.public.pay"),
        ("raw.pay", JDBC, "dw.raw.pay"),
        ("pay", JDBC | {"table.name.format": "raw.k_${topic}"}, "dw.raw.k_pay"),
        ("pay", JDBC | {"connection.url": "jdbc:postgresql://h/dw?currentSchema=in"}, "dw.in.pay"),
        ("pay", JDBC | {"connection.url": "jdbc:mysql://h:3306/shop?password=x"}, "shop.pay"),
        ("pay", JDBC | {"connection.url": "jdbc:sqlserver://h;databaseName=dw"}, "dw.dbo.pay"),
        ("pay", JDBC | {"connection.url": "${file:/secrets:url}"}, None),
        (
            "eu.pay",
            JDBC | transform("RegexRouter", regex=r"eu\.(.*)", replacement="$1"),
            "dw.public.pay",
        ),
        ("pay", JDBC | transform("RegexRouter", regex=r"\p{L}+"), None),
        ("pay", JDBC | transform("TimestampRouter"), None),
        ("pay", SNOWFLAKE, "dw.raw.pay"),
        # In Java, "a-b".hashCode() is 97 * 31 * 31 + 45 * 31 + 98.
        ("a-b", SNOWFLAKE, "dw.raw.a_b_94710"),
        ("a-b", SNOWFLAKE | {"snowflake.topic2table.map": "x:y, a-.*:PAY"}, "dw.raw.pay"),
        ("1-pay", BIGQUERY | {"sanitizeTopics": "true"}, "p-1.raw._1_pay"),
        ("pay", BIGQUERY | {"topic2TableMap": "pay:events"}, "p-1.raw.events"),
        ("pay", {"connector.class": "S3SinkConnector"}, None),
    ],
)
def test_a_sinks_table_is_named_by_its_own_rules_or_not_at_all(topic, config, table):
    found = table_for(topic, config)
    assert (found and found.full_name) == table


def test_a_field_is_followed_through_the_sinks_transforms():
    assert column_for("sepa.iban", field_steps(JDBC)) == "sepa"
    assert (
        column_for("sepa.iban", field_steps(transform("Flatten$Value", delimiter="_")))
        == "sepa_iban"
    )
    assert column_for("iban", field_steps(transform("ReplaceField$Value", exclude="IBAN"))) is None
    assert column_for("iban", field_steps(JDBC | {"fields.whitelist": "id"})) is None
    assert column_for("iban", field_steps(SNOWFLAKE)) == "record_content"
    assert field_steps(transform("ExtractField$Value", field="after")) is None


def test_no_secret_leaves_a_connectors_config(kafka_connect):
    hidden = {"keyfile": "hunter2"} | transform("InsertField$Value", **{"static.value": "hunter2"})
    kafka_connect.put("sink", SINK | hidden)
    snapshot = kafka_connect.client.read({})
    assert "hunter2" not in repr(snapshot)
    assert snapshot.things["kafka_connect/sink"].watched["errors.tolerance"] == "all"


def test_topics_that_are_not_listed_are_asked_for_and_a_refusal_is_a_gap(kafka_connect):
    kafka_connect.put("a/b c", JDBC | {"topics.regex": "p.*"}, topics=("pay",))
    kafka_connect.put("cdc", {"connector.class": "Debezium"}, topics=("pay",))
    assert kafka_connect.client.read({}).edges == {
        ("kafka_connect/cdc", "kafka/pay"),
        ("kafka/pay", "table:postgres/dw.public.pay"),
        ("kafka_connect/a/b c", "table:postgres/dw.public.pay"),
    }
    kafka_connect.tracks_topics = False
    assert "topic.tracking.enable" in kafka_connect.client.read({}).gaps[0]
    kafka_connect.outage = Reply({}, 409)
    with pytest.raises(ConnectorError, match="rebalancing"):
        kafka_connect.client.read({})


def enum(*symbols):
    return {"type": "enum", "name": "Method", "symbols": symbols}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            schema(a="int", b=["null", "string"]),
            schema(b=["string", "null"], a={"type": "int"}),
            [],
        ),
        (schema(a="int"), schema(a="long"), ["a changed from int to long"]),
        (
            schema(a="int"),
            schema(b="int"),
            ["a was removed", "b was added as int, with no default"],
        ),
        (
            schema(a="int"),
            schema({"name": "b", "type": "int", "aliases": ["a"]}),
            ["a was renamed to b"],
        ),
        (
            schema({"name": "a", "type": "int", "default": 0}),
            schema(a="int"),
            ["a lost its default"],
        ),
        (
            schema(m=enum("SEPA", "CARD")),
            schema(m=enum("CARD", "ACH")),
            ["m lost SEPA", "m gained ACH"],
        ),
        (
            schema(s=["null", record(name="S", iban="string")], t="S"),
            schema(s=["null", record(name="S", iban="bytes")], t="S"),
            ["s.iban changed from string to bytes", "t.iban changed from string to bytes"],
        ),
        (schema(s=record(name="S", iban="string")), schema(), ["s was removed"]),
        (
            schema(next=["null", "Payment"], at="long"),
            schema(
                next=["null", "Payment"], at={"type": "long", "logicalType": "timestamp-millis"}
            ),
            ["at changed from long to long (timestamp-millis)"],
        ),
        ('"string"', '"long"', ["(the record) changed from string to long"]),
    ],
)
def test_avro_schemas_differ_field_by_field(old, new, said):
    assert list(map(str, avro.differences(old, new))) == said


def test_what_is_not_avro_or_is_endless_is_refused():
    doubling = record(name="N0", a="int")
    for level in range(1, 40):
        doubling = record(name=f"N{level}", a=doubling, b=f"N{level - 1}")
    for text in ("syntax = 'proto3';", '{"type": "record"}', "7", json.dumps(doubling)):
        with pytest.raises(Invalid):
            avro.fields(text)


def test_a_version_is_checked_registered_once_and_found(schema_registry):
    client, subject = schema_registry.client, "a/b-value"
    first, wider, broken = schema(a="int"), schema(a="long"), schema(a="string")
    assert (client.latest(subject), client.find(subject, first)) == (None, None)
    assert client.level(subject) == "BACKWARD"
    assert client.register(subject, first).number == 1
    assert client.check_compatibility(subject, wider) == []
    assert "TYPE_MISMATCH" in client.check_compatibility(subject, broken)[0]
    assert client.check_compatibility(subject, "{") == ["The schema is not valid Avro."]
    with pytest.raises(Refused, match="incompatible"):
        client.register(subject, broken)
    assert client.find(subject, wider) is None
    assert (
        client.register(subject, wider) == client.register(subject, wider) == client.latest(subject)
    )
    assert {call.method for call in schema_registry.calls} == {"GET", "POST"}


def test_registering_says_refused_only_when_that_is_certain(schema_registry):
    client, answer = schema_registry.client, schema_registry.answer
    for status, error, calls in [(500, Unreachable, 1), (429, Refused, 3), (403, Refused, 1)]:
        schema_registry.calls.clear()
        schema_registry.outage = Reply({}, status)
        with pytest.raises(error):
            client.register("s", schema(a="int"))
        assert len(schema_registry.calls) == calls
    schema_registry.outage = None
    schema_registry.answer = lambda call: (
        answer(call) if "versions" in call.path else Reply({}, 403)
    )
    with pytest.raises(Unreachable, match="took the schema"):
        client.register("s", schema(a="int"))


def test_a_proxys_404_does_not_mean_that_the_subject_is_new(schema_registry):
    schema_registry.outage = Reply({"error_code": 404}, 404)
    with pytest.raises(ConnectorError, match="Check the connection's url"):
        schema_registry.client.check_compatibility("s", schema())


def test_subjects_are_paged_and_a_version_that_was_rolled_back_is_still_told(schema_registry):
    client, schema_registry.largest_page = schema_registry.client, 2
    for subject in ("a-value", "b-value", "c-value", "c-key", "com.example.Payment"):
        schema_registry.add(subject, schema(a="int"))
    snapshot = client.read({})
    assert list(snapshot.things) == ["kafka/a", "kafka/b", "kafka/c"]
    assert "com.example.Payment" in snapshot.notes[0]

    def news(old):
        new = client.read({"kafka/a": old}).things["kafka/a"].watched
        return new, [each.summary.partition(" Compat")[0] for each in client.compare(old, new)]

    schema_registry.add("a-value", schema(a="string"))
    schema_registry.add("a-value", schema(a="int"))
    schema_registry.levels["a-value"] = "NONE"
    seen, said = news(snapshot.things["kafka/a"].watched)
    assert said == [
        "The compatibility of a-value went from BACKWARD to NONE.",
        "Version 2 of the schema a-value: a changed from int to string.",
        "Version 3 of the schema a-value: a changed from string to int.",
    ]
    assert news(seen)[1] == []
    del schema_registry.subjects["a-value"][3]
    assert news(seen)[1] == [
        "Version 3 was deleted. Version 2 of the schema a-value: a changed from int to string."
    ]
