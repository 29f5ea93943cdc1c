"""Runs while they run on this node. However its work ends, each is settled exactly once."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import Protocol

from respool import tracing
from respool.errors import InvalidRequest, RespoolError
from respool.history.runs import Ending, Run, Status
from respool.sessions.core.limits import LimitReached
from respool.sessions.journal.journal import Journal
from respool.store.db.database import Database
from respool.store.db.errors import DatabaseUnavailable, StorageUnavailable
from respool.store.tables import runs, sessions
from respool.tasks import BackgroundTasks

log = logging.getLogger(__name__)

STORAGE_RETRY_SECONDS = 1.0
_REGISTERING_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.1
_OUR_FAULT = Ending(
    Status.FAILED, "server_error", "Respool hit a fault of its own. The server's log has the details."
)

Work = Callable[[], Awaitable[Ending]]


class LiveTurn(Protocol):
    """What a live run needs of its turn."""

    journal: Journal

    @property
    def is_parked(self) -> bool:
        """Whether the run waits for a person, and could go on from what is stored."""

    async def finish(self, ending: Ending) -> None:
        """Tidy up, and then have the journal write the ending."""


class LiveRun:
    """A run's task. `error` is what ended it, if that is fit to show to its caller."""

    def __init__(self, turn: LiveTurn, work: Work, runs_here: "LiveRuns") -> None:
        self.turn = turn
        self.run = turn.journal.run
        self.error: RespoolError | None = None
        self._stop: Ending | None = None
        self._is_working = self._is_abandoned = False
        self._settled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._task = runs_here.tasks.start(self._drive(work, runs_here))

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
        self.turn.journal.feeds.end_writing(self.run.session_id)
        self.turn.journal.progress.close()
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

    async def _drive(self, work: Work, runs_here: "LiveRuns") -> None:
        try:
            with tracing.current().run(self.run) as span:
                await self._settle(self._stop or await self._outcome_of(work))
                span.used(self.turn.journal.charges)
                span.settled(self.run)
        finally:
            if self._is_abandoned and not self.is_settled:
                self.run = self.run.ended(_failure(DatabaseUnavailable("this node has lost its lease")))
            if not self.is_settled:
                self._settled.set_result(None)
            runs_here.forget(self.run)
        runs_here.on_session_freed(self.run.session_id)

    async def _outcome_of(self, work: Work) -> Ending:
        self._is_working = True
        try:
            if tracing.current().is_recording:
                await self._identify()
            return await work()
        except asyncio.CancelledError:
            if self._stop is None:
                raise
            self._task.uncancel()
            return self._stop
        except LimitReached as limit:
            return limit.ending
        except InvalidRequest as error:
            self.error = error
            return _failure(error)
        except RespoolError as error:
            self.error = error
            return self._stop or _failure(error)
        except Exception as error:  # noqa: BLE001 - becomes the ending of the run
            return self._stop or _failure(error)
        finally:
            self._is_working = False

    async def _identify(self) -> None:
        journal, session = self.turn.journal, None
        if journal.is_stored:
            session = await journal.db.read(lambda tx: sessions.get(tx, self.run.session_id))
        tracing.current().identify(session, journal.billing.end_user)

    async def _settle(self, ending: Ending) -> None:
        journal = self.turn.journal
        try:
            await self.turn.finish(ending)
            self.run = journal.run
        except Exception as error:  # noqa: BLE001 - becomes the ending of the run
            # Nothing may be called complete that was not committed, and the session must not stay held.
            failure = _failure(error)
            ending = failure if ending.status is Status.COMPLETED else ending
            self.run = self.run.ended(ending)
            self._settled.set_result(None)
            journal.feeds.notify(self.run.session_id)
            # A native run's results are worth waiting for the disk.
            if self.run.is_response or not isinstance(error, StorageUnavailable):
                journal.drop_staged()
            await self._finish_when_possible(ending)

    async def _finish_when_possible(self, ending: Ending) -> None:
        while True:
            try:
                return await self.turn.finish(ending)
            except StorageUnavailable:
                await asyncio.sleep(STORAGE_RETRY_SECONDS)


class LiveRuns:
    """The runs that are under way on this node. `ended` counts the others by their status."""

    def __init__(self, tasks: BackgroundTasks) -> None:
        self.ended: Counter[str] = Counter()
        self.on_session_freed: Callable[[int], None] = lambda session_id: None
        # A recorded run has no task here: its agent works in a terminal of its own.
        self.end_recorded: Callable[[Run], Awaitable[None]] = lambda run: asyncio.sleep(0)
        self.tasks = tasks
        self._by_uid: dict[str, LiveRun] = {}

    def __len__(self) -> int:
        return len(self._by_uid)

    def __iter__(self) -> Iterator[LiveRun]:
        return iter(self._by_uid.values())

    @property
    def are_at_work(self) -> bool:
        """Whether a restart would cut any short. One that waits for an approval loses nothing by that."""
        return any(not (live.is_settled or live.turn.is_parked) for live in self)

    def start(self, turn: LiveTurn, work: Work) -> LiveRun:
        """Do `work` in a task of its own, which outlives the request that started it."""
        live = LiveRun(turn, work, self)
        self._by_uid[live.run.uid] = live
        return live

    def get(self, uid: str) -> LiveRun | None:
        return self._by_uid.get(uid)

    async def find(self, db: Database, run: Run) -> LiveRun | None:
        """None once it is over. A run is stored a moment before it is registered here, and may be another node's."""
        pause = _REGISTERING_SECONDS
        while run.uid not in self._by_uid:
            stored = await db.read(lambda tx: runs.find(tx, run.uid))
            if stored is None or stored.status.is_final:
                return None
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)
        return self._by_uid[run.uid]

    def forget(self, run: Run) -> None:
        del self._by_uid[run.uid]
        if run.status.is_final:
            self.ended[run.status] += 1


def _failure(error: Exception) -> Ending:
    if isinstance(error, RespoolError):
        return Ending(Status.FAILED, error.code or error.type, error.message)
    log.error("A run failed unexpectedly", exc_info=error)
    return _OUR_FAULT
