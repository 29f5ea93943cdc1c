"""A sample of `python -m tests.faults.every_write`."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import RUNS_EVERYTHING
from tests.faults.effort import EFFORT

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc"
)


def faults_survived(pytestconfig, *arguments):
    command = [sys.executable, "-m", "tests.faults.every_write", *arguments]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.search(r"([\d,]+) faults \(", done.stdout)[1].replace(",", ""))


def test_each_operation_survives_a_fault_in_any_write(pytestconfig):
    names, writes = ([], 5 * EFFORT) if RUNS_EVERYTHING else (["response", "run", "rewind", "erasure"], 1)
    assert faults_survived(pytestconfig, *names, "--sample", str(writes)) >= 8


@pytest.mark.slow
def test_a_rewind_moves_all_or_nothing_however_a_commit_fails_to_sync(pytestconfig):
    assert faults_survived(pytestconfig, "rewind", "--only", "sync respool.db") >= 20
