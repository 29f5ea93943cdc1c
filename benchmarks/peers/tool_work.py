"""What the tool workload costs: a question, a call, its result and an answer."""

import json
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.clients import Conversation, connect, update_index
from benchmarks.meters import cpu_seconds, folder_bytes
from benchmarks.servers import ROOT, BenchmarkError
from benchmarks.text import TOOL_TURN_BYTES, tool_turns

from .installing import Installed
from .starting import Starter


@dataclass(frozen=True, slots=True)
class ToolWork:
    cpu_ms: list[float]
    disk_per_content: float


async def through_respool(start: Starter, turns: int) -> ToolWork:
    """Unlike the libraries, it also serves two requests a turn and calls the model twice."""
    cpu_ms = []
    with TemporaryDirectory() as data:
        with start(Path(data)):
            pass
        empty = folder_bytes(Path(data))
        with start(Path(data)) as server:
            async with connect() as http:
                conversation = Conversation(http, server)
                for turn in islice(tool_turns(), turns):
                    before = cpu_seconds(server.pid)
                    await conversation.use_tool(turn)
                    cpu_ms.append(1000 * (cpu_seconds(server.pid) - before))
                await update_index(http, server)
        return ToolWork(cpu_ms, (folder_bytes(Path(data)) - empty) / (turns * TOOL_TURN_BYTES))


def through_library(installed: Installed, name: str, turns: int) -> ToolWork:
    with TemporaryDirectory() as home, TemporaryDirectory() as data:
        path = f"{data}/history.db"
        command = [
            installed.program("stores", "python"),
            "-m",
            "benchmarks.peers.stores",
            name,
            path,
            str(turns),
        ]
        variables = {"HOME": home, "OPENAI_AGENTS_DISABLE_TRACING": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkError(f"{name} failed:\n{done.stderr}")
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return ToolWork(json.loads(done.stdout), folder_bytes(Path(data)) / (turns * TOOL_TURN_BYTES))
