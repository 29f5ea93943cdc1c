"""Starts and ends the worker. It is a process of its own so that a crash in llama.cpp stays there."""

import json
import os
import re
import secrets
import subprocess
import sys
import threading
from collections import deque
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO, Self, cast
from urllib.parse import urlsplit

from respool.errors import SetupError
from respool.models.local import header
from respool.models.local.weights import Weights, require_extra
from respool.models.local.worker import WorkerOptions

# Generation is bound by memory bandwidth, so more than this adds little.
_MOST_THREADS = 8
_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")
# Models train on far more, but memory and the wait for the first token grow with the window.
LARGEST_DEFAULT_WINDOW = 16_384
# What Python, the loader and GPU drivers need. A list of what to keep, since a secret can have any name.
_INHERITED = re.compile(
    r"(?!.*_(KEY|TOKEN|SECRET)$)"
    r"(PATH|HOME|TMPDIR|LANG|PYTHON(PATH|HOME|USERBASE)|(LC|LD|DYLD|GGML|CUDA|HIP|HSA|VK|OMP)_\w+)"
)
_LOGGED_ERROR = re.compile(r"[\d.]+ E (.+)")
_LOG_LINES_KEPT = 200


@dataclass(frozen=True)
class Engine:
    """A Chat Completions server for one model."""

    url: str
    key: str = field(repr=False)
    context_window: int
    _worker: "_Worker" = field(repr=False)

    @classmethod
    def start(cls, weights: Weights, context_window: int | None = None) -> Self:
        """Blocks until the model answers. llama.cpp may round the window, or cap it at the model's own."""
        require_extra()
        options = _options(weights, context_window)
        with ExitStack() as on_failure:
            worker = on_failure.enter_context(closing(_Worker()))
            address = worker.load(options)
            window = _read_window(address, options["key"]) if address else None
            if window is None:
                raise SetupError(_explain_failed_load(weights, worker.failure_reason()))
            on_failure.pop_all()
        return cls(f"{address}/v1", options["key"], window, worker)

    def is_alive(self) -> bool:
        return self._worker.process.poll() is None

    def close(self) -> None:
        self._worker.close()


class _Worker:
    """The handle on the worker process, and the end of its log."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            # -P: the working directory may be a user's project, whose modules must not be imported.
            [sys.executable, "-P", "-m", "respool.models.local.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            start_new_session=True,  # Out of reach of Ctrl-C, so that the server can drain first.
        )
        self._stdin = cast(IO[str], self.process.stdin)
        self._log: deque[str] = deque(maxlen=_LOG_LINES_KEPT)
        self._log_reader = threading.Thread(target=self._read_log, name="llama.cpp log", daemon=True)
        self._log_reader.start()

    def load(self, options: WorkerOptions) -> str:
        """The server's address, or nothing if the worker gave up."""
        with suppress(BrokenPipeError):
            print(json.dumps(options), file=self._stdin, flush=True)
        return cast(IO[str], self.process.stdout).readline().strip()

    def failure_reason(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=5)
        self._log_reader.join(timeout=1)
        log = list(self._log)
        # The first error is the cause. Those after it only say that loading failed.
        if cause := next(filter(None, map(_LOGGED_ERROR.fullmatch, log)), None):
            return cause[1]
        status = self.process.returncode
        if status is not None and status < 0:
            return ", after ".join([f"killed by signal {-status}", *log[:1]])
        return log[-1] if log else "llama.cpp gave no reason"

    def close(self) -> None:
        self.process.kill()  # It holds nothing worth saving.
        self.process.wait()
        self._log_reader.join()
        for pipe in filter(None, (self._stdin, self.process.stdout, self.process.stderr)):
            with suppress(BrokenPipeError):
                pipe.close()

    def _read_log(self) -> None:
        for line in cast(IO[str], self.process.stderr):
            if line.strip():
                self._log.append(" ".join(line.split()))


def _options(weights: Weights, context_window: int | None) -> WorkerOptions:
    trained_on = header.training_window(weights.path) or LARGEST_DEFAULT_WINDOW
    return WorkerOptions(
        name=weights.name,
        path=str(weights.path),
        chat_template=weights.chat_template,
        context_window=context_window or min(trained_on, LARGEST_DEFAULT_WINDOW),
        threads=_threads(),
        key=secrets.token_urlsafe(32),
    )


def _read_window(address: str, key: str) -> int | None:
    # Not urllib, which would send the key through whatever proxy the environment names.
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=30)) as connection:
        try:
            connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
            return int(json.load(connection.getresponse())["default_generation_settings"]["n_ctx"])
        except (OSError, HTTPException, ValueError, KeyError):
            return None


def _explain_failed_load(weights: Weights, reason: str) -> str:
    if "libgomp" in reason:
        advice = "install the OpenMP library (libgomp1 on Debian and Ubuntu)"
    elif "unknown model architecture" in reason:
        advice = "upgrade xllamacpp, or choose another model"
    else:
        advice = f"check that {weights.path} is complete and fits in memory, or choose another model"
    return f"Cannot load {weights.name} ({reason}): {advice}."


def _threads() -> int:
    """How many threads llama.cpp should compute with: half of the CPUs that we may use.

    Its threads spin while they wait for each other, so one that loses its core stalls them all: on
    two cores with one busy, two threads generate at half the speed of one. Half also leaves out
    hyperthreads, and leaves room for the server and its tools.
    """
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cpus // 2, _container_cpus(), _MOST_THREADS)))


def _container_cpus() -> float:
    try:
        quota, period = _CONTAINER_QUOTA.read_text().split()
        return int(quota) / int(period)
    except (OSError, ValueError):  # Not Linux, or the quota is "max".
        return float("inf")
