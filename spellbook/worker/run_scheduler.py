"""The scheduler's process. `python -m` needs a module that nothing else has imported."""

import logging.config

from spellbook import logs
from spellbook.worker.scheduler import keep_time, sender

if __name__ == "__main__":
    logging.config.dictConfig(logs.configuration())
    keep_time(sender())
