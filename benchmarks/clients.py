"""One conversation, as a client of Respool holds it and as a client of a stateless server must."""

import time
from typing import Any

import aiohttp
import orjson

from .servers import MODEL, TOKEN, BenchmarkError, Server

# How much longer than our chat request Respool's own may be: room for a setting, but not for a message.
_SPARE_BYTES = 200


def connect() -> aiohttp.ClientSession:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    return aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0))


async def timed_post(http: aiohttp.ClientSession, url: str, body: bytes) -> tuple[bytes, float]:
    """The reply, and the seconds until its last byte."""
    started = time.perf_counter()
    async with http.post(url, data=body) as response:
        reply = await response.read()
    if response.status != 200:
        raise BenchmarkError(f"{url} answered {response.status}: {reply.decode()}")
    return reply, time.perf_counter() - started


class Conversation:
    """A chain of responses. It keeps the messages too, to know what the model should have been sent."""

    def __init__(self, http: aiohttp.ClientSession, respool: Server, *, stream: bool) -> None:
        self._http = http
        self._url = f"{respool.url}/responses"
        self._stream = stream
        self._previous_id: str | None = None
        self._messages: list[dict[str, str]] = []

    @property
    def content_bytes(self) -> int:
        return sum(len(message["content"].encode()) for message in self._messages)

    async def say(self, text: str) -> float:
        """Take a turn, and return its latency in seconds."""
        request = {"input": text, "previous_response_id": self._previous_id, "stream": self._stream}
        reply, seconds = await timed_post(self._http, self._url, orjson.dumps(request | {"model": MODEL}))
        response = _last_event(reply)["response"] if self._stream else orjson.loads(reply)
        if response["status"] != "completed":
            raise BenchmarkError(f"A response did not complete: {response['error']}")
        answer = response["output"][0]["content"][0]["text"]
        self._messages += [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
        self._previous_id = response["id"]
        return seconds

    async def chat_request(self, model: Server) -> bytes:
        """The last turn as one chat request, of just the size that Respool sent. Raises if history was missing."""
        messages = self._messages[:-1]
        settings = {"model": MODEL, "stream": True, "stream_options": {"include_usage": True}}
        request = orjson.dumps(settings | {"messages": messages})
        async with self._http.get(f"{model.url.removesuffix('/v1')}/stats") as response:
            stats = await response.json()
        count, size = stats["last_messages"], stats["last_bytes"]
        if count != len(messages) or not len(request) <= size <= len(request) + _SPARE_BYTES:
            raise BenchmarkError(
                f"The model got {count} messages in {size} bytes, not {len(messages)} in {len(request)}."
            )
        return request.ljust(size)


def _last_event(stream: bytes) -> Any:
    events = [line for line in stream.splitlines() if line.startswith(b"data: {")]
    return orjson.loads(events[-1].removeprefix(b"data: "))
