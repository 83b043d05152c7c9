"""Reads Kafka Connect: each connector's state, what it does with bad records, and its lineage."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

from connectors import documents, kafka_sinks
from connectors.errors import ConnectorError
from connectors.http import Api, segment
from connectors.kafka import KafkaSource
from connectors.kafka_sinks import Config
from connectors.snapshots import Copy, Snapshot, State, Thing, Watched
from core.text import counted, listing

# A config holds secrets under any name, so only these keys are kept.
_KEPT = re.compile(
    r"connector\.class|tasks\.max|topics(\.regex)?|topic\.prefix|(key|value)\.converter"
    r"|errors\.(tolerance|deadletterqueue\.topic\.name|retry\.timeout)"
    r"|(table|collection)\.name\.format|insert\.mode|pk\.(mode|fields)|fields\.whitelist"
    r"|auto\.(create|evolve)|delete\.enabled|(table|column)\.(in|ex)clude\.list"
    r"|snowflake\.(database\.name|schema\.name|topic2table\.map|enable\.schematization)"
    r"|project|defaultDataset|datasets|topic2TableMap|sanitizeTopics|transforms"
    r"|transforms\.[^.]+\.(type|regex|renames|include|exclude|whitelist|blacklist|fields|spec)"
)
_STOPPED = {"FAILED", "PAUSED", "STOPPED"}
_DEAD_LETTERS = "errors.deadletterqueue.topic.name"
_NEEDS = "Its user must be allowed to read connectors, their status and their config."


class KafkaConnectConnection(KafkaSource):
    label = "Kafka Connect"
    kind: Literal["kafka_connect"]

    def test(self) -> str:
        with self._api(_NEEDS) as api:
            return f"lists {counted(len(self._connectors(api)), 'connector')}."

    def read(self, last: Mapping[str, Watched]) -> Snapshot:
        snapshot = Snapshot()
        with self._api(_NEEDS) as api:
            for name, found in self._connectors(api).items():
                with snapshot.part(documents.text(name)):
                    self._add(snapshot, api, documents.name(name), found)
        return snapshot

    def _connectors(self, api: Api) -> dict[str, Any]:
        reply = api.call("GET", "/connectors", params={"expand": ["status", "info"]}, allow=[409])
        if reply.status == 409:
            raise ConnectorError("Kafka Connect is rebalancing. Try again in a minute.")
        if not isinstance(found := reply.json(), dict):
            raise ConnectorError("Kafka Connect must be 2.3 or newer. Check the connection's url.")
        self._rows(list(found.values()))
        return found

    def _add(self, snapshot: Snapshot, api: Api, name: str, found: Any) -> None:
        status, written = documents.mapping(found, "status"), documents.mapping(found, "info")
        config = {k: documents.text(v) for k, v in documents.mapping(written, "config").items()}
        if not status or not config:
            raise ConnectorError("Its status or config is missing, as during a rebalance.")
        key, is_sink = self._key(name), status.get("type") == "sink"
        thing = Thing(
            key,
            "connector",
            name,
            watched={documents.text(k): v for k, v in config.items() if _KEPT.fullmatch(k)},
            state=_state(status, config),
        )
        snapshot.add(thing)
        if is_sink and config.get(_DEAD_LETTERS):
            snapshot.edges.add((key, self._topic(snapshot, config[_DEAD_LETTERS])))
        steps = kafka_sinks.field_steps(config)
        listed = kafka_sinks.items(config.get("topics", "")) if is_sink else []
        for topic in listed or self._topics_used(api, name):
            topic_key = self._topic(snapshot, topic)
            if not is_sink:
                snapshot.edges.add((key, topic_key))
            elif table := kafka_sinks.table_for(topic, config):
                # Not through the connector, which would join each of its topics to every table.
                target = snapshot.add_table(table)
                snapshot.edges |= {(topic_key, target), (key, target)}
                thing.copies.append(Copy(topic_key, target, steps))
            else:
                snapshot.edges.add((topic_key, key))
                snapshot.notes.append(f"Where {name} writes is unknown. Give its asset `writes`.")

    def _topic(self, snapshot: Snapshot, topic: str) -> str:
        return snapshot.add(Thing(self.topic_key(topic), "topic", topic))

    def _topics_used(self, api: Api, name: str) -> list[str]:
        reply = api.call("GET", f"/connectors/{segment(name)}/topics", allow=[403])
        if reply.status == 403:
            raise ConnectorError(
                "Its topics are unknown. Set topic.tracking.enable on the workers."
            )
        if not isinstance(topics := documents.mapping(reply.json(), name).get("topics"), list):
            raise self._unexpected()
        return documents.texts(topics)


def _state(status: dict[str, Any], config: Config) -> State:
    own = documents.text(documents.mapping(status, "connector").get("state")) or "in no known state"
    tasks = documents.mappings(status.get("tasks"))
    counts = Counter(documents.text(task.get("state")) for task in tasks)
    working = listing(f"{counted(n, 'task')} {state}" for state, n in sorted(counts.items()))
    sentences = [f"It is {own}, with {working or 'no task'}."]
    # A trace can quote a record, so only the names of its exceptions are kept.
    traces = "\n".join(documents.text(task.get("trace")) for task in tasks)
    if raised := re.findall(r"(?m)^(?:Caused by: )?(?:[a-z]\w*\.)+(\w+Exception)\b", traces):
        sentences.append(f"It failed with {raised[-1]}.")
    drops = config.get("errors.tolerance", "").lower() == "all"
    if not drops:
        sentences.append("A bad record stops it (errors.tolerance is none).")
    elif topic := config.get(_DEAD_LETTERS):
        sentences.append(
            "It skips bad records (errors.tolerance is all), "
            f"and sends them to the dead letter topic {topic}."
        )
    else:
        sentences.append("It skips bad records (errors.tolerance is all), and keeps none of them.")
    return State(" ".join(sentences), bool(_STOPPED & {own, *counts}), drops)
