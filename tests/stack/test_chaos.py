"""`make chaos`, at its smallest."""

import subprocess
import sys

import pytest

from tests.stack.installation import ROOT

SMALLEST = "--incidents 5 --at-once 5 --copies 1 --outage 1 --answer-within 6s --minutes 8"


@pytest.mark.thorough
def test_every_promise_is_kept_through_every_kind_of_fault():
    command = [sys.executable, "-m", "benchmarks.chaos", *SMALLEST.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("\n  1 × ") == 16
    assert done.stdout.count("\nok ") == 8
