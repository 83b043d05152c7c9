"""How every process logs: as plain lines, or as one JSON object a line."""

import json
import logging
import os
from datetime import UTC, datetime
from typing import Any

from core.errors import SpellbookError


def configuration() -> dict[str, Any]:
    chosen = os.environ.get("SPELLBOOK_LOG_FORMAT") or "plain"
    if chosen not in ("plain", "json"):
        raise SpellbookError("SPELLBOOK_LOG_FORMAT is either plain or json.")
    logging.captureWarnings(chosen == "json")
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "plain": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"},
            "json": {"()": "spellbook.logs.JsonFormatter"},
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": chosen}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "django": {"level": "ERROR"},
            "psycopg.pool": {"level": "ERROR"},
            "uvicorn": {"propagate": True},  # In place of its own handler and format.
            "uvicorn.access": {"propagate": False},  # It would hold sign-in links.
        },
    }


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        if record.stack_info:
            line["stack"] = record.stack_info
        return json.dumps(line)
