#!/usr/bin/env python
"""The same commands as `spellbook`, and Django's own."""

from spellbook.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
