from contextlib import closing

import pytest

from connectors import http
from demo.stand_ins.akeneo import AkeneoStandIn
from demo.stand_ins.kafka_connect import KafkaConnectStandIn
from demo.stand_ins.looker import LookerStandIn
from demo.stand_ins.schema_registry import SchemaRegistryStandIn
from demo.stand_ins.striim import StriimStandIn
from demo.stand_ins.tableau import TableauStandIn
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


@pytest.fixture
def striim(monkeypatch):
    with closing(StriimStandIn()) as system:
        yield connect(system, monkeypatch, "striim", "username", "password")


@pytest.fixture
def looker(monkeypatch):
    with closing(LookerStandIn()) as system:
        yield connect(system, monkeypatch, "looker", "client_id", "client_secret")


@pytest.fixture
def tableau(monkeypatch):
    with closing(TableauStandIn()) as system:
        yield connect(system, monkeypatch, "tableau", "token_name", "token_secret")
