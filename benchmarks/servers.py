"""The servers under measurement, each in a process of its own."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

TOKEN = "a-token-for-benchmarks-only"
MODEL = "scripted"
OTHER_MODEL = f"other/{MODEL}"
ROOT = Path(__file__).parent.parent
WINDOW_THAT_NEVER_FILLS = 100_000_000

_BASE_URL = re.compile(r"http://127\.0\.0\.1:\d+/v1")
_PATIENCE_SECONDS = 120
# uvicorn shuts down in order, and then raises the signal again.
_CLEAN_EXITS = (0, -signal.SIGTERM)
# Left alone, glibc gives the relay's buffers back to the kernel after each large request and faults them in
# again for the next. That raises the floor, and so would flatter Respool.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20)}


class BenchmarkError(Exception):
    """A server did not do the work that was to be measured."""


@dataclass(frozen=True, slots=True)
class Server:
    """`start_seconds` is the time from its launch to its first answer to `GET /v1/models`."""

    url: str
    pid: int
    model: str = MODEL
    start_seconds: float = 0

    @property
    def origin(self) -> str:
        return self.url.removesuffix("/v1")


def instant_model() -> AbstractContextManager[Server]:
    return _ours("benchmarks.model")


def relay(model: Server, *, stream: bool) -> AbstractContextManager[Server]:
    return _ours("benchmarks.relay", model.url, *(["--stream"] if stream else []), **_KEEP_FREED_MEMORY)


def respool(
    model: Server,
    data: Path,
    window: int = WINDOW_THAT_NEVER_FILLS,
    database: str | None = None,
    **variables: str,
) -> AbstractContextManager[Server]:
    options = (f"--data={data}", f"--upstream={model.url}", f"--model={MODEL}", f"--context-window={window}")
    variables |= {"RESPOOL_TOKEN": TOKEN} | ({"RESPOOL_DATABASE": database} if database else {})
    return _ours("respool", "serve", "--port=0", *options, **variables)


def respool_with_two_models(model: Server, other: Server, data: Path) -> AbstractContextManager[Server]:
    """Only a request that names `OTHER_MODEL` goes to `other`."""
    config = data / "two-models.toml"
    config.write_text(f'[providers.main]\nurl = "{model.url}"\n[providers.other]\nurl = "{other.url}"\n')
    options = (f"--data={data}", f"--config={config}", f"--context-window={WINDOW_THAT_NEVER_FILLS}")
    return _ours("respool", "serve", "--port=0", f"--model=main/{MODEL}", *options, RESPOOL_TOKEN=TOKEN)


@contextmanager
def running(
    command: list[str],
    variables: dict[str, str],
    url: str | None = None,
    model: str = MODEL,
    exits: tuple[int, ...] = _CLEAN_EXITS,
) -> Iterator[Server]:
    """Without `url`, the server prints its own. It sees none of the user's settings and keys."""
    with TemporaryDirectory() as home:
        log, launched = Path(home, "log"), time.perf_counter()
        with log.open("wb") as output:
            environment = {"HOME": home} | variables
            process = subprocess.Popen(
                command, cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            url = _once_ready(process, log, url)
            yield Server(url, process.pid, model, time.perf_counter() - launched)
        finally:
            _stop(process)
        if process.returncode not in exits:
            raise BenchmarkError(f"{command} ended with status {process.returncode}:\n{log.read_text()}")


def _ours(module: str, *arguments: str, **variables: str) -> AbstractContextManager[Server]:
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    return running([sys.executable, "-m", module, *arguments], variables | {"PYTHONPATH": path})


def _once_ready(process: subprocess.Popen[bytes], log: Path, url: str | None) -> str:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    direct = build_opener(ProxyHandler({}))
    while process.poll() is None and time.monotonic() < deadline:
        if url := url or next(iter(_BASE_URL.findall(log.read_text())), None):
            request = Request(f"{url}/models", headers={"Authorization": f"Bearer {TOKEN}"})
            with suppress(OSError), direct.open(request, timeout=_PATIENCE_SECONDS):
                return url
        time.sleep(0.01)
    raise BenchmarkError(f"A server did not start:\n{log.read_text()}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
