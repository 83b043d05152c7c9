"""Create → approve → record in two durable workflow libraries, and as three bare commits.

Each makes a request, waits for an approval that comes in a second call, and inserts a row that
records it. None checks who may approve, or keeps a log. All use their default settings.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypedDict

import psycopg

Cycle = Callable[[int], None]
APPROVER = "owner@example.com"


def new_database(server: str, name: str) -> str:
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    url = f"{server.rpartition('/')[0]}/{name}"
    with psycopg.connect(url) as database:
        database.execute(
            "CREATE TABLE record (request int, what text, PRIMARY KEY (request, what))"
        )
    return url


def recorded(url: str) -> int:
    with psycopg.connect(url) as database:
        return database.execute("SELECT FROM record WHERE what = %s", [APPROVER]).rowcount


def _record(database: psycopg.Connection, request: int, what: str) -> None:
    database.execute("INSERT INTO record VALUES (%s, %s)", [request, what])


@contextmanager
def bare_commits(url: str) -> Iterator[Cycle]:
    with psycopg.connect(url, autocommit=True) as database:

        def cycle(request: int) -> None:
            for what in ("created", "approved", APPROVER):
                _record(database, request, what)

        yield cycle


@contextmanager
def dbos(url: str) -> Iterator[Cycle]:
    from dbos import DBOS, DBOSConfig

    address = psycopg.conninfo.conninfo_to_dict(url)
    config: DBOSConfig = {
        "name": "reference",
        "system_database_url": "postgresql://{user}@/{dbname}?host={host}".format(**address),
        "log_level": "ERROR",
    }
    DBOS(config=config)
    with psycopg.connect(url, autocommit=True) as database:

        @DBOS.step()
        def record(request: int, what: str) -> None:
            _record(database, request, what)

        @DBOS.workflow()
        def approval(request: int) -> None:
            record(request, DBOS.recv())

        def cycle(request: int) -> None:
            started = DBOS.start_workflow(approval, request)
            DBOS.send(started.workflow_id, APPROVER)
            started.get_result()

        DBOS.launch()
        try:
            yield cycle
        finally:
            DBOS.destroy()


class Approval(TypedDict, total=False):
    request: int
    approver: str


@contextmanager
def langgraph(url: str) -> Iterator[Cycle]:
    # With these set, LangGraph would send every run to an outside service.
    for name in [name for name in os.environ if name.startswith(("LANGCHAIN_", "LANGSMITH_"))]:
        del os.environ[name]
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt

    with (
        PostgresSaver.from_conn_string(url) as saver,
        psycopg.connect(url, autocommit=True) as database,
    ):
        saver.setup()

        def approve(state: Approval) -> Approval:
            return {"approver": interrupt(state["request"])}

        def record(state: Approval) -> Approval:
            _record(database, state["request"], state["approver"])
            return {}

        steps = StateGraph(Approval).add_sequence([approve, record]).add_edge(START, "approve")
        graph = steps.compile(checkpointer=saver)

        def cycle(request: int) -> None:
            thread = {"configurable": {"thread_id": str(request)}}
            graph.invoke({"request": request}, thread)
            graph.invoke(Command(resume=APPROVER), thread)

        yield cycle
