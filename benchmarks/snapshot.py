"""A snapshot of many files of which three changed, against `git add -A && git write-tree`."""

import argparse
import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from os import environ
from pathlib import Path

from benchmarks.report import print_machine, print_table, print_verdicts
from benchmarks.text import passages
from respool.config.settings import Settings
from respool.history.keys import OPERATOR
from respool.store.db.packing import pack
from respool.store.db.transaction import Transaction
from respool.store.sqlite.database import SqliteDatabase
from respool.workspace.snapshots import Snapshots

MAX_TIME_RATIO = 1.2
MAX_EXTRA_BYTES = 20_000
CHANGED = 3

# The folder of the nth file.
LAYOUTS: dict[str, Callable[[int], str]] = {
    "One folder": lambda n: "",
    "100 a folder": lambda n: f"package_{n // 100}",
    "10 a folder, 4 deep": lambda n: "/".join(f"package_{n // 10**level % 10}" for level in (4, 3, 2, 1)),
}


@dataclass
class Figures:
    first_seconds: float = 0
    seconds: list[float] = field(default_factory=list)
    git_seconds: list[float] = field(default_factory=list)
    extra_bytes: list[int] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return statistics.median(self.seconds) / statistics.median(self.git_seconds)

    def row(self) -> list[str]:
        return [
            f"{statistics.median(self.seconds) * 1000:.0f}",
            f"{statistics.median(self.git_seconds) * 1000:.0f}",
            f"{self.ratio:.2f}",
            f"{statistics.mean(self.extra_bytes):,.0f}",
            f"{self.first_seconds:.1f}",
        ]


async def measure(home: Path, paths: list[str], dependencies: int, rounds: int) -> Figures:
    root, texts, chooser = home / "work", passages(1000), random.Random(0)
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{path}\n{next(texts)}")
    for n in range(dependencies):
        (package := root / f"node_modules/package_{n // 50}").mkdir(parents=True, exist_ok=True)
        (package / f"module_{n}.js").touch()
    (root / ".env").write_text("PORT=3000\n")
    (root / ".gitignore").write_text("node_modules/\n__pycache__/\n*.pyc\n/build\n.env\n")
    await asyncio.sleep(2.1)  # both tools read a file again until its timestamp is safely in the past
    git(root, "git init -q && git add -A")
    git(root, "git -c user.name=b -c user.email=b@example.com -c gc.auto=0 commit -qm first")

    (home / "data").mkdir()
    with closing(SqliteDatabase(home / "data" / "respool.db").acting_for(OPERATOR)) as db:
        snapshots, figures, start = (
            Snapshots(db, Settings(data=home / "data")),
            Figures(),
            time.perf_counter(),
        )
        last = await snapshots.take(root)
        figures.first_seconds = time.perf_counter() - start
        for _ in range(rounds):
            edits = {
                path: f"{chooser.random()}\n{next(texts)}".encode() for path in chooser.sample(paths, CHANGED)
            }
            for path, data in edits.items():
                (root / path).write_bytes(data)
            size, start = await db.read(used_bytes), time.perf_counter()
            snapshot = await snapshots.take(root)
            figures.seconds.append(time.perf_counter() - start)
            figures.git_seconds.append(git(root, "git add -A && git write-tree"))
            contents = sum(len(pack(data)) for data in edits.values())
            figures.extra_bytes.append(await db.read(used_bytes) - size - contents)

            seen = {change.path for change in (await snapshots.changes(last.id, snapshot.id)).changes}
            if snapshot.status != "whole" or seen != set(edits):
                sys.exit(f"The snapshot is {snapshot.status} and saw {seen}, not {set(edits)}.")
            last = snapshot
    return figures


def git(root: Path, script: str) -> float:
    """How long the commands take, without the user's configuration."""
    environment = {"PATH": environ["PATH"], "HOME": str(root), "GIT_CONFIG_NOSYSTEM": "1"}
    start = time.perf_counter()
    subprocess.run(["sh", "-c", script], cwd=root, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def used_bytes(tx: Transaction) -> int:
    """Without the free pages, which would hide growth."""
    return (tx.value("PRAGMA page_count") - tx.value("PRAGMA freelist_count")) * tx.value("PRAGMA page_size")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--dependencies", type=int, default=50_000, help="files in an ignored node_modules")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()

    results = {}
    for name, folder_of in LAYOUTS.items():
        paths = [f"{folder_of(n)}/module_{n}.py".lstrip("/") for n in range(options.files)]
        with tempfile.TemporaryDirectory() as home:
            results[name] = asyncio.run(measure(Path(home), paths, options.dependencies, options.rounds))

    print_machine()
    print_table(
        ["Layout", "Snapshot ms", "git ms", "Ratio", "Bytes beyond the files", "First snapshot s"],
        *([name, *figures.row()] for name, figures in results.items()),
    )
    verdicts = {
        f"at most {MAX_TIME_RATIO} times git's time": all(
            figures.ratio <= MAX_TIME_RATIO for figures in results.values()
        ),
        f"under {MAX_EXTRA_BYTES:,} bytes beyond the files": all(
            statistics.mean(figures.extra_bytes) < MAX_EXTRA_BYTES for figures in results.values()
        ),
    }
    print_verdicts(verdicts)
    sys.exit(0 if all(verdicts.values()) else 1)


if __name__ == "__main__":
    main()
