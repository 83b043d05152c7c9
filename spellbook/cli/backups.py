import os
from argparse import Namespace

from spellbook.cli.database import django_loaded, make_ready
from spellbook.cli.main import choose_home
from spellbook.runtime import backups, stack
from spellbook.runtime.home import Home


def backup(arguments: Namespace) -> None:
    home = Home.from_environment()
    choose_home(home)
    # It does not migrate first: the backup before an upgrade must be of the old database.
    with stack.database(home), django_loaded():
        backups.write(home, os.environ["DATABASE_URL"], arguments.file)
    print(f"Wrote {arguments.file}. It holds the signing key, so keep it as a secret.")


def restore(arguments: Namespace) -> None:
    home = Home.from_environment()
    with backups.opened(arguments.file) as found:
        backups.restore_keys(found, home)
        choose_home(home)
        with stack.database(home), django_loaded():
            backups.restore_database(found, os.environ["DATABASE_URL"])
            make_ready(may_upgrade=True)
            _stop(found.made_at)
    print(f"Restored the backup of {found.made_at} into {home.path}.")
    print("The stop is pulled. Check which steps have run since then, before an admin lifts it.")


def _stop(made_at: str) -> None:
    """A step that waits in the backup may have run since, and must not run twice (rule 11)."""
    from accounts.actors import COMMAND
    from approvals import stop

    stop.pull(COMMAND, f"Restored from the backup of {made_at}. Steps may have run since then.")
