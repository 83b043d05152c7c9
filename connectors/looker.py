"""Reads Looker's explores, dashboards and scheduled deliveries. It runs no query."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, Literal

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from connectors import documents, timetables
from connectors.errors import ConnectorError, Refused
from connectors.http import Api, segment
from connectors.snapshots import Snapshot, Source, State, Thing, Watched
from connectors.tables import Table
from core import secrets
from core.durations import Duration
from core.secrets import Secret
from core.text import Line, counted

PAGE_SIZE = 100
_API = "/api/4.0"
_NEEDS = (
    "Its role needs access_data, see_looks, see_user_dashboards, explore, see_lookml, see_sql and "
    "see_schedules."
)
_EXPLORE = "label,description,sql_table_name,joins(name),fields(dimensions(name,view))"
_TILE = "query(model,view),look(query(model,view)),result_maker(query(model,view))"
_PLAN = (
    "id,name,enabled,crontab,timezone,next_run_at,dashboard_id,lookml_dashboard_id,look_id,"
    "query_id,scheduled_plan_destination(type)"
)
# What Looker answers about one item that is broken, or has just been deleted.
_BROKEN = (400, 404, 422)


class LookerConnection(Source):
    label = "Looker"
    kind: Literal["looker"]
    client_id: Line
    client_secret: Secret
    default_schema: Line | None = None
    sync_every: Duration = timedelta(hours=1)

    def test(self) -> str:
        with self._signed_in() as api:
            self._rows(api.get(f"{_API}/lookml_models", fields="name", limit=1))
            self._rows(api.get(f"{_API}/scheduled_plans", all_users="true", fields="id"))
        return "can list models, and everyone's schedules."

    def read(self, last: Mapping[str, Watched]) -> Snapshot:
        snapshot = Snapshot()
        with self._signed_in() as api:
            with snapshot.part("Explores"):
                for model in self._paged(api, "/lookml_models", "name", "explores(name)"):
                    for explore in documents.mappings(model.get("explores")):
                        self._add_explore(snapshot, api, model["name"], explore["name"])
            with snapshot.part("Dashboards"):
                for board in self._paged(
                    api,
                    "/dashboards/search",
                    "id",
                    "title,description",
                    deleted="false",
                    sorts="id",
                ):
                    self._add_dashboard(snapshot, api, board)
            with snapshot.part("Schedules"):
                plans = api.get(f"{_API}/scheduled_plans", all_users="true", fields=_PLAN)
                for plan in self._rows(plans, "id"):
                    self._add_delivery(snapshot, api, plan)
        return snapshot

    @contextmanager
    def _signed_in(self) -> Iterator[Api]:
        form = {
            name: secrets.resolve(getattr(self, name)) for name in ("client_id", "client_secret")
        }
        with Api(self.label, self.url, needs=_NEEDS, timeout=60) as api:
            token = self._sign_in(
                api, f"{_API}/login", "access_token", check="client_id and client_secret", data=form
            )
            api.headers["Authorization"] = f"Bearer {token}"
            yield api
            with suppress(ConnectorError):
                api.call("DELETE", f"{_API}/logout")

    def _paged(
        self, api: Api, path: str, key: str, fields: str, **query: str
    ) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        for _ in self._pages():
            asked = {"fields": f"{key},{fields}", "limit": PAGE_SIZE, "offset": len(found)}
            found += (page := self._rows(api.get(_API + path, **asked, **query), key))
            if len(page) != PAGE_SIZE:
                break
        return found

    @contextmanager
    def _inputs_of(self, snapshot: Snapshot, key: str) -> Iterator[None]:
        """One item must not hide those after it, nor a broken one make every sync partial."""
        with snapshot.part(snapshot.things[key].title):
            try:
                yield
            except Refused as error:
                if error.http_status not in _BROKEN:
                    raise
                snapshot.leave_inputs(key, "Looker reports an error for it")

    def _add_explore(self, snapshot: Snapshot, api: Api, model: str, name: str) -> None:
        key = snapshot.add(
            Thing(self._key("explores", model, name), "explore", f"{name} (explore)")
        )
        with self._inputs_of(snapshot, key):
            path = f"{_API}/lookml_models/{segment(model)}/explores/{segment(name)}"
            explore = documents.mapping(api.get(path, fields=_EXPLORE))
            title = f"{documents.title(explore.get('label')) or name} (explore)"
            about = documents.text(explore.get("description"))
            snapshot.add(Thing(key, "explore", title, description=about))
            written = documents.text(explore.get("sql_table_name"))
            tables = self._tables(f"SELECT 1 FROM {written}") if written else None
            snapshot.read_by(key, tables or [])
            if explore.get("joins") or not tables:
                tables = self._tables(self._sql(api, model, name, explore))
                snapshot.read_by(key, tables or [])
            if not tables:
                snapshot.leave_inputs(key, "its SQL cannot be read, or needs `default_schema`")

    def _sql(self, api: Api, model: str, name: str, explore: dict[str, Any]) -> str:
        """Only the SQL that Looker would send names the tables of joined and derived views."""
        dimensions = documents.mappings(documents.mapping(explore, "fields").get("dimensions"))
        one_of_each = {each.get("view"): each.get("name") for each in reversed(dimensions)}
        query = {"model": model, "view": name, "fields": list(one_of_each.values())}
        reply = api.call("POST", f"{_API}/queries/run/sql", json=query, repeatable=True)
        return reply.body.decode(errors="replace")

    def _tables(self, sql: str) -> list[Table] | None:
        for dialect in ("snowflake", "bigquery", "postgres", "tsql"):
            with suppress(SqlglotError, RecursionError):
                trees = [tree for tree in sqlglot.parse(sql, dialect) if tree]
                own = {cte.alias for tree in trees for cte in tree.find_all(exp.CTE)}
                tables = [
                    Table.of([each.catalog, each.db or self.default_schema or "", each.name])
                    for tree in trees
                    for each in tree.find_all(exp.Table)
                    if each.name and (each.db or each.name not in own)
                ]
                if tables and all(table and "`" not in table.full_name for table in tables):
                    return list(filter(None, tables))
        return None

    def _add_dashboard(self, snapshot: Snapshot, api: Api, board: dict[str, Any]) -> None:
        title, about = documents.title(board.get("title")), documents.text(board.get("description"))
        key = self._key("dashboards", board["id"])
        snapshot.add(Thing(key, "dashboard", title, description=about))
        with self._inputs_of(snapshot, key):
            self._link(snapshot, self._tile_queries(api, board["id"]), key)

    def _tile_queries(self, api: Api, board: str) -> list[dict[str, Any]]:
        tiles = api.get(f"{_API}/dashboards/{segment(board)}/dashboard_elements", fields=_TILE)
        places = [["query"], ["look", "query"], ["result_maker", "query"]]
        return [documents.mapping(tile, *place) for tile in self._rows(tiles) for place in places]

    def _link(self, snapshot: Snapshot, queries: list[dict[str, Any]], key: str) -> None:
        # A query's `view` is its explore.
        for query in filter(None, queries):
            explore = self._key("explores", query.get("model"), query.get("view"))
            if explore in snapshot.things:
                snapshot.edges.add((explore, key))
            else:
                snapshot.leave_inputs(key, "it uses an explore that this user cannot see")

    def _add_delivery(self, snapshot: Snapshot, api: Api, plan: dict[str, Any]) -> None:
        key, is_on = self._key("deliveries", plan["id"]), bool(plan.get("enabled"))
        acts_at = timetables.from_cron(
            documents.text(plan.get("crontab")), documents.text(plan.get("timezone"))
        ) or timetables.from_next_run(documents.moment(plan.get("next_run_at")))
        to = counted(len(documents.mappings(plan.get("scheduled_plan_destination"))), "destination")
        state = State(f"It is {'on' if is_on else 'paused'}, and has {to}.")
        title = f"{documents.title(plan.get('name')) or plan['id']} (delivery)"
        snapshot.add(Thing(key, "delivery", title, acts_at=acts_at if is_on else "", state=state))
        with self._inputs_of(snapshot, key):
            if (board := self._key("dashboards", plan.get("dashboard_id"))) in snapshot.things:
                snapshot.edges.add((board, key))
            elif other := plan.get("dashboard_id") or plan.get("lookml_dashboard_id"):
                self._link(snapshot, self._tile_queries(api, other), key)
            elif look := plan.get("look_id"):
                found = api.get(f"{_API}/looks/{segment(look)}", fields="query(model,view)")
                self._link(snapshot, [documents.mapping(found, "query")], key)
            elif query := plan.get("query_id"):
                found = api.get(f"{_API}/queries/{segment(query)}", fields="model,view")
                self._link(snapshot, [documents.mapping(found)], key)
