"""Importing transcripts: how time and memory grow with their size, and the time beside ccusage's."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from .corpus import Corpus
from .report import Verdicts, at_most, conclude, print_table, ratio
from .servers import ROOT, BenchmarkError
from .text import ANSWER_BYTES, INPUT_BYTES, RESULT_BYTES, passages

CCUSAGE = "ccusage@20.0.24"
MAX_FIRST_TIME = 5
MAX_WITH_ONE_TURN = 0.25
MAX_PEER_ERROR = 0.001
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
    """The command holds the server too, and waits for its workers. The peak is that of the largest process."""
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


@dataclass(frozen=True, slots=True)
class Timed:
    """What some commands took together, and the tokens that the last one printed."""

    seconds: float
    cpu_seconds: float
    tokens: Counter[str]


def timed(home: Path, names: dict[str, str], *commands: list[str]) -> Timed:
    """They see no other home, and no settings. `names` are the last one's for each kind of token."""
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    start, before = time.perf_counter(), os.times()
    for command in commands:
        run = subprocess.run(command, env=environment | {"HOME": str(home)}, capture_output=True, check=False)
        if run.returncode:
            raise BenchmarkError(f"{' '.join(command)} failed: {run.stderr.decode()}")
    seconds, after, report = time.perf_counter() - start, os.times(), orjson.loads(run.stdout)
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    total = report.get("total") or report["totals"]
    return Timed(seconds, cpu, Counter({kind: total[name] for kind, name in names.items()}))


def run_respool(home: Path) -> Timed:
    names = {kind: f"{kind}_tokens" for kind in ("input", "cache_read", "cache_write", "output")}
    respool = [sys.executable, "-m", "respool"]
    return timed(home, names, [*respool, "import", "--yes"], [*respool, "usage", "--by=day", "--json"])


def run_ccusage(home: Path, program: Path) -> Timed:
    names = {"input": "inputTokens", "cache_read": "cacheReadTokens"}
    names |= {"cache_write": "cacheCreationTokens", "output": "outputTokens"}
    return timed(home, names, [str(program), "daily", "--offline", "--json"])


def install_ccusage(peers: Path) -> Path:
    folder = peers.absolute() / CCUSAGE
    program = folder / "node_modules/.bin/ccusage"
    if not program.exists():
        if not shutil.which("npm"):
            raise BenchmarkError("ccusage needs Node and npm.")
        subprocess.run(["npm", "install", f"--prefix={folder}", CCUSAGE], check=True, stdout=sys.stderr)
    return program


def check_tokens(written: Counter[str], ours: Counter[str], theirs: Counter[str]) -> None:
    """We must count exactly what was written. At 1 GB, ccusage leaves out a few thousand tokens."""
    is_close = all(abs(theirs[kind] - count) <= count * MAX_PEER_ERROR for kind, count in written.items())
    told = f"Of {dict(written)}, we count {dict(ours)}, and ccusage {dict(theirs)}."
    if ours != written or not is_close:
        raise BenchmarkError(told)
    if theirs != written:
        print(told, end="\n\n")


def corpus_in(folder: Path, megabytes: int) -> list[tuple[Path, Counter[str]]]:
    """A home folder, and then what one more turn adds to its largest file, each with the tokens so far.

    They are written unless `folder` has them.
    """
    home, turn, tokens = (folder / f"{megabytes}-MB" / name for name in ("home", "turn", "tokens.json"))
    if not tokens.exists():
        shutil.rmtree(tokens.parent, ignore_errors=True)
        corpus = Corpus(home)
        corpus.fill(megabytes * 1e6)
        before = corpus.tokens.copy()
        assert corpus.largest
        corpus.largest.path = turn / corpus.largest.path.relative_to(home)
        corpus.largest.turn()
        tokens.write_bytes(orjson.dumps([before, corpus.tokens]))
    return list(zip((home, turn), map(Counter, orjson.loads(tokens.read_bytes())), strict=True))


def add_files(source: Path, home: Path) -> None:
    """Append each to the file of its name. Afterwards they are in the system's cache, and on the disk."""
    for path in source.rglob("*.jsonl"):
        copy = home / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("ab") as file:
            file.write(path.read_bytes())
    os.sync()


def compare(megabytes: int, peers: Path, kept: Path | None) -> Verdicts:
    ccusage = install_ccusage(peers)
    rounds = (("the first time", MAX_FIRST_TIME), ("with one new turn", MAX_WITH_ONE_TURN))
    rows, verdicts = [], {}
    with TemporaryDirectory() as scratch:
        home, corpus = Path(scratch, "home"), corpus_in(kept or Path(scratch), megabytes)
        sizes = [path.stat().st_size for path in corpus[0][0].rglob("*.jsonl")]
        print(
            f"{sum(sizes) / 1e6:,.0f} MB in {len(sizes):,} files, the largest of {max(sizes) / 1e6:,.1f} MB\n"
        )
        # Its first run after an install sets its program up.
        subprocess.run([ccusage, "--version"], check=True, capture_output=True)
        for (when, limit), (files, tokens) in zip(rounds, corpus, strict=True):
            add_files(files, home)
            theirs, ours = run_ccusage(home, ccusage), run_respool(home)
            check_tokens(tokens, ours.tokens, theirs.tokens)
            figures = (ours.seconds, ours.cpu_seconds, theirs.seconds, theirs.cpu_seconds)
            rows.append([when.capitalize(), *(f"{each:.2f}" for each in figures)])
            verdicts |= at_most(f"seconds over ccusage's, {when}", ratio(ours.seconds, theirs.seconds), limit)
    print_table(["", "Respool, seconds", "CPU seconds", "ccusage, seconds", "CPU seconds"], *rows)
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.importing", description=__doc__)
    parser.add_argument("--megabytes", type=int, help="default: 500, or 1000 with --ccusage")
    parser.add_argument(
        "--ccusage", action="store_true", help="compare with it, on Claude Code's and Codex's files"
    )
    parser.add_argument("--peers", type=Path, default=ROOT / ".venv/peers", help="where it is installed")
    parser.add_argument("--corpus", type=Path, help="a folder that keeps those files for the next run")
    options = parser.parse_args()
    if options.ccusage:
        conclude(lambda: compare(options.megabytes or 1000, options.peers, options.corpus))
    conclude(lambda: measure(options.megabytes or 500))


if __name__ == "__main__":
    main()
