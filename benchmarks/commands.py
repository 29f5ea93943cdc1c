"""How long the commands that only read take, beside a Python that imports what any such command would."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import servers
from benchmarks.report import Verdicts, at_most, conclude, print_table
from benchmarks.text import passages
from respool import Client

MAX_ALONE, MAX_BESIDE_SERVER = 5, 3
SESSIONS = 20
BASELINE = "import click, rich.table, sqlite3"
# Each command, and something that it prints only if it did its work.
COMMANDS = {"sessions": "ses_", "usage": "Cache read", "rewind --dry-run": "back to chk_"}


class Shell:
    """Runs Python in a project, with none of the user's settings."""

    def __init__(self, home: Path, project: Path, *, counts_cpu: bool) -> None:
        self._project = project
        self._environment = {
            "HOME": str(home),
            "PATH": os.defpath,
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        }
        self._clock = _children_cpu if counts_cpu else time.perf_counter

    def seconds_of(self, arguments: list[str], expected: str = "") -> float:
        start = self._clock()
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=self._project,
            env=self._environment,
            capture_output=True,
            text=True,
        )
        if done.returncode or expected not in done.stdout + done.stderr:
            raise servers.BenchmarkError(f"{arguments} did not do its work:\n{done.stdout}{done.stderr}")
        return self._clock() - start


def _children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def ratios(shell: Shell, rounds: int, *flags: str) -> dict[str, float]:
    """The commands and the baseline take turns. The first round is dropped: it may compile bytecode."""
    seen: dict[str, list[float]] = {name: [] for name in (BASELINE, *COMMANDS)}
    for _ in range(rounds + 1):
        for name, expected in COMMANDS.items():
            seen[BASELINE].append(shell.seconds_of(["-c", BASELINE]))
            seen[name].append(shell.seconds_of(["-m", "respool", *name.split(), *flags], expected))
    floor = statistics.median(seen[BASELINE][len(COMMANDS) :])
    return {name: statistics.median(seen[name][1:]) / floor for name in COMMANDS}


def fill(server: servers.Server, project: Path) -> None:
    texts = passages(1000)
    with Client(server.origin, servers.TOKEN) as client:
        for _ in range(SESSIONS):
            client.create_run(client.create_session(workspace=project).id, next(texts), wait=True)


def measure(rounds: int, *, counts_cpu: bool) -> Verdicts:
    with TemporaryDirectory() as name, servers.instant_model() as model:
        home, project, config = Path(name), Path(name, "project"), Path(name, "config.toml")
        project.mkdir()
        (project / "notes.txt").write_text(next(passages(1000)))
        subprocess.run("git init -q && git add -A", shell=True, cwd=project, check=True)
        config.write_text('model = "ollama/qwen3"\n')
        shell, data = Shell(home, project, counts_cpu=counts_cpu), f"--data={home / 'data'}"
        with servers.respool(model, home / "data", RESPOOL_WORKSPACE_ROOTS=f'["{project}"]') as server:
            fill(server, project)
            beside = ratios(shell, rounds, data)
            configured = ratios(shell, rounds, data, f"--config={config}")
        alone = ratios(shell, rounds, data)
    print_table(
        ["Over the baseline", "No server", "A server", "A server and a config file"],
        *([name, *(f"{each[name]:.1f}" for each in (alone, beside, configured))] for name in COMMANDS),
    )
    verdicts: Verdicts = {}
    for name in COMMANDS:
        verdicts |= at_most(f"`{name}` with no server", alone[name], MAX_ALONE)
        verdicts |= at_most(f"`{name}` with a server", beside[name], MAX_BESIDE_SERVER)
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--cpu", action="store_true", help="count the command's CPU time, for a busy machine")
    options = parser.parse_args()
    conclude(lambda: measure(options.rounds, counts_cpu=options.cpu))


if __name__ == "__main__":
    main()
