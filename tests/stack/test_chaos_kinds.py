"""The other kinds of case in `make chaos`, on two of each process and with no faults."""

import re
import subprocess
import sys

import pytest

from benchmarks.chaos.dealing import SHARES
from tests.stack.installation import ROOT

KINDS = [each for each in SHARES if each != "incident"]


@pytest.mark.thorough
def test_each_kind_reaches_its_receipt_and_two_workers_scan_each_table_once():
    options = ["--cases=10", "--at-once=10", "--round=0", "--minutes=8", "--kinds", *KINDS]
    command = [sys.executable, "-m", "benchmarks.chaos", *options]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "\nok     The workers shared the first scan, and read each table once" in done.stdout
    assert len(re.findall(r"\d+ tables first scanned by worker", done.stdout)) == 2
    assert "2 waves copied by a job" in done.stdout
