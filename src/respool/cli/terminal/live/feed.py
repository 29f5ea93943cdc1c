"""A session's events, read in a thread."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from respool.cli.target import ServerTarget
from respool.cli.terminal.follower import RECONNECTS
from respool.client import ApiError
from respool.client.results import Event


@dataclass(frozen=True, slots=True)
class News:
    """An event of a feed, or the error that ended it."""

    feed: "SessionFeed"
    content: Event | ApiError


class SessionFeed:
    """Delivers the events after a cursor. It has its own connection, which the chat uses to act on them."""

    def __init__(
        self, target: ServerTarget, session_id: str, cursor: int, deliver: Callable[[News], None]
    ) -> None:
        self.session_id = session_id
        self._stack = ExitStack()
        self.client = self._stack.enter_context(target.connect(for_runs=True))
        self._is_closed = False
        threading.Thread(target=self._read, args=[cursor, deliver], daemon=True).start()

    def close(self) -> None:
        """The thread ends with the stream's next heartbeat."""
        self._is_closed = True
        self._stack.close()

    def _read(self, cursor: int, deliver: Callable[[News], None]) -> None:
        try:
            for event in self.client.events(
                self.session_id, after=cursor, reconnects=RECONNECTS, progress=True
            ):
                deliver(News(self, event))
            deliver(News(self, ApiError("The session was deleted.", code="session_not_found")))
        except ApiError as error:
            deliver(News(self, error))
        except RuntimeError:  # what a closed client raises
            if not self._is_closed:
                raise
