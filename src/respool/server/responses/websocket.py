"""WebSocket mode: many responses on one connection, which remembers the last even if that is not stored."""

import asyncio
from collections.abc import Awaitable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

import orjson
from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from respool import long_json
from respool.errors import InvalidRequest, Overloaded, RespoolError
from respool.history.entries import Message
from respool.history.runs import CLIENT_LEFT, Status
from respool.safe_json import JsonObject
from respool.server.http.capacity import CLAIM, Claim
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.errors import error_fields, invalid_body
from respool.server.http.file_ids import inline_files, may_name_files
from respool.server.http.guard import recheck
from respool.server.http.histories import end_user_in
from respool.server.http.json_io import LARGE_BODY_BYTES, parse_body
from respool.server.http.refusals import raise_if_refused, wants_statuses
from respool.server.responses.render import FIELD_AT_FAULT, sealer_for
from respool.server.responses.request import CreateResponse, require_input, to_request
from respool.server.responses.streamer import EventStreamer
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.turn import LiveResponse
from respool.tasks import in_thread_if, uninterrupted

router = APIRouter(prefix="/v1")

LIFETIME_SECONDS = 3600
MAX_WAITING = 16
_EVENT_FIELDS = ("type", "generate", "stream_id")


@router.websocket("/responses")
async def serve_connection(socket: WebSocket) -> None:
    await socket.accept()
    await _Connection(socket).serve()


@dataclass(frozen=True, slots=True)
class _Event:
    """A client's message, parsed."""

    fields: JsonObject
    is_large: bool
    may_name_files: bool


async def _read_event(raw: bytes) -> _Event:
    is_large = len(raw) > LARGE_BODY_BYTES
    return _Event(await in_thread_if(is_large, lambda: parse_body(raw)), is_large, may_name_files(raw))


@dataclass(frozen=True, slots=True)
class _Remembered:
    """The context that a response which was not stored ended with. `size` is what it takes of the caller's room."""

    uid: str
    messages: tuple[Message, ...]
    size: int


class _Connection:
    """Answers one socket's requests, one after another."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._claim: Claim = socket.scope[CLAIM]
        self._waiting: asyncio.Queue[bytes] = asyncio.Queue(MAX_WAITING)
        self._remembered: _Remembered | None = None

    async def serve(self) -> None:
        """Reading goes on beside the work, so that a client which leaves ends its response."""
        tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._work())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        with suppress(WebSocketDisconnect):
            done.pop().result()

    async def _read(self) -> None:
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            raw = message.pop("bytes")
            try:
                if self._waiting.full():
                    raise InvalidRequest(f"{MAX_WAITING} requests are waiting already.", code="queue_full")
                self._claim.grow(len(raw))
                self._waiting.put_nowait(raw)
            except (InvalidRequest, Overloaded) as error:
                await self._send_error(error)
            del raw  # or an idle connection would keep it

    async def _work(self) -> None:
        """A response that is under way when the time is up may finish."""
        deadline = asyncio.get_running_loop().time() + LIFETIME_SECONDS
        with suppress(TimeoutError):
            while asyncio.get_running_loop().time() < deadline:
                async with asyncio.timeout_at(deadline):
                    raw = await self._waiting.get()
                if refusal := await recheck(self._socket):
                    await self._send_error(refusal)
                    await self._socket.close()
                    return
                size, reading = len(raw), _read_event(raw)
                del raw  # it is not needed once it is parsed
                await self._handle(reading)
                self._claim.shrink(size)
        message = "A connection lasts an hour. Open a new one."
        await self._send_error(InvalidRequest(message, code="websocket_connection_limit_reached"))
        await self._socket.close()

    async def _handle(self, reading: Awaitable[_Event]) -> None:
        stream_tag: JsonObject = {}
        try:
            read = await reading
            event, is_large = read.fields, read.is_large
            stream_tag = {"stream_id": event["stream_id"]} if isinstance(event.get("stream_id"), str) else {}
            if read.may_name_files:
                await inline_files(self._socket, event.get("input", []), "responses", "input")
                is_large = True
            await self._respond(await self._request_in(event, is_large=is_large), stream_tag)
        except RespoolError as error:
            await self._send_error(error, stream_tag)

    async def _request_in(self, event: JsonObject, *, is_large: bool) -> ResponseRequest:
        if event.get("type") != "response.create" or event.get("background"):
            param = "background" if event.get("background") else "type"
            message = "A connection takes `response.create`, without `background`."
            raise InvalidRequest(message, param=param, code="invalid_value")
        try:
            fields = {name: value for name, value in event.items() if name not in _EVENT_FIELDS}
            body = await in_thread_if(is_large, lambda: CreateResponse.model_validate(fields))
        except ValidationError as error:
            raise invalid_body(error) from None
        generates = event.get("generate") is not False
        if generates:
            require_input(body)
        parsed = await to_request(self._socket, body, is_large=is_large)
        return replace(
            parsed,
            generates=generates,
            end_user=end_user_in(event),
            fails_as_error=wants_statuses(self._socket),
        )

    async def _respond(self, parsed: ResponseRequest, stream_tag: JsonObject) -> None:
        if self._remembered and self._remembered.uid == parsed.parent_uid:
            parsed = replace(parsed, parent_uid=None, messages=[*self._remembered.messages, *parsed.messages])
            self._forget()  # a continuation that fails cannot be tried again
        streamer = EventStreamer(await sealer_for(self._socket, parsed.details))
        try:
            responder = node_of(self._socket).responder
            response = await uninterrupted(responder.respond(db_of(self._socket), parsed, streamer))
            assert isinstance(response, LiveResponse)
            await streamer.hold_headers(for_retries=parsed.fails_as_error)
            await raise_if_refused(response, FIELD_AT_FAULT)
            async with aclosing(streamer.follow()) as batches:
                async for batch in batches:
                    for event in batch:
                        await self._send(event | stream_tag)
        finally:
            streamer.stop(CLIENT_LEFT)
        if not parsed.store and response.live.run.status is Status.COMPLETED:
            context = response.turn.journal.view()
            self._remember(_Remembered(response.live.run.uid, context.messages, context.weight.size))

    def _remember(self, last: _Remembered) -> None:
        """Without room for it, its continuation gets `previous_response_not_found`, and is sent again whole."""
        self._forget()
        with suppress(Overloaded):
            self._claim.grow(last.size)
            self._remembered = last

    def _forget(self) -> None:
        if self._remembered:
            self._claim.shrink(self._remembered.size)
            self._remembered = None

    async def _send_error(self, error: RespoolError, stream_tag: JsonObject | None = None) -> None:
        event = {"type": "error", "status": error.status, "error": error_fields(error)}
        await self._send(event | (stream_tag or {}))

    async def _send(self, event: JsonObject) -> None:
        is_long = len(event.get("response", {}).get("instructions") or "") > long_json.LONG_BYTES
        dumps = long_json.dumps if is_long else orjson.dumps
        await self._socket.send_text(await in_thread_if(is_long, lambda: dumps(event).decode()))
