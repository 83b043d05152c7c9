from django.apps import AppConfig

from core import wake


class SpellbookConfig(AppConfig):
    name = "spellbook"

    def ready(self) -> None:
        from incidents.drafting import guards
        from integrations.alerts import selectors

        wake.send_sweep.supply(_send_sweep)
        guards.is_watched_by_validio.supply(selectors.is_watched_by_validio)


def _send_sweep() -> None:
    from spellbook.worker.tasks import app  # Here, so that a command that only reads skips Celery.

    app.send_task(wake.SWEEP_TASK, retry=False, expires=10)
