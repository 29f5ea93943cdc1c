"""Timed requests, and one conversation as a client of a stateful server holds it."""

import math
import re
import time
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson

from .model import fingerprint
from .servers import MODEL, TOKEN, BenchmarkError, Server
from .text import TOOL, ToolTurn

# How much longer than our chat request Respool's own may be: room for a setting, but not for a message.
_SPARE_BYTES = 200
_WARM_UP_TURNS = 3
_TEXT_DELTA = re.compile(rb'response\.output_text\.delta|"content": ?"[^"]')
_TOOLS = [{"type": "function", "name": TOOL, "parameters": {"type": "object"}}]


@dataclass(frozen=True, slots=True)
class Reply:
    body: bytes
    seconds: float
    first_text_seconds: float


def connect(token: str = TOKEN) -> aiohttp.ClientSession:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(headers=headers, connector=connector, timeout=aiohttp.ClientTimeout(1800))


async def timed_post(http: aiohttp.ClientSession, url: str, body: bytes) -> Reply:
    started, received, first_text = time.perf_counter(), b"", math.inf
    async with http.post(url, data=body) as response:
        async for chunk in response.content.iter_any():
            received += chunk
            if first_text == math.inf and _TEXT_DELTA.search(received):
                first_text = time.perf_counter() - started
    if response.status != 200:
        raise BenchmarkError(f"{url} answered {response.status}: {received.decode()}")
    return Reply(received, time.perf_counter() - started, first_text)


async def call(http: aiohttp.ClientSession, url: str, body: object = None) -> Any:
    """POST `body`, or GET if there is none."""
    async with http.request("GET" if body is None else "POST", url, json=body) as response:
        if response.status != 200:
            raise BenchmarkError(f"{url} answered {response.status}: {await response.text()}")
        return await response.json(loads=orjson.loads)


async def update_index(http: aiohttp.ClientSession, respool: Server) -> None:
    """Respool indexes in whole batches, and before a search. This makes it do so now."""
    await call(http, f"{respool.origin}/api/search?q=zzyzx")


class Conversation:
    """A chain of responses. Unless it `may_compact`, each answer must show that the model got all of it."""

    def __init__(
        self, http: aiohttp.ClientSession, server: Server, *, stream: bool = False, may_compact: bool = False
    ) -> None:
        self.previous_id: str | None = None
        self.messages: list[dict[str, str]] = []
        self._http = http
        self._server = server
        self._stream = stream
        self._may_compact = may_compact

    @property
    def content_bytes(self) -> int:
        return sum(
            len(value.encode()) for each in self.messages for key, value in each.items() if key != "role"
        )

    async def say(self, text: str) -> Reply:
        self.messages.append({"role": "user", "content": text})
        reply, answer = await self._send(input=text)
        self._hear(answer)
        return reply

    async def use_tool(self, turn: ToolTurn) -> None:
        _, call = await self._send(input=turn.question, tools=_TOOLS)
        self.messages += [
            {"role": "user", "content": turn.question},
            {"role": "tool", "content": turn.result},
        ]
        output = {"type": "function_call_output", "call_id": call["call_id"], "output": turn.result}
        self._hear((await self._send(input=[output], tools=_TOOLS))[1])

    async def chat_request(self, model: Server) -> bytes:
        """The last turn as one chat request, of just the size that the model got from Respool."""
        settings = {"model": MODEL, "stream": True, "stream_options": {"include_usage": True}}
        request = orjson.dumps(settings | {"messages": self.messages[:-1]})
        size = (await call(self._http, f"{model.origin}/stats"))["last_bytes"]
        if not len(request) <= size <= len(request) + _SPARE_BYTES:
            raise BenchmarkError(f"The model got {size} bytes, not {len(request)}.")
        return request.ljust(size)

    async def _send(self, **request: object) -> tuple[Reply, Any]:
        """Also returns the last item of the output."""
        request |= {
            "model": self._server.model,
            "previous_response_id": self.previous_id,
            "stream": self._stream,
        }
        reply = await timed_post(self._http, f"{self._server.url}/responses", orjson.dumps(request))
        response = events_of(reply.body)[-1]["response"] if self._stream else orjson.loads(reply.body)
        if response["status"] != "completed":
            raise BenchmarkError(f"A response did not complete: {response.get('error')}")
        self.previous_id = response["id"]
        return reply, response["output"][-1]

    def _hear(self, item: Any) -> None:
        answer = item["content"][0]["text"]
        if not self._may_compact:
            require_whole_history(self._server, self.messages, answer)
        self.messages.append({"role": "assistant", "content": answer})


async def warm_up(http: aiohttp.ClientSession, server: Server, *, stream: bool = False) -> None:
    conversation = Conversation(http, server, stream=stream)
    for _ in range(_WARM_UP_TURNS):
        await conversation.say("Hello.")


def require_whole_history(server: Server, messages: list[dict[str, str]], answer: str) -> None:
    history = (message.get("content", "") for message in messages)
    if not answer.startswith(fingerprint(history)):
        raise BenchmarkError(f"{server.url} did not send the model all {len(messages)} messages.")


def events_of(stream: bytes) -> list[Any]:
    lines = (line for line in stream.splitlines() if line.startswith(b"data: {"))
    return [orjson.loads(line.removeprefix(b"data: ")) for line in lines]
