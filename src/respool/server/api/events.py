"""A session's events, as a stream."""

from contextlib import aclosing
from functools import partial
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query, Request, Response
from starlette.types import Send

from respool.safe_json import JsonObject
from respool.server.api.run_json import approval_json, outcome_json
from respool.server.http import streaming
from respool.server.http.compression import StreamEncoder
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.guard import recheck
from respool.server.http.ids import SessionId, checkpoint_ref, run_ref
from respool.server.http.json_io import LARGE_BODY_BYTES
from respool.server.http.routing import JsonRoute
from respool.server.http.streaming import EventStream, send_bytes
from respool.sessions.manage.events import (
    EventCursor,
    OutputChange,
    RetryChange,
    StoredEvent,
    TextDelta,
    Update,
    cursor_in,
    follow,
)
from respool.tasks import in_thread_if
from respool.views.entries import entry_json

router = APIRouter(prefix="/api", tags=["Events"], route_class=JsonRoute)

_HEARTBEAT = b": keep-alive\n\n"


@router.get("/sessions/{session_id}/events", responses={200: {"content": {"text/event-stream": {}}}})
async def stream_events(
    session_id: SessionId,
    request: Request,
    after: Annotated[int | None, Query(ge=0, description="A `cursor`, or an event's id.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
    progress: Annotated[bool, Query(description="Also send running commands' output, and retries.")] = False,
) -> Response:
    """Every event after a cursor, once each, and then those that follow. By default, from now."""
    cursor = after if last_event_id is None else last_event_id  # a browser that reconnects repeats its URL
    start = await cursor_in(db_of(request), session_id, cursor)
    encoder = StreamEncoder(request)
    return EventStream(partial(_send_events, request, start, progress, encoder), encoder.headers)


async def _send_events(
    request: Request, start: EventCursor, progress: bool, encoder: StreamEncoder, send: Send
) -> None:
    async def send_encoded(data: bytes) -> None:
        await send_bytes(send, await in_thread_if(len(data) > LARGE_BODY_BYTES, lambda: encoder.encode(data)))

    await send_encoded(_frame({"type": "reset"}, start.cursor) if start.was_reset else _HEARTBEAT)
    batches = follow(
        db_of(request), node_of(request).feeds, start, streaming.HEARTBEAT_SECONDS, with_progress=progress
    )
    async with aclosing(batches):
        async for batch in batches:
            if await recheck(request):  # the client hears why when it reconnects
                break
            await send_encoded(b"".join(map(_frame_of, batch)) or _HEARTBEAT)
    await send_bytes(send, encoder.encode(b"", last=True), last=True)


def _frame_of(update: Update) -> bytes:
    if isinstance(update, StoredEvent):
        return _frame(_event_json(update), update.event.seq)
    if not isinstance(update, TextDelta):
        return _frame(_progress_json(update) | {"run_id": run_ref(update.run.uid)})
    first = {"first": True, "run_id": run_ref(update.run.uid)} if update.is_first else {}
    kind = "reasoning.delta" if update.is_reasoning else "text.delta"
    return _frame({"type": kind, "text": update.text} | first)


def _progress_json(change: OutputChange | RetryChange) -> JsonObject:
    if isinstance(change, OutputChange):
        tail, call = change.tail, {"call_id": change.call_id}
        if tail is None:
            return {"type": "output.ended"} | call
        return {"type": "output.updated", "command": tail.command, "text": tail.text} | call
    retry = change.retry
    if retry is None:
        return {"type": "retry.ended"}
    seconds = retry.seconds_left
    return {
        "type": "retry.scheduled",
        "reason": retry.reason,
        "attempt": retry.attempt,
        "max_attempts": retry.max_attempts,
        "seconds": seconds and round(seconds, 1),
    }


def _frame(data: JsonObject, seq: int | None = None) -> bytes:
    return (b"" if seq is None else b"id: %d\n" % seq) + b"data: %s\n\n" % orjson.dumps(data)


def _event_json(stored: StoredEvent) -> JsonObject:
    event, run = stored.event, stored.run
    data: JsonObject = {"type": event.type} | ({"run_id": run_ref(run.uid)} if run else {}) | event.data
    if stored.entry:
        data["entry"] = entry_json(stored.entry, {run.id: run.uid} if run else {}, whole=False)
    if stored.approval:
        data["approval"] = approval_json(stored.approval).model_dump()
    if run and event.type == "run.finished":
        data |= outcome_json(run).model_dump(exclude_none=True)
    if event.type == "session.rewound":
        data |= {name: checkpoint_ref(data[name]) for name in ("checkpoint_id", "undo_checkpoint_id")}
    return data
