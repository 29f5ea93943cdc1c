"""Delivery of one answer over HTTP: on time, late, or not to the end."""

import asyncio
import time

from aiohttp import web

from .frames import Frame, data_frame, encode
from .script import Pings

GATE_POLL_SECONDS = 0.002
PING_SECONDS = 0.01


def failure_response(failure, error_body):
    body = error_body(failure) if failure.body is None else failure.body
    headers = {} if failure.retry_after is None else {"Retry-After": str(failure.retry_after)}
    if isinstance(body, str | bytes):
        return web.Response(status=failure.status, headers=headers, body=body, content_type="text/plain")
    return web.json_response(status=failure.status, headers=headers, body=encode(body))


async def wait_for(gate):
    """With no gate, wait until cancelled: the server cancels a handler whose client hung up."""
    if gate is None:
        await asyncio.Future()
    # Polled, because a thread blocked in Event.wait could not be cancelled.
    while not gate.is_set():  # noqa: ASYNC110
        await asyncio.sleep(GATE_POLL_SECONDS)


def position_after(frames, deltas):
    """How many frames go out up to that many content deltas, or up to the last if there are fewer."""
    if deltas is None:
        return None
    positions = [index for index, frame in enumerate(frames) if frame.is_delta]
    if not positions:
        return 1
    return positions[:deltas][-1] + 1 if deltas else positions[0]


def stream_frames(answer, reply):
    frames = list(answer.frames())
    if reply.error_after:
        deltas, failure = reply.error_after
        return [*frames[: position_after(frames, deltas)], answer.error_frame(failure)]
    return frames[: position_after(frames, reply.cut_after)]


def plain_frame(answer, reply, error_body):
    """A plain reply has no deltas to count: an error replaces its body, and a cut halves it."""
    if reply.error_after:
        _, failure = reply.error_after
        return Frame(encode(failure.body or error_body(failure)))
    body = encode(answer.body())
    return Frame(body, usage=answer.usage) if reply.cut_after is None else Frame(body[: len(body) // 2])


class Playback:
    def __init__(self, http, request):
        self.http, self.request = http, request
        self.response = web.StreamResponse()

    async def raw(self, raw):
        await self._begin(raw.content_type)
        for frame in raw.frames:
            await (self._ping(frame) if isinstance(frame, Pings) else self._send_raw(frame))

    async def reply(self, reply, answer, error_body):
        if reply.gate and reply.stall_after is None:
            await wait_for(reply.gate)
        if reply.abort and reply.cut_after is None:
            self._hang_up()
            return
        if self.request.streamed:
            await self._stream(reply, answer)
        else:
            await self._plain(reply, answer, error_body)
        if reply.abort:
            self._hang_up()

    async def _ping(self, pings):
        end = time.monotonic() + pings.seconds
        while time.monotonic() < end:
            await self._send_raw(pings.frame)
            await asyncio.sleep(PING_SECONDS)

    async def _send_raw(self, frame):
        await self._send(Frame(frame) if isinstance(frame, bytes) else data_frame(frame))

    async def _plain(self, reply, answer, error_body):
        if reply.stall_after is not None:
            await wait_for(reply.gate)
        await self._begin("application/json")
        await self._send(plain_frame(answer, reply, error_body))

    async def _stream(self, reply, answer):
        frames = stream_frames(answer, reply)
        stall = position_after(frames, reply.stall_after)
        first_delta = position_after(frames, 0)
        await self._begin("text/event-stream")
        for index, frame in enumerate(frames):
            if reply.delay and frame.is_delta and index > first_delta:
                await asyncio.sleep(reply.delay)
            await self._send(frame)
            if index + 1 == stall:
                await wait_for(reply.gate)

    async def _begin(self, content_type):
        self.response.content_type = content_type
        await self.response.prepare(self.http)

    async def _send(self, frame):
        if self.http.transport is None or self.http.transport.is_closing():
            raise ConnectionResetError
        # Billed first, so that a client which has read its usage never finds the totals behind.
        if frame.usage:
            self.request.billed = frame.usage
        await self.response.write(frame.data)

    def _hang_up(self):
        if self.http.transport:
            self.http.transport.close()  # unlike abort(), lets what was written arrive first
