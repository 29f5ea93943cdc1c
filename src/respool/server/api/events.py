"""A session's events, as a stream."""

import asyncio
from contextlib import aclosing
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query, Request, Response
from starlette.types import Receive, Scope, Send

from respool.safe_json import JsonObject
from respool.server.api.entry_json import entry_json
from respool.server.api.run_json import approval_json, outcome_json
from respool.server.http import streaming
from respool.server.http.compression import StreamEncoder
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import SessionId, checkpoint_ref, run_ref
from respool.server.http.json_io import LARGE_BODY_BYTES, JsonRoute
from respool.server.http.streaming import send_bytes, start_sse, while_connected
from respool.sessions.manage.events import Cursor, StoredEvent, TextDelta, cursor_in, follow

router = APIRouter(prefix="/api", tags=["Events"], route_class=JsonRoute)

_HEARTBEAT = b": keep-alive\n\n"


@router.get("/sessions/{session_id}/events", responses={200: {"content": {"text/event-stream": {}}}})
async def stream_events(
    session_id: SessionId,
    request: Request,
    after: Annotated[int | None, Query(ge=0, description="A `cursor`, or an event's id.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> Response:
    """Every event after a cursor, once each, and then those that follow. By default, from now."""
    cursor = after if last_event_id is None else last_event_id  # a browser that reconnects repeats its URL
    return _EventStream(request, await cursor_in(db_of(request), session_id, cursor))


class _EventStream(Response):
    def __init__(self, request: Request, place: Cursor) -> None:
        super().__init__()
        self._db = db_of(request)
        self._feeds = node_of(request).feeds
        self._place = place
        self._encoder = StreamEncoder(request)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await start_sse(send, self._encoder.headers)
        await while_connected(receive, self._stream(send))

    async def _stream(self, send: Send) -> None:
        place = self._place
        await self._send(send, _frame({"type": "reset"}, place.cursor) if place.was_reset else _HEARTBEAT)
        async with aclosing(follow(self._db, self._feeds, place, streaming.HEARTBEAT_SECONDS)) as batches:
            async for batch in batches:
                await self._send(send, b"".join(map(_frame_of, batch)) or _HEARTBEAT)
        await send_bytes(send, self._encoder.encode(b"", last=True), last=True)

    async def _send(self, send: Send, data: bytes) -> None:
        encode = self._encoder.encode
        await send_bytes(
            send, await asyncio.to_thread(encode, data) if len(data) > LARGE_BODY_BYTES else encode(data)
        )


def _frame_of(news: StoredEvent | TextDelta) -> bytes:
    if isinstance(news, StoredEvent):
        return _frame(_event_json(news), news.event.seq)
    first = {"first": True, "run_id": run_ref(news.run.uid)} if news.is_first else {}
    return _frame(
        {"type": "reasoning.delta" if news.is_reasoning else "text.delta", "text": news.text} | first
    )


def _frame(data: JsonObject, seq: int | None = None) -> bytes:
    return (b"" if seq is None else b"id: %d\n" % seq) + b"data: %s\n\n" % orjson.dumps(data)


def _event_json(report: StoredEvent) -> JsonObject:
    event, run = report.event, report.run
    data: JsonObject = {"type": event.type} | ({"run_id": run_ref(run.uid)} if run else {}) | event.data
    if report.entry:
        data["entry"] = entry_json(report.entry, {run.id: run.uid} if run else {}, whole=False)
    if report.approval:
        data["approval"] = approval_json(report.approval).model_dump()
    if run and event.type == "run.finished":
        data |= outcome_json(run).model_dump(exclude_none=True)
    if event.type == "session.rewound":
        data |= {name: checkpoint_ref(data[name]) for name in ("checkpoint_id", "undo_checkpoint_id")}
    return data
