"""Following a session: its stored events from a cursor, merged in order with the text that is being written."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass

from respool.history.approvals import Approval
from respool.history.entries import Entry, Message, are_large
from respool.history.events import Event
from respool.history.progress import OutputTail, Retry
from respool.history.runs import Run
from respool.sessions.core.feeds import Feeds, Progress, Watcher, Writing
from respool.sessions.core.lookups import session_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, events, open_calls, runs

# Each batch of text costs some 16 bytes however little it holds. A reader soon falls behind a long answer,
# so the pause between batches grows as a message does.
_FIRST_PAUSE_SECONDS, _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS = 0.1, 1.07, 0.25

_PAGE = 100


@dataclass(frozen=True, slots=True)
class StoredEvent:
    """An event with what it refers to. `approval` is None once the request has been answered."""

    event: Event
    run: Run | None = None
    entry: Entry | None = None
    approval: Approval | None = None


@dataclass(frozen=True, slots=True)
class TextDelta:
    """More of a message. The first that a watcher gets of each message starts at its beginning."""

    run: Run
    is_reasoning: bool
    text: str
    is_first: bool


@dataclass(frozen=True, slots=True)
class OutputChange:
    """A command's latest output. `tail` is None once the command has ended."""

    run: Run
    call_id: str
    tail: OutputTail | None


@dataclass(frozen=True, slots=True)
class RetryChange:
    """A retry that is due. `retry` is None once the model answers again."""

    run: Run
    retry: Retry | None


Update = StoredEvent | TextDelta | OutputChange | RetryChange


@dataclass(frozen=True, slots=True)
class EventCursor:
    """Where a watcher starts. `was_reset` if the cursor that it gave lies in the future, as after a restore."""

    session_id: int
    cursor: int
    was_reset: bool


async def cursor_in(db: Database, session_uid: str, cursor: int | None) -> EventCursor:
    def read(tx: Transaction) -> EventCursor:
        session_id = session_named(tx, session_uid).id
        latest = events.latest(tx, session_id)
        return EventCursor(
            session_id, latest if cursor is None else min(cursor, latest), (cursor or 0) > latest
        )

    return await db.read(read)


async def follow(
    db: Database, feeds: Feeds, place: EventCursor, quiet_seconds: float, *, with_progress: bool = False
) -> AsyncGenerator[list[Update]]:
    """Batches of news, and an empty one after `quiet_seconds` without any. Ends with the session or the server."""
    with feeds.watch(place.session_id, wants_text=True) as watcher:
        reader, pause = _Follower(db, place, watcher), _FIRST_PAUSE_SECONDS
        while True:
            batch = await reader.take()
            if with_progress and not watcher.has_news:  # or else it could overtake the events that led to it
                batch += reader.changes_in(feeds.progress_in(place.session_id))
            if batch:
                yield batch
                if any(
                    isinstance(news, StoredEvent) and news.event.type == "session.deleted" for news in batch
                ):
                    return
                if not isinstance(batch[-1], StoredEvent):
                    if any(isinstance(news, TextDelta) and news.is_first for news in batch):
                        pause = _FIRST_PAUSE_SECONDS
                    await asyncio.sleep(pause)
                    pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS)
            elif watcher.has_news:
                continue
            elif feeds.is_closed:
                return
            elif not await watcher.bell.wait(quiet_seconds):
                yield []


class _Follower:
    """What one watcher has been sent so far."""

    def __init__(self, db: Database, place: EventCursor, watcher: Watcher) -> None:
        self._db = db
        self._session_id = place.session_id
        self._cursor = place.cursor
        self._watcher = watcher
        self._passed: Event | None = None
        # For each message, how many pieces of each of its parts have been sent.
        self._sent: dict[Writing, dict[str, int]] = {}
        self._progress: Progress | None = None
        self._finished_run_id: int | None = None

    async def take(self) -> list[Update]:
        watcher = self._watcher
        batch: list[Update] = []
        for report in await self._stored():
            for writing in watcher.writings:
                if _comes_after(report.event, writing):
                    batch += self._unsent(writing)
            batch.append(report)
            if report.event.type in ("entry.added", "run.finished"):
                self._passed = report.event
            if report.event.type == "run.finished" and report.run and report.run.checkpoint_id:
                self._finished_run_id = report.run.id  # not one that was withdrawn from the queue
        if not watcher.has_news:  # or else text could overtake the events that led to it
            for writing in list(watcher.writings):
                batch += self._unsent(writing)
                if writing.is_over:
                    watcher.writings.remove(writing)
        self._sent = {writing: sent for writing, sent in self._sent.items() if writing in watcher.writings}
        return batch

    def changes_in(self, progress: Progress | None) -> Iterator[OutputChange | RetryChange]:
        """What differs from the progress that was last sent. A run's end ends all of that."""
        if progress is None or progress.run.id == self._finished_run_id:
            return
        run = progress.run
        sent = self._progress if self._progress and self._progress.run.id == run.id else Progress(run)
        self._progress = progress
        if progress.retry != sent.retry:
            yield RetryChange(run, progress.retry)
        running = {tail.call_id for tail in progress.tails}
        yield from (
            OutputChange(run, tail.call_id, None) for tail in sent.tails if tail.call_id not in running
        )
        yield from (
            OutputChange(run, tail.call_id, tail) for tail in progress.tails if tail not in sent.tails
        )

    async def _stored(self) -> list[StoredEvent]:
        if not self._watcher.has_news:
            return []
        self._watcher.has_news = False
        reports, has_more = await self._db.read(lambda tx: _reports(tx, self._session_id, self._cursor))
        self._watcher.has_news |= has_more
        self._cursor = reports[-1].event.seq if reports else self._cursor
        return reports

    def _unsent(self, writing: Writing) -> Iterator[TextDelta]:
        """Text from another node may arrive after the entry that holds it."""
        if not (writing.is_relayed and self._passed and _comes_after(self._passed, writing)):
            yield from unsent(writing, self._sent.setdefault(writing, {}))


def unsent(writing: Writing, sent: dict[str, int]) -> Iterator[TextDelta]:
    """`sent` counts the pieces of each part that have been taken."""
    for part in writing.draft.parts:
        if part.kind != "call" and (pieces := part.pieces[sent.get(part.id, 0) :]):
            yield TextDelta(writing.run, part.kind == "reasoning", "".join(pieces), is_first=not sent)
            sent[part.id] = len(part.pieces)


def _comes_after(event: Event, writing: Writing) -> bool:
    is_later = event.type == "run.finished" or (event.entry_id or 0) > writing.tip_id
    return event.run_id == writing.run.id and is_later


def _reports(tx: Transaction, session_id: int, cursor: int) -> tuple[list[StoredEvent], bool]:
    """The next events, and whether more may follow. A large entry ends a batch, so that few are held at once."""
    page = events.after(tx, session_id, cursor, _PAGE)
    known = runs.by_id(tx, (event.run_id for event in page))
    reports = []
    for event in page:
        entry = entries.find(tx, event.entry_id)
        reports.append(StoredEvent(event, known.get(event.run_id or 0), entry, _still_asked(tx, event)))
        if entry and isinstance(entry.body, Message) and are_large([entry.body]):
            return reports, True
    return reports, len(page) == _PAGE


def _still_asked(tx: Transaction, event: Event) -> Approval | None:
    if event.type != "approval.requested" or event.run_id is None:
        return None
    return open_calls.pending_one(tx, event.run_id, event.data["call_id"])
