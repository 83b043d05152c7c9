import base64
import json
import re
from collections import Counter
from contextlib import closing

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from demo.fakes.server import Reply
from spellbook.telemetry.export import export_spans
from spellbook.worker import tasks
from tests.fakes.collector import Collector, attributes_of, spans_in
from tests.sweep_threads import stage_threads
from tests.world import manual


@pytest.fixture
def collector(monkeypatch):
    with closing(Collector()) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.address)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=data")
        yield collector


def parsed(otlp):
    """Protobuf's own parser is strict, and differs from OTLP only in how it writes ids."""

    def as_base64(found):
        assert len(found[2]) == (32 if found[1] == "traceId" else 16)
        return f'"{found[1]}": "{base64.b64encode(bytes.fromhex(found[2])).decode()}"'

    text = re.sub(r'"(traceId|spanId|parentSpanId)": "(.*?)"', as_base64, json.dumps(otlp))
    assert not re.search("SPAN_KIND|STATUS_CODE", text)  # Enums are numbers.
    return spans_in(ParseDict(json.loads(text), ExportTraceServiceRequest()))


def all_pages(assistant, incident):
    spans, offset = [], 0
    while offset is not None:
        page = assistant.export_otel_spans(incident=incident, limit=10, offset=offset)
        spans, offset = spans + parsed(page["otlp"]), page["next_offset"]
    assert {span.trace_id.hex() for span in spans} == {page["trace_id"]}
    return spans


def test_the_tool_and_the_collector_get_one_and_the_same_trace(
    world, assistant, collector, monkeypatch
):
    monkeypatch.setattr("spellbook.telemetry.export.BATCH", 4)
    proposal = world.started()
    export_spans()
    world.warehouse.remove_duplicate()
    world.report(proposal)
    world.work()
    for _ in range(5):
        export_spans()
    spans = all_pages(assistant, proposal.case_id)
    assert collector.spans == spans
    assert collector.calls[0].headers["x-team"] == "data"
    (root,) = [span for span in spans if not span.parent_span_id]
    assert {span.parent_span_id for span in spans if span is not root} == {root.span_id}
    assert len({span.span_id for span in spans}) == len(spans)
    lasting = [span for span in spans if span.end_time_unix_nano > span.start_time_unix_nano]
    assert [(span.name, attributes_of(span)["outcome"], span.status.code) for span in lasting] == [
        ("approval", "approved", 0),
        ("check", "failed", 2),
        ("step", "done", 0),
        ("check", "passed", 0),
        ("verification", "passed", 0),
        ("incident", "verified", 0),
    ]
    entrances = Counter(attributes_of(span).get("entrance") for span in spans)
    assert entrances.keys() == {"browser", "api", "worker", None}


def test_an_open_incident_has_its_own_trace_and_says_what_is_unfinished(world, assistant):
    proposal, other = world.propose(manual(instructions="A private word.")), world.open()
    spans = all_pages(assistant, proposal.case_id)
    waiting = [span.name for span in spans if attributes_of(span).get("outcome") == "unfinished"]
    assert waiting == ["incident", "approval"]
    assert "private word" not in str(spans)
    assert all_pages(assistant, other.pk)[0].trace_id != spans[0].trace_id


def test_a_collector_that_is_away_stops_nothing_and_loses_nothing(clock, world, collector):
    collector.outage = Reply({}, 500)
    world.open()
    world.work()
    export_spans()
    export_spans()
    assert (len(collector.calls), collector.spans) == (1, [])
    collector.outage = None
    clock.shift(21)
    export_spans()
    assert collector.spans[0].name == "incident.opened"


def test_old_history_is_not_sent_to_a_new_collector(wait, world, collector):
    world.open()
    wait(days=2)
    recent = world.open()
    world.work()
    export_spans()
    assert {attributes_of(span)["incident"] for span in collector.spans} == {recent.pk}


@pytest.mark.parametrize("is_set", [False, True])
def test_the_sweep_exports_only_when_an_endpoint_is_set(world, settings, monkeypatch, is_set):
    settings.EXPORT_SPANS, sent = is_set, []
    monkeypatch.setattr(tasks.app, "send_task", lambda name, **_: sent.append(name))
    world.open()
    with stage_threads():
        tasks.sweep.run()
    assert ("spellbook.export_spans" in sent) == is_set
