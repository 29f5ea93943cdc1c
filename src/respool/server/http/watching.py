"""Follows a response for a door that streams, and says how long that stream's headers wait."""

import time

from respool.history.ids import ItemIds
from respool.models.draft import Draft
from respool.sessions.responses.turn import LiveResponse, StreamListener
from respool.tasks import Bell

# Once its provider has begun to reply, a stream's headers wait this long for output, or for an error in its place.
HOLD_HEADERS_SECONDS = 1.0
# Where a failure has a status, they also wait for retries and fallbacks. Proxies give up after a minute.
MAX_HOLD_SECONDS = 55.0


class Watcher(StreamListener):
    """Knows the draft of a response's latest step. `changed` rings for its news, and at the end."""

    def __init__(self) -> None:
        self.draft = Draft(ItemIds(""))
        self.is_over = False
        self.changed = Bell()

    def begin(self, response: LiveResponse) -> None:
        response.live.when_settled(self.end)

    def begin_step(self, draft: Draft) -> None:
        self.draft = draft

    def end(self) -> None:
        self.is_over = True
        self.changed.ring()

    async def hold_headers(self, *, for_retries: bool) -> None:
        """While there is no output, a failure can still be given its status."""
        limit = time.monotonic() + (MAX_HOLD_SECONDS if for_retries else HOLD_HEADERS_SECONDS)
        while not (self.is_over or self.draft.was_shown):
            since = self.draft.replying_since
            left = min(limit, since + HOLD_HEADERS_SECONDS if since else limit) - time.monotonic()
            if left <= 0:
                return
            await self.changed.wait(min(left, HOLD_HEADERS_SECONDS))
