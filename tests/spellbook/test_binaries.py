import pytest

from core.errors import SpellbookError
from spellbook.runtime import binaries


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with nothing on it. The returned function puts a shell script there."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(binaries, "_USUAL_PLACES", [])
    monkeypatch.setattr(binaries, "_cache", lambda: tmp_path / "cache")
    monkeypatch.setattr(binaries, "is_root", lambda: True)

    def add(path, script=""):
        program = tmp_path / path
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        return program

    return add


def add_postgres(machine, folder, version):
    machine(f"{folder}/initdb")
    return machine(f"{folder}/postgres", f"echo 'postgres (PostgreSQL) {version}.2'").parent


def test_a_data_folder_gets_the_version_that_made_it(machine):
    add_postgres(machine, "bin", 13)
    older, newer = (add_postgres(machine, f"cache/pg{n}/bin", n) for n in (15, 17))
    assert binaries.postgres_folder(None, may_install=False) == newer
    assert binaries.postgres_folder(15, may_install=False) == older
    with pytest.raises(SpellbookError, match="PostgreSQL 16, which made this home's database"):
        binaries.postgres_folder(16, may_install=False)


def test_system_packages_are_installed_only_when_allowed(machine):
    machine("bin/apt-get", '[ "$1" = update ] || /bin/cp "$0" "${0%/*}/$3"')
    with pytest.raises(SpellbookError, match="apt-get install -y redis-server"):
        binaries.redis_program(may_install=False)
    assert binaries.redis_program(may_install=True).name == "redis-server"
