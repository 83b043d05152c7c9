from argparse import Namespace

from accounts.actors import COMMAND
from approvals.execution.stop import current, describe, pull
from approvals.selectors import steps_under_way
from spellbook.cli.links import stop_url


def stop(arguments: Namespace) -> None:
    now = pull(COMMAND, " ".join(arguments.reason)) if arguments.reason else current()
    if now is None:
        print("The stop is off. To pull it, give a reason: spellbook stop REASON")
        return
    print(f"The stop is on since {now.pulled_at:%F %R} UTC. {describe()}")
    for step in steps_under_way():
        print(f"  Still {step.status}: {step.title} ({step.proposal.case})")
    print(f"Cancel runs, or lift it as an admin, at {stop_url()}")
