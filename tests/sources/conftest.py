from contextlib import closing

import pytest

from connectors import http
from demo.stand_ins.akeneo import AkeneoStandIn
from demo.stand_ins.kafka_connect import KafkaConnectStandIn
from demo.stand_ins.schema_registry import SchemaRegistryStandIn
from tests.sources.systems import connect


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE_SECONDS", 0)


@pytest.fixture
def kafka_connect(monkeypatch):
    with closing(KafkaConnectStandIn()) as system:
        yield connect(system, monkeypatch, "kafka_connect", "username", "password")


@pytest.fixture
def schema_registry(monkeypatch):
    with closing(SchemaRegistryStandIn()) as system:
        yield connect(system, monkeypatch, "schema_registry", "username", "password")


@pytest.fixture
def akeneo(monkeypatch):
    with closing(AkeneoStandIn({"price_eur": "number"})) as system:
        fields = ("client_id", "client_secret", "username", "password")
        yield connect(system, monkeypatch, "akeneo", *fields)
