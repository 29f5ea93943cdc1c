"""The servers under measurement, each in a process of its own."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

TOKEN = "benchmark"
MODEL = "scripted"

_ROOT = Path(__file__).parent.parent
_BASE_URL = re.compile(r"http://127\.0\.0\.1:\d+/v1")
_WINDOW_THAT_NEVER_FILLS = 100_000_000
_PATIENCE_SECONDS = 60
# uvicorn shuts down in order, and then raises the signal again.
_CLEAN_EXITS = (0, -signal.SIGTERM)
# Left alone, glibc gives the relay's buffers back to the kernel after each large request and faults them in
# again for the next. That raises the floor, and so would flatter Respool.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20)}


class BenchmarkError(Exception):
    """A server did not do the work that was to be measured."""


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    pid: int


def instant_model() -> AbstractContextManager[Server]:
    return _running("tests.scripted", "--no-record", "--no-rules")


def relay(model: Server, *, stream: bool) -> AbstractContextManager[Server]:
    return _running("benchmarks.relay", model.url, *(["--stream"] if stream else []), **_KEEP_FREED_MEMORY)


def respool(model: Server, data: Path) -> AbstractContextManager[Server]:
    return _running(
        "respool",
        "serve",
        "--port=0",
        f"--data={data}",
        f"--upstream={model.url}",
        f"--model={MODEL}",
        f"--context-window={_WINDOW_THAT_NEVER_FILLS}",
    )


@contextmanager
def _running(module: str, *arguments: str, **variables: str) -> Iterator[Server]:
    with TemporaryDirectory() as home:
        log = Path(home, "log")
        process = _start([sys.executable, "-m", module, *arguments], _bare_environment(home) | variables, log)
        try:
            yield Server(_announced_url(process, log), process.pid)
        finally:
            _stop(process)
        if process.returncode not in _CLEAN_EXITS:
            raise BenchmarkError(f"{module} ended with status {process.returncode}:\n{log.read_text()}")


def _bare_environment(home: str) -> dict[str, str]:
    """Keeps the user's own settings and keys out of the run."""
    return {"HOME": home, "RESPOOL_TOKEN": TOKEN, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}


def _start(command: list[str], environment: dict[str, str], log: Path) -> subprocess.Popen[bytes]:
    with log.open("wb") as output:
        return subprocess.Popen(command, cwd=_ROOT, env=environment, stdout=output, stderr=output)


def _announced_url(process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if found := _BASE_URL.search(log.read_text()):
            return found[0]
        time.sleep(0.02)
    raise BenchmarkError(f"A server did not start:\n{log.read_text()}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
