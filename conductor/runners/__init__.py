"""How Spellbook carries out each kind of step. None of this runs inside a transaction."""

from conductor.runners.base import Runner
from conductor.runners.grant import GrantRunner
from conductor.runners.job import JobRunner
from conductor.runners.schema import SchemaRunner
from conductor.runners.sql import RestoreRunner, SqlRunner

RUNNERS: dict[str, type[Runner]] = {
    "job": JobRunner,
    "sql": SqlRunner,
    "restore": RestoreRunner,
    "grant": GrantRunner,
    "schema": SchemaRunner,
}
