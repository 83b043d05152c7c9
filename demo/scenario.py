"""What a demo is made of."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from demo.clients import Api


@dataclass(frozen=True)
class OutsideAction:
    """A button that stands in for an owner's own system, and really changes the warehouse."""

    system: str
    label: str
    sql: str
    state_sql: str
    """Selects one sentence on how that system stands now."""


@dataclass(frozen=True)
class Scenario:
    headline: str
    story: str
    roles: dict[str, str]
    """Each person's part in the story, by email address."""
    agent: str
    warehouse_sql: str
    settings: Callable[[], dict[str, Any]]
    record_changes: Callable[[Api], None]
    investigate: Callable[[Api, dict[str, Any]], dict[str, Any]]
    """Reads an incident through the API, and returns the proposal to send."""
    steps: dict[str, OutsideAction]
    """By the key of the step that it carries out."""
    releases: dict[str, OutsideAction]
    """By the name of the held asset."""
    start_stand_ins: Callable[[], list[dict[str, Any]]] = list
    """Starts its own stand-ins once the warehouse is built, and returns their connections."""
    replay: Callable[[], None] = lambda: None
    """Plays the past, as with `demo.sources.synced`: after the settings, before the workers."""


def current() -> Scenario:
    scenario: Scenario = pkgutil.resolve_name(f"demo.{settings.DEMO_SCENARIO}:SCENARIO")  # type: ignore[misc]
    return scenario
