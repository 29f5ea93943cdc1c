"""Delivers a response, as JSON or as a stream. The run behind the two is the same."""

from dataclasses import replace

import orjson
from fastapi import Response
from starlette.types import Receive, Scope, Send

from respool.errors import InvalidRequest
from respool.history.runs import Ending, Status
from respool.models.draft import DraftPart, ignore
from respool.server.api.refs import session_ref
from respool.server.json_io import JsonResponse
from respool.server.responses.events import EventWriter
from respool.server.responses.render import FIELD_AT_FAULT, render_response
from respool.server.streaming import HEARTBEAT, HEARTBEAT_SECONDS, on_disconnect, send_bytes, start_sse
from respool.sessions.respond import Ask, LiveResponse, respond, withdraw
from respool.sessions.responses import ResponseView
from respool.sessions.runtime import Runtime
from respool.tasks import Bell

# A stream's headers wait this long for the model, so that a request which it refuses can still be a 400.
HOLD_HEADERS_SECONDS = 1.0

_CLIENT_LEFT = Ending(Status.STOPPED, "client_disconnected", "The client disconnected.")


def json_reply(view: ResponseView) -> JsonResponse:
    return JsonResponse(render_response(view), headers=_headers(view))


class PlainReply(Response):
    def __init__(self, runtime: Runtime, ask: Ask) -> None:
        super().__init__()
        self._runtime = runtime
        self._ask = ask

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await respond(self._runtime, self._ask, ignore)
        if isinstance(response, LiveResponse):
            live = response.live
            with on_disconnect(receive, lambda: live.stop(_CLIENT_LEFT)):
                await live.settled()
            await _raise_if_refused(self._runtime, response)
            response = response.view()
        await json_reply(response)(scope, receive, send)


class StreamedReply(PlainReply):
    def __init__(self, runtime: Runtime, ask: Ask) -> None:
        super().__init__(runtime, ask)
        self._events = EventWriter()
        self._bell = Bell()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await respond(self._runtime, self._ask, self._hear)
        view = response.view() if isinstance(response, LiveResponse) else response
        # The run's task has not had its turn yet, so these come before any delta.
        self._events.start(render_response(_before_output(view)))
        if isinstance(response, LiveResponse):
            live = response.live
            with on_disconnect(receive, lambda: live.stop(_CLIENT_LEFT)):
                view = await self._follow(response, send)
        else:
            await start_sse(send, _headers(view))
        self._events.finish(render_response(view))
        await send_bytes(send, self._frames() + b"data: [DONE]\n\n", last=True)

    async def _follow(self, response: LiveResponse, send: Send) -> ResponseView:
        response.live.when_settled(self._bell.ring)
        await self._bell.wait(HOLD_HEADERS_SECONDS)
        await _raise_if_refused(self._runtime, response)
        await start_sse(send, _headers(response.view()))
        while not response.live.is_settled:
            if frames := self._frames():
                await send_bytes(send, frames)
            elif not await self._bell.wait(HEARTBEAT_SECONDS):
                await send_bytes(send, HEARTBEAT)
        return response.view()

    def _hear(self, part: DraftPart, piece: str) -> None:
        self._events.delta(part, piece)
        self._bell.ring()

    def _frames(self) -> bytes:
        return b"".join(
            b"event: %s\ndata: %s\n\n" % (event["type"].encode(), orjson.dumps(event))
            for event in self._events.take()
        )


async def _raise_if_refused(runtime: Runtime, response: LiveResponse) -> None:
    """A request that the provider refused for what it holds is its caller's error, like one that we refuse."""
    run = response.live.run
    if run.status is Status.FAILED and run.code in FIELD_AT_FAULT and not response.view().output:
        await withdraw(runtime, response)
        raise response.live.refusal or InvalidRequest(
            run.message or "", param=FIELD_AT_FAULT[run.code], code=run.code
        )


def _before_output(view: ResponseView) -> ResponseView:
    return replace(view, run=replace(view.run, status=Status.RUNNING), output=(), usage=None)


def _headers(view: ResponseView) -> dict[str, str]:
    return {"x-session-id": session_ref(view.session_uid)} if view.session_uid else {}
