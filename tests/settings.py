import atexit
import os
import shutil
import tempfile
from pathlib import Path

from spellbook.runtime.home import Home

# The tests must never reach the installation of whoever runs them.
for name in (
    "DATABASE_URL",
    "REDIS_URL",
    "SPELLBOOK_URL",
    "SPELLBOOK_TOKEN",
    "SPELLBOOK_TSA_URL",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "SPELLBOOK_SIGNING_KEY_FILE",
):
    os.environ.pop(name, None)
# Databases and repositories are made and deleted far quicker in memory. A container's /dev/shm is
# usually too small, and runs no programs.
if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK):
    _memory = os.statvfs("/dev/shm")
    if _memory.f_bavail * _memory.f_frsize > 6e9 and not _memory.f_flag & os.ST_NOEXEC:
        os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp(prefix="tests-", dir="/dev/shm")
        atexit.register(shutil.rmtree, tempfile.tempdir, ignore_errors=True)
os.environ["SPELLBOOK_HOME"] = tempfile.mkdtemp(prefix="spellbook-tests-")
atexit.register(shutil.rmtree, os.environ["SPELLBOOK_HOME"], ignore_errors=True)
Home(Path(os.environ["SPELLBOOK_HOME"])).prepare()

from spellbook.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
PREVIEW_WAIT = 600.0  # dbt is slow on a busy machine.
