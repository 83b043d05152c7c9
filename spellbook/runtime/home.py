"""The folder that holds one installation's keys, database and logs."""

import fcntl
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from core.errors import SpellbookError
from core.files import create_private, replace_private

DEFAULT_PORT = 8000


def is_root() -> bool:
    return os.geteuid() == 0


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        if chosen := os.environ.get("SPELLBOOK_HOME"):
            return cls(Path(chosen).expanduser().resolve())
        if is_root():
            return cls(Path("/var/lib/spellbook"))
        return cls(
            Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "spellbook")
        )

    @property
    def secret_key_file(self) -> Path:
        return self.path / "secret-key"

    @property
    def signing_key_file(self) -> Path:
        chosen = os.environ.get("SPELLBOOK_SIGNING_KEY_FILE")
        return Path(chosen).absolute() if chosen else self.path / "signing-key.pem"

    @property
    def postgres(self) -> Path:
        return self.path / "postgres"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def prepare(self) -> None:
        """Create the folder and its keys where they are missing."""
        from receipts.proof.keys import new_private_pem  # Too slow to import for --help.

        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.logs.mkdir(mode=0o700, exist_ok=True)
            create_private(self.secret_key_file, lambda: secrets.token_urlsafe(50).encode())
            if self.postgres.exists() and not self.signing_key_file.exists():
                raise SpellbookError(
                    f"The signing key {self.signing_key_file} is missing, and this home's log "
                    "was signed with it. Restore it from your backup."
                )
            create_private(self.signing_key_file, new_private_pem)
        except OSError as error:
            raise SpellbookError(
                f"Cannot use {self.path} as the home: {error.strerror}. "
                "Set SPELLBOOK_HOME to a folder that you can write to."
            ) from None

    def secret_key(self) -> str:
        try:
            return os.environ.get("SPELLBOOK_SECRET_KEY") or self.secret_key_file.read_text()
        except OSError:
            return ""  # Django refuses to sign anything with this.

    def try_lock(self) -> IO[str] | None:
        """Take the home for as long as the returned file stays open. A crash frees it."""
        file = (self.path / "lock").open("a")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def read_state(self) -> dict[str, Any]:
        """The state that the lock's holder wrote. Stale whenever the lock is free."""
        try:
            return dict(json.loads((self.path / "state.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    def write_state(self, **state: Any) -> None:
        replace_private(self.path / "state.json", json.dumps(state).encode())

    def address(self) -> str:
        """Where people reach it: as configured, or else where `up` last listened."""
        port = self.read_state().get("port", DEFAULT_PORT)
        return (os.environ.get("SPELLBOOK_URL") or f"http://127.0.0.1:{port}").rstrip("/")
