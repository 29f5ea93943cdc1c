"""The size of an install without extras: the bytes of every file that pip puts in place, without bytecode."""

import argparse
import subprocess
import sys
from importlib.metadata import distributions
from tempfile import TemporaryDirectory

from benchmarks.report import Verdicts, at_most, conclude, print_table
from benchmarks.servers import ROOT, BenchmarkError

MAX_MB = 80
LISTED = 10


def measure(project: str) -> Verdicts:
    with TemporaryDirectory() as target:
        command = [sys.executable, "-m", "pip", "install", "--no-compile", f"--target={target}", project]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkError(f"The install failed:\n{done.stderr}")
        sizes = {
            each.name: sum(file.size or 0 for file in each.files or ()) / 1e6
            for each in distributions(path=[target])
        }
    largest = sorted(sizes, key=sizes.get, reverse=True)
    rest = [f"{len(largest[LISTED:])} others", f"{sum(map(sizes.get, largest[LISTED:])):.1f}"]
    print_table(["Package", "MB"], *([name, f"{sizes[name]:.1f}"] for name in largest[:LISTED]), rest)
    return at_most("MB installed", sum(sizes.values()), MAX_MB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", nargs="?", default=str(ROOT), help="a checkout (default: this one)")
    options = parser.parse_args()
    conclude(lambda: measure(options.project))


if __name__ == "__main__":
    main()
