"""Reads files in processes of their own, ahead of the importer, which takes the results in order.

A worker gets jobs on its standard input, and ends as soon as that closes, so none outlives the command.
Results wait in temporary files that have no name.
"""

import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from respool.transcripts.reading import Job, ReadFile, read_file

# Starting a worker takes as long as reading this much.
MIN_BYTES_FOR_WORKERS = 8 * 2**20
# The server's one writer keeps up with no more.
MAX_WORKERS = 4

_FILES_AHEAD = 100
_BYTES_AHEAD = 256 * 2**20
_IN_MEMORY_BYTES = 2**18


class Result(NamedTuple):
    file: ReadFile | None
    spool: IO[bytes]


def read_all(jobs: Sequence[Job], sizes: Sequence[int]) -> Generator[Result, None, None]:
    """A result for each job, which has so many bytes to read. Its spool is closed when the next is taken."""
    if sum(sizes) < MIN_BYTES_FOR_WORKERS:
        for job in jobs:
            with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
                yield Result(read_file(job, spool.write), spool)
        return
    count = min(os.cpu_count() or 1, len(jobs), MAX_WORKERS)
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    ahead: deque[tuple[Future[Result], int]] = deque()

    def read(job: Job) -> Result:
        worker = idle.get()
        try:
            return worker.read(job)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        stack.callback(_discard, ahead)
        threads = stack.enter_context(ThreadPoolExecutor(count))
        for _ in range(count):
            worker = _Worker()
            stack.callback(worker.close)
            idle.put(worker)
        waiting = deque(zip(jobs, sizes, strict=True))
        while waiting or ahead:
            while waiting and (len(ahead) < count or _has_room(ahead)):
                job, size = waiting.popleft()
                ahead.append((threads.submit(read, job), size))
            result = ahead[0][0].result()
            ahead.popleft()
            with result.spool:
                yield result


def _has_room(ahead: deque[tuple[Future[Result], int]]) -> bool:
    return len(ahead) < _FILES_AHEAD and sum(size for _, size in ahead) < _BYTES_AHEAD


def _discard(ahead: deque[tuple[Future[Result], int]]) -> None:
    for future, _ in ahead:
        future.result().spool.close()


class _Worker:
    """One process. It answers a job with the bytes of its batches, and then the `ReadFile` or None."""

    def __init__(self) -> None:
        # -P: a module in the user's project must not take the place of one of ours.
        command = [sys.executable, "-P", "-m", __name__]
        # A session of its own keeps the terminal's Ctrl-C from it.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self._is_busy = threading.Lock()

    def read(self, job: Job) -> Result:
        """If the process has ended, the result is empty, and so the importer reads the file itself."""
        jobs, answers = self._process.stdin, self._process.stdout
        assert jobs
        assert answers
        spool = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - `read_all` closes it
        with self._is_busy, suppress(EOFError, OSError, pickle.UnpicklingError):
            if self._process.poll() is None:
                pickle.dump(job, jobs)
                jobs.flush()
                while isinstance(answer := pickle.load(answers), bytes):
                    spool.write(answer)
                return Result(answer, spool)
        self._process.kill()  # it may be in the middle of an answer
        self._process.wait()
        return Result(None, spool)

    def close(self) -> None:
        self._process.kill()
        with self._is_busy, suppress(BrokenPipeError), self._process:
            pass


def _work() -> None:
    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        os._exit(0)

    def answer(value: object) -> None:
        try:
            pickle.dump(value, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            os._exit(0)

    # Rows come and go by the million, and form no cycles.
    gc.freeze()
    gc.set_threshold(100_000)
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    threading.Thread(target=listen, daemon=True).start()
    while True:
        answer(read_file(jobs.get(), answer))


if __name__ == "__main__":
    _work()
