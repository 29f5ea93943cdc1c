"""The one thread that writes. Work that arrives while it waits for the disk shares the next commit."""

import asyncio
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol, TypeVar

from respool.history.keys import OPERATOR, Caller
from respool.store.db.transaction import Subscriptions, Transaction

T = TypeVar("T")

MAX_BATCH = 256


class WriteConnection(Protocol):
    """The writer's connection."""

    def begin(self, caller: Caller, *, is_vital: bool) -> Transaction: ...

    def commit(self, tx: Transaction) -> None: ...

    def abort(self, error: Exception) -> Exception:
        """Roll back, and return the error as callers should see it."""

    def may_retry(self, error: Exception, *, is_vital: bool) -> bool:
        """Whether it has just done something that could let the work succeed."""

    def close(self) -> None: ...


@dataclass(slots=True)
class _Job:
    """One piece of work in the queue. If it `is_alone`, it runs outside of any transaction, and takes no argument."""

    work: Callable[..., Any]
    done: asyncio.Future[Any]
    is_vital: bool
    caller: Caller
    is_alone: bool = False
    result: Any = None
    error: Exception | None = None


class Writer:
    """Runs queued writes on its own thread, several to a commit."""

    def __init__(self, connection: WriteConnection) -> None:
        self.on_notice: Callable[[int], None] = lambda session_id: None
        self.subscriptions: Subscriptions = {}
        self.on_webhook_event: Callable[[str], None] = lambda name: None
        self._connection = connection
        self._notices: set[int] = set()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="store-writer", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    def submit(self, work: Callable[[Transaction], T], caller: Caller, is_vital: bool) -> asyncio.Future[T]:
        """Resolves once `work` is durable. If `work` raises, nothing of it is kept."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(work, done, is_vital, caller))
        return done

    def alone(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """For upkeep, which cannot be done inside a transaction. It is vital."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(work, done, is_vital=True, caller=OPERATOR, is_alone=True))
        return done

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()
        self._connection.close()

    def _serve(self) -> None:
        while True:
            taken = [self._jobs.get()]
            while len(taken) < MAX_BATCH and not self._jobs.empty():
                taken.append(self._jobs.get())
            if batch := [job for job in taken if job]:
                for is_alone, jobs in groupby(batch, lambda job: job.is_alone):
                    run = self._run_alone if is_alone else self._commit
                    run(list(jobs))
                notices, self._notices = self._notices, set()
                batch[0].done.get_loop().call_soon_threadsafe(self._report, batch, notices)
            if len(batch) < len(taken):
                return

    def _commit(self, batch: list[_Job]) -> None:
        """Commit the batch together. If anything in it fails, give each job a transaction of its own."""
        try:
            tx = self._connection.begin(batch[0].caller, is_vital=all(job.is_vital for job in batch))
            tx.subscriptions = self.subscriptions
            for job in batch:
                tx.caller = job.caller
                job.result = job.work(tx)
            self._connection.commit(tx)
            self._notices |= tx.notices
            for name in tx.woken_webhooks:
                batch[0].done.get_loop().call_soon_threadsafe(self.on_webhook_event, name)
        except Exception as error:  # noqa: BLE001 - raised again in the task that submitted the job
            failure = self._connection.abort(error)
            if len(batch) == 1:
                self._fail(batch[0], failure)
                return
            for job in batch:
                self._commit([job])

    def _run_alone(self, jobs: list[_Job]) -> None:
        for job in jobs:
            try:
                job.result = job.work()
            except Exception as error:  # noqa: BLE001 - raised again in the task that submitted the job
                self._fail(job, self._connection.abort(error))

    def _fail(self, job: _Job, error: Exception) -> None:
        if not self._connection.may_retry(error, is_vital=job.is_vital):
            job.error = error
        elif job.is_alone:
            self._run_alone([job])
        else:
            self._commit([job])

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
