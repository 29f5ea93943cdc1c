"""What a sandbox adds to a turn whose one command is `true`, in a git project."""

import argparse
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import servers
from benchmarks.report import Verdicts, at_most, conclude, print_table
from respool import ApiError, Client
from respool.client.routes import SandboxMode
from tests.scripted import Call, Provider, Reply

MAX_ADDED_MS = 30
MODES: tuple[SandboxMode, ...] = ("off", "workspace", "offline")


def turn(client: Client, provider: Provider, session_id: str, command: str) -> tuple[float, str | None]:
    """The milliseconds that it took, and the command's outcome."""
    provider.script(Reply(calls=[Call("shell", {"command": command})]), Reply("Done."))
    start = time.perf_counter()
    client.create_run(session_id, "Go.", wait=True)
    milliseconds = (time.perf_counter() - start) * 1000
    return milliseconds, client.list_entries(session_id, limit=2).data[0].outcome


def race(client: Client, provider: Provider, project: Path, turns: int) -> dict[str, float]:
    """The modes take turns, so that a change in the machine's load falls on all."""
    sessions = {
        mode: client.create_session(workspace=project, approval="auto", sandbox=mode) for mode in MODES
    }
    for mode, session in sessions.items():
        _, outcome = turn(client, provider, session.id, "touch ../outside")
        if (outcome == "ok") != (mode == "off"):
            raise servers.BenchmarkError(f"With the sandbox {mode}, a write outside ended as {outcome}.")
    times: dict[str, list[float]] = {mode: [] for mode in MODES}
    for _ in range(turns):
        for mode, session in sessions.items():
            milliseconds, outcome = turn(client, provider, session.id, "true")
            if outcome != "ok":
                raise servers.BenchmarkError(f"With the sandbox {mode}, `true` ended as {outcome}.")
            times[mode].append(milliseconds)
    return {mode: statistics.median(each) for mode, each in times.items()}


def measure(turns: int) -> Verdicts:
    with TemporaryDirectory() as name, Provider() as provider:
        project = Path(name, "project")
        subprocess.run(["git", "init", "-q", project], check=True)
        model = servers.Server(provider.url, os.getpid())
        variables = {"RESPOOL_WORKSPACE_ROOTS": json.dumps([name]), "PATH": os.environ["PATH"]}
        with (
            servers.respool(
                model, Path(name, "data"), servers.WINDOW_THAT_NEVER_FILLS, None, **variables
            ) as server,
            Client(server.origin, servers.TOKEN) as client,
        ):
            try:
                medians = race(client, provider, project, turns)
            except ApiError as error:
                raise servers.BenchmarkError(error.message) from None
    added = {mode: median - medians["off"] for mode, median in medians.items()}
    rows = ([mode, f"{medians[mode]:.1f}", f"{added[mode]:.1f}"] for mode in MODES)
    print_table(["Sandbox", "Median turn ms", "Added ms"], *rows)
    return at_most(
        "Milliseconds that the slower sandbox adds", max(added[mode] for mode in MODES[1:]), MAX_ADDED_MS
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=50)
    options = parser.parse_args()
    conclude(lambda: measure(options.turns))


if __name__ == "__main__":
    main()
