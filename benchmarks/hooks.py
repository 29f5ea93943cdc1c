"""What the two hooks of a recorded turn add to it, beside two starts of a Python that does nothing."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import servers
from benchmarks.report import Verdicts, at_most, conclude, print_table
from benchmarks.text import passages
from respool import Client

MAX_SECONDS = 0.3
SESSION = "00000000-0000-4000-8000-000000000000"
# The server reads the transcript after it has answered. A real turn leaves it far more time for that.
PAUSE_SECONDS = 0.3


class Agent:
    """Runs Claude Code's hooks as it does, and writes a transcript in its format."""

    def __init__(self, home: Path, project: Path) -> None:
        self._project, self._transcript = project, home / f"{SESSION}.jsonl"
        self._environment = {"HOME": str(home), "PATH": os.defpath}
        enable = ["-m", "respool", "enable", "--agent=claude", "--yes", f"--data={home / 'data'}"]
        subprocess.run([sys.executable, *enable], env=self._environment, check=True, capture_output=True)
        self._hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
        self._rows = 0

    def hook(self, name: str) -> float:
        event = {"hook_event_name": name, "session_id": SESSION, "transcript_path": str(self._transcript)}
        given = json.dumps(event | {"cwd": str(self._project), "prompt": "Go on."})
        return self.seconds_of(self._hooks[name][0]["hooks"][0]["command"], given)

    def seconds_of(self, line: str, given: str = "") -> float:
        start = time.perf_counter()
        subprocess.run(["sh", "-c", line], input=given, text=True, env=self._environment, check=True)
        return time.perf_counter() - start

    def write(self, role: str, text: str) -> None:
        message = {"id": f"m{self._rows}", "role": role, "content": [{"type": "text", "text": text}]}
        message |= {"stop_reason": "end_turn"} if role == "assistant" else {}
        row = {
            "type": role,
            "sessionId": SESSION,
            "message": message,
            "timestamp": datetime.now(UTC).isoformat(),
        }
        row |= {"uuid": f"r{self._rows}", "parentUuid": f"r{self._rows - 1}" if self._rows else None}
        with self._transcript.open("a") as file:
            print(json.dumps(row), file=file)
        self._rows += 1


def measure(files: int, turns: int) -> Verdicts:
    texts, hooks, floor = passages(1000), [], []
    with TemporaryDirectory() as name, servers.instant_model() as model:
        home, project = Path(name), Path(name, "project")
        for number in range(files):
            (folder := project / f"package_{number // 20}").mkdir(parents=True, exist_ok=True)
            (folder / f"module_{number}.py").write_text(next(texts))
        subprocess.run("git init -q && git add -A", shell=True, cwd=project, check=True)
        with servers.respool(model, home / "data") as server:
            agent = Agent(home, project)
            for _ in range(turns):
                before = agent.hook("UserPromptSubmit")
                agent.write("user", next(texts))
                (project / "changed.py").write_text(next(texts))
                time.sleep(PAUSE_SECONDS)
                agent.write("assistant", next(texts))
                hooks.append(before + agent.hook("Stop"))
                time.sleep(PAUSE_SECONDS)
                floor.append(sum(agent.seconds_of(f"'{sys.executable}' -I -c pass") for _ in range(2)))
            require_recorded(server, turns)
    seconds, bare = statistics.median(hooks), statistics.median(floor)
    print_table(
        ["Both hooks ms", "First turn ms", "Two bare Pythons ms", "Ratio"],
        [f"{seconds * 1000:.0f}", f"{hooks[0] * 1000:.0f}", f"{bare * 1000:.0f}", f"{seconds / bare:.1f}"],
    )
    return at_most("Seconds that the hooks add to a turn", seconds, MAX_SECONDS)


def require_recorded(server: servers.Server, turns: int) -> None:
    """A hook that fails is quick too."""
    with Client(server.origin, servers.TOKEN) as client:
        found = [client.list_runs(each.id, limit=turns).data for each in client.list_sessions().data]
    whole = [run for runs in found for run in runs if run.output_text and not run.warnings]
    if len(whole) != turns:
        raise servers.BenchmarkError(f"Only {len(whole)} of {turns} turns were recorded whole.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--turns", type=int, default=30)
    options = parser.parse_args()
    conclude(lambda: measure(options.files, options.turns))


if __name__ == "__main__":
    main()
