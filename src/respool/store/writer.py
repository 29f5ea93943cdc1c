"""The one thread that writes. Work that arrives while it waits for the disk shares the next commit."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

from respool.store.reserve import Reserve
from respool.store.sqlite import StorageUnavailable, translate
from respool.store.transaction import Transaction

T = TypeVar("T")

MAX_BATCH = 256


@dataclass(slots=True)
class _Job:
    """Work that `is_alone` gets the connection itself, outside of any transaction."""

    work: Callable[[Any], Any]
    done: asyncio.Future[Any]
    is_vital: bool
    is_alone: bool = False
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, connection: sqlite3.Connection, reserve: Reserve) -> None:
        self.on_notice: Callable[[int], None] = lambda session_id: None
        self._reserve = reserve
        self._connection = connection
        self._tx = Transaction(connection)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="store-writer", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[Transaction], T], is_vital: bool) -> asyncio.Future[T]:
        """Resolves once `work` is durable. If `work` raises, nothing of it is kept."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(work, done, is_vital))
        return done

    def alone(self, work: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        """For upkeep, which cannot be done inside a transaction. It is vital."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(work, done, is_vital=True, is_alone=True))
        return done

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()
        self._connection.close()
        self._reserve.release()

    def _serve(self) -> None:
        while True:
            taken = [self._jobs.get()]
            while len(taken) < MAX_BATCH and not self._jobs.empty():
                taken.append(self._jobs.get())
            if batch := [job for job in taken if job]:
                for is_alone, jobs in groupby(batch, lambda job: job.is_alone):
                    (self._run_alone if is_alone else self._commit)(list(jobs))
                notices, self._tx.notices = self._tx.notices, set()
                batch[0].done.get_loop().call_soon_threadsafe(self._report, batch, notices)
            if len(batch) < len(taken):
                return

    def _commit(self, batch: list[_Job]) -> None:
        """Commit the batch together. If anything in it fails, give each job a transaction of its own."""
        try:
            if not all(job.is_vital for job in batch):
                self._reserve.restore()
            self._connection.execute("BEGIN IMMEDIATE")
            for job in batch:
                job.result = job.work(self._tx)
            self._connection.execute("COMMIT")
        except Exception as error:  # noqa: BLE001 - raised again in the task that submitted the job
            self._connection.rollback()
            if len(batch) == 1:
                self._fail(batch[0], translate(error))
                return
            for job in batch:
                self._commit([job])

    def _run_alone(self, jobs: list[_Job]) -> None:
        for job in jobs:
            try:
                job.result = job.work(self._connection)
            except Exception as error:  # noqa: BLE001 - raised again in the task that submitted the job
                self._fail(job, translate(error))

    def _fail(self, job: _Job, error: Exception) -> None:
        if job.is_vital and isinstance(error, StorageUnavailable) and self._reserve.release():
            (self._run_alone if job.is_alone else self._commit)([job])
        else:
            job.error = error

    def _report(self, batch: list[_Job], notices: set[int]) -> None:
        for job in batch:
            if job.done.cancelled():
                continue
            if job.error:
                job.done.set_exception(job.error)
            else:
                job.done.set_result(job.result)
        for session_id in notices:
            self.on_notice(session_id)
