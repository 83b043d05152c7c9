"""The organisation, its warehouse, and the incidents that befall it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import psycopg

from demo import messages, warehouse
from demo.clients import wait_for

Json = dict[str, Any]
Conduct = Literal["browser", "slack", "denied first", "escalates", "stalls"]
Scenario = Literal[
    "incident", "quorum", "scan", "draft", "settings", "wave", "preview", "previewed-draft"
]

OWNER, LEAD, ADMIN = (f"{role}@example.com" for role in ("owner", "lead", "admin"))
MEMBERS = {OWNER: "U0OWNER", LEAD: "U0LEAD", ADMIN: "U0ADMIN"}
CHANNEL, AGENT, DEPLOYMENT, TEAM = "#incidents", "bot", "mend/main", "stewards"
DOMAIN = {"autonomy": "L2", "escalate_to": [LEAD], "channel": CHANNEL, "page": "pagerduty"}
TAGGED_COLUMNS = "tag text PRIMARY KEY, cents int, applied int DEFAULT 0, applied_at timestamptz"
DOMAINS = ("calm", "hurried")
KINDS = ("manual", "sql", "job")
_PREFIXES = {"settings": "CHG", "wave": "MIG"}


@dataclass
class Case:
    number: int
    conduct: Conduct
    kinds: Sequence[str]
    scenario: Scenario = "incident"
    fails_first: bool = False
    """Its copy job or rebuild fails once. A fault can do that too, but seldom does."""
    incident: int = 0
    progress: float = 0
    receipt: bytes = b""
    outcomes: Sequence[str] = ("verified",)
    """Those with which it may end."""
    began_at: datetime | None = None
    ended_at: datetime | None = None
    error: str = ""
    """Why its people gave up."""

    @property
    def reference(self) -> str:
        return f"{_PREFIXES.get(self.scenario, 'INC')}-{self.incident}"

    @property
    def name(self) -> str:
        """For its own tables. No name is part of another, so a search finds only this case."""
        return f"{self.scenario.replace('-', '_')}_{self.number:05}"

    @property
    def own_table(self) -> str:
        return f"shop.{self.name}"

    @property
    def model(self) -> str:
        """What dbt builds from its own table."""
        return f"mart.model_{self.number:05}"

    @property
    def uses_dbt(self) -> bool:
        return self.scenario in ("preview", "previewed-draft")

    @property
    def is_found_by_a_scan(self) -> bool:
        return self.scenario in ("scan", "draft", "previewed-draft")

    @property
    def has_tagged_table(self) -> bool:
        return self.scenario in ("quorum", "preview")

    @property
    def is_left_to_expire(self) -> bool:
        return self.conduct in ("escalates", "stalls")

    def was_paged_for_a_stall(self, pages: list[Json]) -> bool:
        return any(f"/{self.reference}/stalled" in page["alert_key"] for page in pages)

    def table(self, lane: int) -> str:
        if self.scenario != "incident":
            return self.own_table
        return _table("hurried" if self.is_left_to_expire else "calm", lane)

    def steps(self, table: str, proposal: int) -> list[Json]:
        """A step's title is its tag: the name of the row that it mends, and of its traces."""
        steps: list[Json] = []
        for kind in self.kinds:
            tag = f"{self.number}-{proposal}-{kind}"
            counting = "cents = 1, applied = applied + 1, applied_at = now()"
            work: dict[str, Json] = {
                "manual": {"instructions": f"Mend {tag}.", "undo": f"Clear {tag}."},
                "sql": {"statement": f"UPDATE {table} SET {counting} WHERE tag = '{tag}'"},
                "job": {"job": table, "parameters": {"table": table, "tag": tag}},
            }
            after = [step["key"] for step in steps[-1:]]
            step = {"key": kind, "kind": kind, "title": tag, "asset": table, "after": after}
            steps.append(step | work[kind])
        return steps


def tag_of(incident: int, title: str) -> str:
    """A step's name in the evidence. Spellbook's own titles recur when a wave is proposed again."""
    return title if is_agents(title) else f"{incident}: {title}"


def is_agents(title: str) -> bool:
    return bool(re.fullmatch(r"\d+-\d+-\w+", title))


def _table(domain: str, lane: int) -> str:
    return f"shop.{domain}_{lane}"


def tables(lanes: int) -> dict[str, str]:
    """Each table's domain. An open incident has a table to itself, and so a check of its own."""
    return {_table(domain, lane): domain for domain in DOMAINS for lane in range(lanes)}


def settings(lanes: int, answer_within: str, prefect_url: str) -> Json:
    return tagged_tables(tables(lanes)) | {
        "people": [
            {"email": email, "name": email.partition("@")[0], "slack": id, "admin": email == ADMIN}
            for email, id in MEMBERS.items()
        ],
        "agents": [{"name": AGENT}],
        "connections": [
            *messages.CONNECTIONS,
            {"name": "prefect", "kind": "prefect", "url": prefect_url},
            {"name": "warehouse", "kind": "postgres", "monitors": "off"}
            | {"url": f"${{{warehouse.READER_VARIABLE}}}", "write_url": "${WAREHOUSE_WRITE_URL}"},
        ],
        "domains": [
            DOMAIN | {"name": "calm", "answer_within": "1d"},
            DOMAIN | {"name": "hurried", "answer_within": answer_within},
        ],
    }


def tagged_tables(owned: dict[str, str], owner: str = OWNER, connection: str = "warehouse") -> Json:
    """The settings for tables that `Case.steps` can mend. `owned` has each one's domain."""
    job = {"connection": "prefect", "runs": DEPLOYMENT, "rerunnable": True}
    job["parameters"] = {"table": {"type": "text"}, "tag": {"type": "text"}}
    return {
        "assets": [
            {"name": table, "domain": name, "owner": owner, "connection": connection}
            for table, name in owned.items()
        ],
        "checks": [{"name": t, "asset": t, "kind": "not_null", "column": "cents"} for t in owned],
        "jobs": [job | {"name": table, "writes": [table]} for table in owned],
    }


def build_warehouse(lanes: int) -> None:
    """On Spellbook's own server, so that a crash cuts statements off too."""
    warehouse.create(
        "CREATE SCHEMA shop; CREATE ROLE writer LOGIN;"
        + "".join(f"CREATE TABLE {table} ({TAGGED_COLUMNS});" for table in tables(lanes))
        + "GRANT CREATE ON DATABASE warehouse TO writer; GRANT USAGE ON SCHEMA shop TO writer;"
        + "GRANT ALL ON ALL TABLES IN SCHEMA shop TO writer"
    )
    os.environ["WAREHOUSE_WRITE_URL"] = psycopg.conninfo.make_conninfo(
        os.environ[warehouse.READER_VARIABLE], user="writer"
    )


def in_warehouse(sql: str) -> list[tuple[Any, ...]]:
    """Keeps trying while the server is down, so `sql` must bear repeating."""

    def attempt() -> list[list[tuple[Any, ...]]]:
        try:
            with psycopg.connect(os.environ["DATABASE_URL"], dbname="warehouse") as database:
                cursor = database.execute(sql)
                return [cursor.fetchall() if cursor.description else []]
        except psycopg.OperationalError:
            return []

    return wait_for(attempt, "the warehouse")[0]


def damage(table: str, tags: list[str]) -> None:
    """Leave exactly these rows to be mended."""
    in_warehouse(
        f"UPDATE {table} SET cents = CASE WHEN tag = ANY(ARRAY{tags}) THEN cents ELSE 0 END;"
        f"INSERT INTO {table} (tag) SELECT unnest(ARRAY{tags}) ON CONFLICT DO NOTHING"
    )


def mend(table: str, tag: str) -> None:
    in_warehouse(f"UPDATE {table} SET cents = 1 WHERE tag = '{tag}'")
