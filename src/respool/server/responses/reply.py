"""Delivers a response, as JSON or as a stream. The run behind the two is the same."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import orjson
from fastapi import Request, Response
from starlette.types import Send

from respool.history.runs import CLIENT_LEFT, Run, Status
from respool.long_json import LONG_BYTES
from respool.safe_json import JsonObject
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import session_ref
from respool.server.http.json_io import JsonResponse, long_response
from respool.server.http.refusals import raise_if_refused
from respool.server.http.streaming import HEARTBEAT, HEARTBEAT_SECONDS, EventStream, on_disconnect, send_bytes
from respool.server.responses.render import FIELD_AT_FAULT, render_response, sealer_for
from respool.server.responses.streamer import EventStreamer, background_streamer, replay
from respool.sessions.responses import stored
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.stored import ResponseView
from respool.sessions.responses.turn import LiveResponse, ResponseTurn, StreamListener

Batches = AsyncGenerator[list[JsonObject]]

_RESUME_POLL_SECONDS = 0.1


async def json_reply(request: Request, view: ResponseView) -> Response:
    sealer = await sealer_for(request, view.details)
    if len(view.setup.instructions or "") > LONG_BYTES:  # a response repeats them
        return await long_response(render_response(view, sealer), _headers(view))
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
        return EventStream(partial(_send_events, _followed(request, response.run, 0)), _headers(response))
    live = response.live
    with on_disconnect(request.receive, lambda: live.stop(CLIENT_LEFT)):
        await streamer.hold_headers(for_retries=parsed.fails_as_error)
    await raise_if_refused(response, FIELD_AT_FAULT)
    write = partial(_send_events, streamer.follow())
    return EventStream(write, _headers(response.opening), on_close=lambda: live.stop(CLIENT_LEFT))


async def background_reply(request: Request, parsed: ResponseRequest, *, is_streamed: bool) -> Response:
    streamer = background_streamer(await sealer_for(request, parsed.details))
    view = await node_of(request).responder.respond(db_of(request), parsed, streamer)
    if isinstance(view, LiveResponse):
        view = replace(view.opening, run=replace(view.opening.run, status=Status.QUEUED))
    return resumed_stream(request, view, 0) if is_streamed else await json_reply(request, view)


def resumed_stream(request: Request, view: ResponseView, start: int) -> Response:
    return EventStream(partial(_send_events, _followed(request, view.run, start)), _headers(view))


async def _send_events(batches: Batches, send: Send) -> None:
    async with aclosing(batches):
        async for batch in batches:
            await send_bytes(send, b"".join(map(_frame, batch)) or HEARTBEAT)
    await send_bytes(send, b"data: [DONE]\n\n", last=True)


async def _followed(request: Request, run: Run, start: int) -> Batches:
    """A response's events: live while this node writes it, and otherwise once it has ended."""
    db = db_of(request)
    while True:
        finding = asyncio.ensure_future(node_of(request).live.find(db, run))
        try:
            while (await asyncio.wait([finding], timeout=HEARTBEAT_SECONDS))[1]:
                yield []
        finally:
            finding.cancel()
        live = finding.result()
        if live is None:
            break
        streamer = live.turn.listener if isinstance(live.turn, ResponseTurn) else None
        if not (isinstance(streamer, EventStreamer) and streamer.is_replayable):
            await live.settled()
            break
        async for batch in streamer.follow(start):
            start = batch[-1]["sequence_number"] + 1 if batch else start
            yield batch
        if not streamer.is_cut:
            return
        await asyncio.sleep(_RESUME_POLL_SECONDS)
    view = await stored.get_response(db, run.uid)
    yield await asyncio.to_thread(replay, view, await sealer_for(request, view.details), start)


def _frame(event: JsonObject) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), orjson.dumps(event))


def _headers(view: ResponseView) -> dict[str, str]:
    return {"x-session-id": session_ref(view.session_uid)} if view.session_uid else {}
