"""Delivers a response, as JSON or as a stream. The run behind the two is the same."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import orjson
from fastapi import Request, Response
from starlette.types import Send

from respool.history.runs import Status
from respool.safe_json import JsonObject
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import session_ref
from respool.server.http.json_io import JsonResponse
from respool.server.http.refusals import CLIENT_LEFT, raise_if_refused
from respool.server.http.streaming import HEARTBEAT, HEARTBEAT_SECONDS, EventStream, on_disconnect, send_bytes
from respool.server.responses.render import FIELD_AT_FAULT, render_response, sealer_for
from respool.server.responses.streamer import EventStreamer, replay
from respool.sessions.responses import stored
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.stored import ResponseView
from respool.sessions.responses.turn import LiveResponse, ResponseTurn, StreamListener

Batches = AsyncGenerator[list[JsonObject]]


async def json_reply(request: Request, view: ResponseView) -> JsonResponse:
    sealer = await sealer_for(request, view.details)
    return JsonResponse(render_response(view, sealer), headers=_headers(view))


async def plain_reply(request: Request, parsed: ResponseRequest) -> Response:
    response = await node_of(request).responder.respond(db_of(request), parsed, StreamListener())
    if isinstance(response, LiveResponse):
        live = response.live
        with on_disconnect(request.receive, lambda: live.stop(CLIENT_LEFT)):
            await live.settled()
        await raise_if_refused(response, FIELD_AT_FAULT)
        response = response.view()
    return await json_reply(request, response)


async def streamed_reply(request: Request, parsed: ResponseRequest) -> Response:
    streamer = EventStreamer(await sealer_for(request, parsed.details))
    response = await node_of(request).responder.respond(db_of(request), parsed, streamer)
    if not isinstance(response, LiveResponse):
        return EventStream(partial(_send_events, _replayed(request, response.run.uid, 0)), _headers(response))
    live = response.live
    with on_disconnect(request.receive, lambda: live.stop(CLIENT_LEFT)):
        await streamer.hold_headers(for_retries=parsed.fails_as_error)
    await raise_if_refused(response, FIELD_AT_FAULT)
    write = partial(_send_events, streamer.follow())
    return EventStream(write, _headers(response.opening), on_close=lambda: live.stop(CLIENT_LEFT))


async def background_reply(request: Request, parsed: ResponseRequest, *, is_streamed: bool) -> Response:
    streamer = EventStreamer(await sealer_for(request, parsed.details), is_replayable=True)
    view = await node_of(request).responder.respond(db_of(request), parsed, streamer)
    if isinstance(view, LiveResponse):
        view = replace(view.opening, run=replace(view.opening.run, status=Status.QUEUED))
    return resumed_stream(request, view, 0) if is_streamed else await json_reply(request, view)


def resumed_stream(request: Request, view: ResponseView, start: int) -> Response:
    live = node_of(request).live.get(view.run.uid)
    if live and isinstance(live.turn, ResponseTurn) and isinstance(live.turn.listener, EventStreamer):
        batches = live.turn.listener.follow(start)
    else:
        batches = _replayed(request, view.run.uid, start)
    return EventStream(partial(_send_events, batches), _headers(view))


async def _send_events(batches: Batches, send: Send) -> None:
    async with aclosing(batches):
        async for batch in batches:
            await send_bytes(send, b"".join(map(_frame, batch)) or HEARTBEAT)
    await send_bytes(send, b"data: [DONE]\n\n", last=True)


async def _replayed(request: Request, uid: str, start: int) -> Batches:
    """The events of a stored response. One that another node is writing is sent once it has ended."""
    db = db_of(request)
    ending = asyncio.ensure_future(stored.settled(db, node_of(request).live, uid))
    try:
        while (await asyncio.wait([ending], timeout=HEARTBEAT_SECONDS))[1]:
            yield []
    finally:
        ending.cancel()
    view = await stored.get_response(db, uid)
    yield await asyncio.to_thread(replay, view, await sealer_for(request, view.details), start)


def _frame(event: JsonObject) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), orjson.dumps(event))


def _headers(view: ResponseView) -> dict[str, str]:
    return {"x-session-id": session_ref(view.session_uid)} if view.session_uid else {}
