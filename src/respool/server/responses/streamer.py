"""Streams a response as events: live, for any number of followers, or replayed from what was stored."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from itertools import takewhile

from respool.history.entries import AssistantMessage
from respool.history.items import items_of
from respool.history.runs import Ending, Status
from respool.models.draft import Draft, DraftPart
from respool.safe_json import JsonObject
from respool.server.http import streaming
from respool.server.http.watching import Watcher
from respool.server.responses.events import EventWriter
from respool.server.responses.output import render_items
from respool.server.responses.render import render_output, render_response
from respool.sessions.responses.sealing import Sealer
from respool.sessions.responses.stored import ResponseView
from respool.sessions.responses.turn import LiveResponse


class EventStreamer(Watcher):
    """Turns a live response into events, and holds them while it lasts.

    One that `is_cut` is over here without an end, because another server may go on with its response.
    """

    def __init__(self, sealer: Sealer | None, *, is_replayable: bool = False) -> None:
        super().__init__()
        self.is_cut = False
        self._sealer = sealer
        self.is_replayable = is_replayable
        self._writer = EventWriter()
        self._response: LiveResponse | None = None
        self._earlier: list[JsonObject] = []
        self._current: DraftPart | None = None

    def begin(self, response: LiveResponse) -> None:
        self._response = response
        self._seals = self._sealer if response.opening.details.seals else None
        self._writer.start(render_response(response.opening, None))
        if response.opening.delta_lengths:
            self._writer.replay(render_output(self._view(), self._sealer), response.opening.delta_lengths)
        if response.resumes:
            self._writer.resume(response.resumes)
        super().begin(response)

    def begin_step(self, draft: Draft) -> None:
        super().begin_step(draft)
        self._current = None
        self._earlier = render_output(self._view(), self._sealer)
        if len(self._earlier) > self._writer.closed:
            self._writer.catch_up(self._earlier)
            self.changed.ring()

    def hear(self, part: DraftPart, piece: str) -> bool:
        """A tool's name that opens a step waits for its arguments: until then, the step can be begun afresh."""
        is_sent = bool(piece or self.draft.was_shown) and (part is self._current or self._move_to(part))
        if is_sent:
            self._writer.write(piece)
            self.changed.ring()
        return is_sent

    def stop(self, ending: Ending) -> None:
        """End the response, if it has begun and is not over."""
        if self._response:
            self._response.live.stop(ending)

    def delta_lengths(self) -> bytes | None:
        return self._writer.delta_lengths() if self.is_replayable else None

    async def follow(self, start: int = 0) -> AsyncGenerator[list[JsonObject]]:
        """Batches of events from the number `start` on, and an empty one when it has been quiet for long."""
        while True:
            if batch := self._writer.since(start):
                start = batch[-1]["sequence_number"] + 1
                yield batch
            elif self.is_over:
                return
            elif not await self.changed.wait(streaming.HEARTBEAT_SECONDS):
                yield []

    def _move_to(self, part: DraftPart) -> bool:
        """False if `part` has to wait for its step's end.

        A client runs a call when it is done, so that waits for the commit, and so does all behind it. A call that
        is no plain function, or may need its signatures sent ahead of it, waits whole.
        """
        parts = [*takewhile(lambda each: each is not part, self.draft.parts), part]
        finished = tuple(each.finished() for each in parts)
        step = AssistantMessage(finished, self.draft.route)
        calls = step.calls
        if calls and (self._seals or calls[0] is not finished[-1] or calls[0].kind != "function"):
            return False
        *before, item = render_items(list(items_of([step])), self._seals)
        self._writer.catch_up([*self._earlier, *before])
        self._writer.begin(item)
        self._current = part
        return True

    def end(self) -> None:
        assert self._response
        self.is_cut = self._response.may_go_on
        try:
            if not self.is_cut:
                self._writer.finish(render_response(self._view(), self._sealer))
        finally:
            super().end()

    def _view(self) -> ResponseView:
        assert self._response
        return self._response.view()


def background_streamer(sealer: Sealer | None) -> EventStreamer:
    return EventStreamer(sealer, is_replayable=True)


def replay(view: ResponseView, sealer: Sealer | None, start: int = 0) -> list[JsonObject]:
    """The events of a finished response, from the number `start` on."""
    writer = EventWriter()
    response = render_response(view, sealer)
    opening = replace(view, run=replace(view.run, status=Status.RUNNING, code=None, warnings=()), usage=None)
    writer.start(render_response(opening, None))
    if view.delta_lengths:
        writer.replay(response["output"], view.delta_lengths)
    if view.run.status is Status.INTERRUPTED:
        # Its text died with its server, and a follower must still get the end.
        writer.skip_to(start)
    writer.finish(response)
    return writer.since(start)
