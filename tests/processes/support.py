"""What tests of real processes share."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

ENV = {"PATH": os.environ["PATH"]}


def lives(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def soon(probe, seconds=60):
    """The first true value of `probe`, while the event loop goes on."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it did not happen in time"
        await asyncio.sleep(0.01)
    return value


@contextmanager
def owner(script, *arguments):
    """A Python process that stands for the server. It is killed with SIGKILL on leaving."""
    argv = [sys.executable, "-u", "-c", script, *map(str, arguments)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as process:
        try:
            yield process
        finally:
            process.kill()
