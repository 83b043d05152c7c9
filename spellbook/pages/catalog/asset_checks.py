"""The part of an asset's page that is about its checks."""

from typing import Any

from accounts.actors import Actor
from catalog.models import Asset, DbtTest
from checks.models import Check
from checks.monitors.selectors import is_monitor
from checks.mutes import mute
from checks.queue import run_now
from checks.selectors import check_by_name, checks, freeze, states
from core.forms import Form, LocalDayField
from spellbook.pages import check_notes
from spellbook.pages.charts import charts_for
from spellbook.pages.common import Action, PageRequest, posted


class MuteForm(Form):
    until = LocalDayField()


def check_actions(request: PageRequest, asset: Asset, mute_form: MuteForm) -> dict[str, Action]:
    def run_checks(actor: Actor) -> str:
        if run_now(actor, checks().filter(asset=asset)):
            return "The checks are running."
        return "These checks are run by other tools. Their results appear when they are reported."

    def mute_check(actor: Actor) -> str:
        with mute_form.submitted() as data:
            mute(actor, [check_by_name(posted(request, "check"))], data["until"])
        return "It is muted. It still runs, and raises no alarm."

    def unmute_check(actor: Actor) -> str:
        mute(actor, [check_by_name(posted(request, "check"))], None)
        return "It will raise the alarm again."

    return {"run_checks": run_checks, "mute": mute_check, "unmute": unmute_check}


def check_context(asset: Asset) -> dict[str, Any]:
    listed = list(checks().filter(asset=asset))
    live = (freeze(check) for check in listed if not check.is_retired)
    typed = states([each for each in live if not is_monitor(each)])
    typed.sort(key=lambda state: state.passed)
    # A dbt test becomes a check with its first result.
    tests = DbtTest.objects.filter(subject__in=asset.definitions.values("key"))
    return {
        "checks": check_notes.for_asset(listed, typed),
        "unreported_tests": tests.exclude(key__in=Check.objects.values("name")).order_by("name"),
        "muted": [check for check in listed if check.is_muted],
        "charts": charts_for([state.definition for state in typed if state.is_series]),
    }
