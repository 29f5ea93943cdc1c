"""Fails each write of each operation in turn, as an error and as a crash. It needs Linux and a C compiler."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.every_write.disk import build_shim

parser = argparse.ArgumentParser(prog="python -m tests.faults.every_write", description=__doc__)
parser.add_argument("names", nargs="*", metavar="OPERATION", help="by default all")
parser.add_argument(
    "--faults", type=int, default=0, help="go on with further seeds until there were this many"
)
parser.add_argument("--seed", type=int, default=0, help="chooses the inputs, and the kind of each fault")
parser.add_argument("--sample", type=int, help="take only this many of each operation's writes")
parser.add_argument("--at", type=int, action="append", help="take only the write with this number")
parser.add_argument(
    "--only", default="", help="take only calls with this in their name, as 'sync respool.db'"
)
options = json.dumps(vars(parser.parse_args()))

# The shim's folder must allow programs, and the other is to be in memory.
with TemporaryDirectory() as built, TemporaryDirectory(dir="/dev/shm", prefix="respool-") as root:
    command = [sys.executable, "-m", "tests.faults.every_write.sweep", str(Path(root).resolve()), options]
    sys.exit(subprocess.run(command, env=os.environ | {"LD_PRELOAD": str(build_shim(built))}).returncode)
