"""Delivers one model step as JSON or as a stream, with real statuses, for a door that only says how to write it.

Where the provider speaks the door's protocol, its own reply is passed on. The end of it waits for the commit.
"""

import json
from abc import ABC, abstractmethod
from functools import partial
from typing import Protocol

import orjson
from fastapi import Request, Response
from starlette.types import Send

from respool.errors import RespoolError
from respool.history.entries import AssistantMessage
from respool.history.ids import ItemIds
from respool.history.immutable import immutable, replace
from respool.history.parts import ToolCall
from respool.history.runs import CLIENT_LEFT, Status
from respool.models.draft import Draft, DraftPart
from respool.safe_json import JsonObject
from respool.server.http import streaming
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import session_ref
from respool.server.http.refusals import failure_of
from respool.server.http.streaming import HEARTBEAT, EventStream, on_disconnect, send_bytes
from respool.server.http.watching import Watcher
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.respond import withdraw
from respool.sessions.responses.stored import ResponseView
from respool.sessions.responses.turn import LiveResponse


@immutable
class Answer:
    """A completed response, and the step that answers it."""

    view: ResponseView
    step: AssistantMessage

    @property
    def warnings(self) -> JsonObject:
        """A field to add to the reply, if there is anything to say."""
        found = self.view.run.warnings
        return {"warnings": [{"code": each.code, "message": each.message} for each in found]} if found else {}


class StreamWriter(Protocol):
    """Writes one reply's events. Both methods go on from what was written before."""

    def progress(self, draft: Draft) -> bytes: ...

    def finish(self, draft: Draft, answer: Answer) -> bytes: ...


class Door(ABC):
    """How one protocol writes the reply to one request. `may_relay` is False where it must be ours."""

    may_relay: bool = True

    @abstractmethod
    def is_whole(self, frame: JsonObject) -> bool:
        """Whether a provider's frame is a whole reply, and not a piece of a stream."""

    def shows(self, part: DraftPart) -> bool:
        """Whether a stream's client wants this part, or only what follows it."""
        return True

    @abstractmethod
    def body(self, answer: Answer, received: JsonObject | None) -> JsonObject:
        """`received` is the provider's own."""

    @abstractmethod
    def writer(self, opening: ResponseView, *, relays: bool) -> StreamWriter: ...

    @abstractmethod
    def error_event(self, error: RespoolError) -> bytes: ...

    @classmethod
    def reworded(cls, error: RespoolError) -> RespoolError:
        """An error in this protocol's terms. Those of the run loop are worded for Responses."""
        error.message = error.message.replace("`input`", "`messages`")
        error.param = "messages" if error.param in ("input", "instructions") else error.param
        return error


def dumps(value: JsonObject) -> bytes:
    """A provider may end a frame in the middle of a character, which only the standard library can write."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value).encode()


async def answer(request: Request, parsed: ResponseRequest, door: Door, *, is_streamed: bool) -> Response:
    watcher = _Streamed(door) if is_streamed else Watcher()
    parsed = replace(parsed, fails_as_error=True)
    try:
        response = await node_of(request).responder.respond(db_of(request), parsed, watcher)
        if isinstance(response, ResponseView):
            return _repeated(response, door, is_streamed=is_streamed)
        with on_disconnect(request.receive, lambda: response.live.stop(CLIENT_LEFT)):
            await (watcher.hold_headers(for_retries=True) if is_streamed else response.live.settled())
        await _raise_if_failed(response, was_shown=watcher.draft.was_shown)
    except RespoolError as error:
        raise door.reworded(error) from None
    if is_streamed:
        write = partial(_stream, response, watcher, door)
        return EventStream(write, _headers(response.view()), lambda: response.live.stop(CLIENT_LEFT))
    frames = watcher.draft.frames
    is_relayed = door.may_relay and len(frames) == 1 and door.is_whole(frames[0])
    return _json_reply(_answer_in(response.view()), door, frames[0] if is_relayed else None)


class _Streamed(Watcher):
    """Watches a response whose door writes each new frame."""

    def __init__(self, door: Door) -> None:
        super().__init__()
        self._door = door

    def begin_step(self, draft: Draft) -> None:
        super().begin_step(draft)
        draft.on_frame = self.changed.ring

    def hear(self, part: DraftPart, piece: str) -> bool:
        """A tool's name waits for its arguments, so that a call which breaks off before them can be made again."""
        return bool(piece) and self._door.shows(part)


async def _raise_if_failed(response: LiveResponse, *, was_shown: bool) -> None:
    """Clients retry what fails, so an attempt that cost nothing leaves nothing."""
    live = response.live
    if live.is_settled and live.run.status is not Status.COMPLETED and not was_shown:
        if live.run.status is Status.FAILED and live.error:
            await withdraw(response)
        raise failure_of(live.run, live.error)


async def _stream(response: LiveResponse, watcher: Watcher, door: Door, send: Send) -> None:
    writer = None
    while not watcher.is_over:
        if watcher.draft.was_shown:  # until then, a retry may start the draft afresh
            writer = writer or _writer(door, response.view(), watcher.draft)
            if events := writer.progress(watcher.draft):
                await send_bytes(send, events)
        if not await watcher.changed.wait(streaming.HEARTBEAT_SECONDS):
            await send_bytes(send, HEARTBEAT)
    draft, live = watcher.draft, response.live
    writer = writer or _writer(door, replace(response.view(), usage=None), draft)
    if live.run.status is Status.COMPLETED:
        last = writer.finish(draft, _answer_in(response.view()))
    else:
        shown = writer.progress(draft) if draft.was_shown else b""
        last = shown + door.error_event(door.reworded(failure_of(live.run, live.error)))
    await send_bytes(send, last, last=True)


def _writer(door: Door, opening: ResponseView, draft: Draft) -> StreamWriter:
    relays = door.may_relay and bool(draft.frames) and not door.is_whole(draft.frames[0])
    return door.writer(opening, relays=relays)


def _repeated(view: ResponseView, door: Door, *, is_streamed: bool) -> Response:
    """The reply to an Idempotency-Key that was used before, rebuilt from what it made."""
    if view.run.status is not Status.COMPLETED:
        raise failure_of(view.run, None)
    found = _answer_in(view)
    if not is_streamed:
        return _json_reply(found, door, None)
    events = door.writer(view, relays=False).finish(_draft_of(found.step), found)
    return EventStream(partial(send_bytes, data=events, last=True), _headers(view))


def _draft_of(step: AssistantMessage) -> Draft:
    draft = Draft(ItemIds(""))
    for part in step.parts:
        if isinstance(part, ToolCall):
            draft.begin_call(part.name, part.provider_id).call_id = part.call_id
            draft.append(draft.parts[-1], part.arguments)
        else:
            draft.append(draft.begin(part.type), part.text)
    return draft


def _answer_in(view: ResponseView) -> Answer:
    step = view.messages[-1]
    assert isinstance(step, AssistantMessage)
    return Answer(view, step)


def _json_reply(found: Answer, door: Door, received: JsonObject | None) -> Response:
    content = dumps(door.body(found, received) | found.warnings)
    return Response(content, headers=_headers(found.view), media_type="application/json")


def _headers(view: ResponseView) -> dict[str, str]:
    headers = {"x-session-id": session_ref(view.session_uid)} if view.session_uid else {}
    codes = ", ".join(warning.code for warning in view.run.warnings)
    return headers | ({"respool-warnings": codes} if codes else {})
