"""Kibana posts whatever body a rule's action is given. See docs/integrations/alerts.md."""

from typing import Annotated

from pydantic import AwareDatetime, BeforeValidator, Field

from core.schemas import parse
from integrations.alerts.notices import Address, Body, Name, Notice, Word, severity_named

# What rules without a "group by" call their one alert.
_UNGROUPED = ("", "*", "query matched", "all documents")


class _Rule(Body):
    id: Name
    name: Name
    # Mustache joins a list with commas.
    tags: Annotated[
        list[Word],
        BeforeValidator(lambda tags: tags.split(",") if isinstance(tags, str) else tags),
        Field(max_length=100),
    ] = []
    spaceId: Word = ""
    url: Address = ""


class _Alert(Body):
    id: Word = ""
    uuid: Word = ""
    actionGroup: Name


class _Action(Body):
    date: AwareDatetime
    rule: _Rule
    alert: _Alert
    case: Word = ""


def read(data: object) -> list[Notice]:
    action = parse(_Action, data)
    rule, alert = action.rule, action.alert
    tagged = {name: value.strip() for name, _, value in (tag.partition(":") for tag in rule.tags)}
    about = {"rule": rule.id, "alert": alert.uuid, "space": rule.spaceId, "case": action.case}
    notice = Notice(
        rule=rule.id,
        title=rule.name,
        status="recovered" if alert.actionGroup == "recovered" else "firing",
        at=action.date,
        segment={} if alert.id in _UNGROUPED else {"group": alert.id},
        labels=[("tag", tag) for tag in rule.tags],
        asset=tagged.get("asset", ""),
        severity=severity_named(tagged.get("severity", "")),
        link=rule.url,
        about=about,
    )
    return [notice]
