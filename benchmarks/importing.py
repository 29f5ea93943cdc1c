"""Importing transcripts: whether time grows with their size alone, and memory hardly at all."""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from .report import Verdicts, at_most, conclude, print_table, ratio
from .servers import BenchmarkError
from .text import ANSWER_BYTES, INPUT_BYTES, RESULT_BYTES, passages

MAX_MEMORY_MB = 300
MAX_SLOWDOWN = 1.25
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True, slots=True)
class Cost:
    megabytes: float
    files: int
    cpu_seconds: float
    peak_mb: float

    @property
    def speed(self) -> float:
        return self.megabytes / self.cpu_seconds


def write_transcripts(folder: Path, size: float, files: int) -> int:
    """In Pi's format. A turn is an input, a call, its result and an answer. Returns the number of entries."""
    inputs, results, answers = map(passages, (INPUT_BYTES, RESULT_BYTES, ANSWER_BYTES))
    usage, numbers = {"input": 1000, "output": 100}, count()
    call = {"type": "toolCall", "id": "call", "name": "read", "arguments": {"path": "notes.txt"}}
    for name in range(files):
        with (folder / f"{name}.jsonl").open("wb") as file:
            file.write(orjson.dumps({"type": "session", "id": str(name)}) + b"\n")
            parent = None
            while file.tell() < size / files:
                for message in (
                    {"role": "user", "content": next(inputs)},
                    {"role": "assistant", "model": "gpt-4o", "content": [call], "usage": usage},
                    {"role": "toolResult", "toolCallId": "call", "content": next(results)},
                    {"role": "assistant", "model": "gpt-4o", "content": next(answers), "usage": usage},
                ):
                    number = next(numbers)
                    row = {"id": f"{number:08x}", "parentId": parent, "timestamp": 1_700_000_000 + number}
                    file.write(orjson.dumps(row | {"type": "message", "message": message}) + b"\n")
                    parent = row["id"]
    return next(numbers)


def cost_of(megabytes: float, files: int) -> Cost:
    """The command holds the server too, so its process does all of the work."""
    with TemporaryDirectory() as source, TemporaryDirectory() as data:
        entries = write_transcripts(Path(source), megabytes * 1e6, files)
        command = [
            sys.executable,
            "-m",
            "respool",
            "import",
            source,
            f"--data={data}",
            f"--config={os.devnull}",
        ]
        with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as process:
            assert process.stdout
            report = process.stdout.read()
            _, status, used = os.wait4(process.pid, 0)
        if status or orjson.loads(report)["entries"] != entries:
            raise BenchmarkError(f"The import did not store all {entries} entries.")
    return Cost(megabytes, files, used.ru_utime + used.ru_stime, used.ru_maxrss * _RSS_UNIT / 1e6)


def measure(megabytes: int) -> Verdicts:
    small, large = (cost_of(size, max(round(size), 1)) for size in (megabytes / 10, megabytes))
    single = cost_of(megabytes, 1)
    print_table(
        ["MB", "Files", "CPU seconds", "MB a CPU second", "Peak RSS MB"],
        *(
            [
                f"{each.megabytes:g}",
                str(each.files),
                *(f"{n:.1f}" for n in (each.cpu_seconds, each.speed, each.peak_mb)),
            ]
            for each in (small, large, single)
        ),
    )
    return (
        at_most("time for each MB, at ten times the size", ratio(small.speed, large.speed), MAX_SLOWDOWN)
        | at_most("the same, all in one file", ratio(small.speed, single.speed), MAX_SLOWDOWN)
        | at_most("peak memory in MB", max(large.peak_mb, single.peak_mb), MAX_MEMORY_MB)
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.importing", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    megabytes = parser.parse_args().megabytes
    conclude(lambda: measure(megabytes))


if __name__ == "__main__":
    main()
