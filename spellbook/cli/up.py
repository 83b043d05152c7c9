import gc
import shlex
import sys
from argparse import Namespace
from contextlib import suppress
from importlib import import_module

from spellbook.cli.database import django_loaded, make_ready
from spellbook.cli.installation import choose_home
from spellbook.cli.loading import loading_code
from spellbook.runtime import stack
from spellbook.runtime.home import DEFAULT_PORT, Home

# On macOS, system libraries crash in a process that was forked and has not run a new program.
_CAN_FORK = sys.platform == "linux"
_SHARED_BY_WORKERS = (
    "spellbook.worker.tasks",
    "celery.bin.celery",
    "celery.apps.worker",
    "celery.worker.consumer",
    "kombu.transport.redis",
)


def up(arguments: Namespace) -> None:
    home = Home.from_environment()
    is_first_start = not home.signing_key_file.exists()
    choose_home(home)
    notes = [f"Its state is in {home.path}."]
    if is_first_start:
        notes.append(f"New keys were made there. Back up {home.signing_key_file.name}.")
    port = arguments.port or DEFAULT_PORT
    servers = stack.servers_for_up(home, port, may_install=arguments.install_servers)
    with suppress(KeyboardInterrupt), servers as supervisor:
        with django_loaded():
            make_ready(may_upgrade=True)
            notes += _get_ready_to_serve(home)
        if _CAN_FORK:
            _load_shared_code()
        stack.start_programs(home, supervisor, port, fork=_CAN_FORK)
        print(f"Spellbook is running at {home.address()}. Ctrl-C stops it.", *notes, sep="\n")
        sys.stdout.flush()
        supervisor.run_until(lambda: False)


def _load_shared_code() -> None:
    """Load once what each forked process would otherwise hold a copy of."""
    from django.urls import reverse

    from core.worker_jobs import all_jobs

    gc.collect()  # What migrating left would otherwise be kept for good.
    with loading_code():
        reverse("inbox")  # Imports every view.
        all_jobs()
        for module in _SHARED_BY_WORKERS:
            import_module(module)


def _get_ready_to_serve(home: Home) -> list[str]:
    from accounts.models import Person
    from receipts.sequencer import latest_head
    from spellbook.diagnostics import missing_secrets
    from spellbook.models import Heartbeat
    from spellbook.onboarding import first_admin

    latest_head()  # Refuses to go on with another key than the log's.
    Heartbeat.objects.all().delete()  # So that earlier workers' heartbeats don't count.
    # Only a warning: refusing to start would take the pages down too.
    notes = [f"Warning: {each}" for each in missing_secrets.of_everything()]
    if Person.objects.admins().exists():
        return notes
    program = "python manage.py" if sys.argv[0].endswith("manage.py") else "spellbook"
    return [
        *notes,
        "\nThere is no admin yet. To become the first, open this within an hour:\n",
        f"  {first_admin.link()}\n",
        "Or, with a dbt project, run this in another terminal:\n",
        f"  SPELLBOOK_HOME={shlex.quote(str(home.path))} {program} init DIR\n",
    ]
