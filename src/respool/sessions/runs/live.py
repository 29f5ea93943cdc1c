"""A run while it runs. However its work ends, the run is settled exactly once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from respool.errors import InvalidRequest, RespoolError
from respool.history.runs import Ending, Status
from respool.sessions.core.limits import LimitReached
from respool.sessions.journal.journal import Journal
from respool.sessions.node.node import Runtime
from respool.store.db.errors import DatabaseUnavailable, StorageUnavailable

log = logging.getLogger(__name__)

STORAGE_RETRY_SECONDS = 1.0

_OUR_FAULT = Ending(
    Status.FAILED, "server_error", "Respool hit a fault of its own. The server's log has the details."
)


class LiveRun:
    def __init__(self, runtime: Runtime, journal: Journal, work: Callable[[], Awaitable[Ending]]) -> None:
        self.journal = journal
        self.run = journal.run
        self.refusal: InvalidRequest | None = None
        self._runtime = runtime
        self._stop: Ending | None = None
        self._is_working = self._is_abandoned = False
        self._settled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        runtime.live[self.run.uid] = self
        self._task = runtime.chores.start(self._drive(work))

    def stop(self, ending: Ending) -> None:
        """End the run with `ending`, unless its work is already done. Wait for `settled` to be sure."""
        if self._stop is None and not self._is_abandoned:
            self._stop = ending
            if self._is_working:
                self._task.cancel()

    def suspend(self) -> None:
        """Let go of the run as it is stored, for the next start of the server to pick up."""
        self._task.cancel()

    async def abandon(self) -> None:
        """End the run here without a word to the database, where it may be another node's by now."""
        self._stop, self._is_abandoned = None, True
        self._runtime.feeds.end_writing(self.run.session_id)
        await asyncio.sleep(0)  # a task that is cancelled before its first step would not clean up
        self._task.cancel()
        await asyncio.wait([self._task])

    @property
    def is_settled(self) -> bool:
        return self._settled.done()

    async def settled(self) -> None:
        await asyncio.shield(self._settled)

    def when_settled(self, react: Callable[[], None]) -> None:
        self._settled.add_done_callback(lambda _: react())

    async def _drive(self, work: Callable[[], Awaitable[Ending]]) -> None:
        try:
            await self._settle(self._stop or await self._outcome_of(work))
        finally:
            if self._is_abandoned and not self.is_settled:
                self.run = self.run.ended(_failure(DatabaseUnavailable("this node has lost its lease")))
            if not self.is_settled:
                self._settled.set_result(None)
            del self._runtime.live[self.run.uid]
            self._runtime.tally.runs.update([self.run.status] if self.run.status.is_final else [])
        self._runtime.scheduler.freed(self.run.session_id)

    async def _outcome_of(self, work: Callable[[], Awaitable[Ending]]) -> Ending:
        self._is_working = True
        try:
            return await work()
        except asyncio.CancelledError:
            if self._stop is None:
                raise
            self._task.uncancel()
            return self._stop
        except LimitReached as limit:
            return limit.ending
        except InvalidRequest as error:
            self.refusal = error
            return _failure(error)
        except Exception as error:  # noqa: BLE001 - becomes the ending of the run
            return self._stop or _failure(error)
        finally:
            self._is_working = False

    async def _settle(self, ending: Ending) -> None:
        try:
            await self.journal.finish(ending)
            self.run = self.journal.run
        except Exception as error:  # noqa: BLE001 - becomes the ending of the run
            # Nothing may be called complete that was not committed, and the session must not stay held.
            failure = _failure(error)
            ending = failure if ending.status is Status.COMPLETED else ending
            self.run = self.run.ended(ending)
            self._settled.set_result(None)
            self._runtime.feeds.notify(self.run.session_id)
            self.journal.drop_unwritten(error)
            await self._finish_when_possible(ending)

    async def _finish_when_possible(self, ending: Ending) -> None:
        while True:
            try:
                return await self.journal.finish(ending)
            except StorageUnavailable:
                await asyncio.sleep(STORAGE_RETRY_SECONDS)


def _failure(error: Exception) -> Ending:
    if isinstance(error, RespoolError):
        return Ending(Status.FAILED, error.code or error.type, error.message)
    log.error("A run failed unexpectedly", exc_info=error)
    return _OUR_FAULT
