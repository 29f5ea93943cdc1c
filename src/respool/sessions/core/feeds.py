"""Wakes those who watch a session. Nothing is queued for a watcher, so a slow one holds nobody up."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from respool.errors import Unavailable
from respool.history.progress import OutputTail, Retry
from respool.history.runs import Run
from respool.models.draft import Draft
from respool.tasks import Bell

T = TypeVar("T")

# A watcher that falls further behind misses deltas. It still gets each message as an entry.
_MAX_UNSENT_MESSAGES = 8


@dataclass(slots=True, eq=False)
class Writing:
    """A message that a model is writing, behind the entry `tip_id`."""

    run: Run
    tip_id: int
    draft: Draft
    is_over: bool = False
    is_relayed: bool = False


@dataclass(frozen=True, slots=True)
class Progress:
    """What a run is doing now. Each takes the place of the last, so a slow watcher skips to the newest."""

    run: Run
    retry: Retry | None = None
    tails: tuple[OutputTail, ...] = ()
    is_relayed: bool = False


@dataclass(slots=True, eq=False)
class Watcher:
    """One follower of a session. `has_news` means that the store has changed since it last looked."""

    wants_text: bool
    has_news: bool = True
    bell: Bell = field(default_factory=Bell)
    writings: deque[Writing] = field(default_factory=lambda: deque(maxlen=_MAX_UNSENT_MESSAGES))


class Feeds:
    """The watchers of each session, the message that is being written in it, and its run's progress."""

    def __init__(self) -> None:
        self.is_closed = False
        self._watchers: dict[int, set[Watcher]] = {}
        self._writings: dict[int, Writing] = {}
        self._progress: dict[int, Progress] = {}

    def notify(self, session_id: int) -> None:
        for watcher in self._watchers.get(session_id, ()):
            watcher.has_news = True
            watcher.bell.ring()

    def begin_writing(self, writing: Writing) -> None:
        session_id = writing.run.session_id
        self.end_writing(session_id)
        self._writings[session_id] = writing
        for watcher in self._watchers.get(session_id, ()):
            watcher.writings.append(writing)

    def wrote(self, session_id: int) -> None:
        for watcher in self._watchers.get(session_id, ()):
            if watcher.wants_text:
                watcher.bell.ring()

    def end_writing(self, session_id: int, only: Writing | None = None) -> None:
        writing = self._writings.get(session_id)
        if writing and only in (None, writing):
            self._writings.pop(session_id).is_over = True

    def writing_in(self, session_id: int) -> Writing | None:
        return self._writings.get(session_id)

    def set_progress(self, progress: Progress) -> None:
        self._progress[progress.run.session_id] = progress
        self.wrote(progress.run.session_id)

    def end_progress(self, run: Run) -> None:
        progress = self._progress.get(run.session_id)
        if progress and progress.run.id == run.id:
            del self._progress[run.session_id]

    def progress_in(self, session_id: int) -> Progress | None:
        return self._progress.get(session_id)

    def watched(self, *, for_text: bool = False) -> list[int]:
        return [
            each
            for each, some in self._watchers.items()
            if not for_text or any(one.wants_text for one in some)
        ]

    @contextmanager
    def watch(self, session_id: int, *, wants_text: bool) -> Iterator[Watcher]:
        watcher = Watcher(wants_text)
        writing = self._writings.get(session_id)
        if writing and not writing.is_relayed:  # a relayed one may have ended long ago
            watcher.writings.append(writing)
        watchers = self._watchers.setdefault(session_id, set())
        watchers.add(watcher)
        try:
            yield watcher
        finally:
            watchers.remove(watcher)
            if not watchers:
                del self._watchers[session_id]

    async def until(self, session_id: int, probe: Callable[[], Awaitable[T | None]]) -> T:
        """Call `probe` now, and after each change to the session, until it gives something."""
        with self.watch(session_id, wants_text=False) as watcher:
            while (found := await probe()) is None:
                if self.is_closed:
                    raise Unavailable(
                        "The server is stopping. Ask again once it is back.", code="server_stopping"
                    )
                await watcher.bell.wait()
            return found

    def close(self) -> None:
        self.is_closed = True
        for session_id in self._watchers:
            self.notify(session_id)
