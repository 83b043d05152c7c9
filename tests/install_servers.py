"""What `--install-servers` does, once, before the test processes start side by side."""

from core.errors import SpellbookError
from spellbook.runtime import binaries

if __name__ == "__main__":
    try:
        binaries.postgres_folder(None, may_install=True)
        binaries.redis_program(may_install=True)
    except SpellbookError as error:
        raise SystemExit(str(error)) from None
