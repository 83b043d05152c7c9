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
    print(f"Restored the backup of {found.made_at} into {home.path}.")
