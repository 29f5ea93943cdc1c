"""One conversation, as a client holds it that sends its whole history every turn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson

from .clients import Reply, events_of, require_whole_history, timed_post
from .servers import Server


@dataclass(frozen=True, slots=True)
class Door:
    """How one protocol takes a history, and where it puts the text of a whole answer and of a stream's event."""

    path: str
    history_field: str
    text_of_answer: Callable[[Any], str]
    text_of_event: Callable[[Any], str]
    settings: dict[str, object] = field(default_factory=dict)


CHAT = Door(
    "chat/completions",
    "messages",
    lambda answer: answer["choices"][0]["message"]["content"],
    lambda event: "".join(choice["delta"].get("content") or "" for choice in event["choices"]),
)
MESSAGES = Door(
    "messages",
    "messages",
    lambda answer: answer["content"][0]["text"],
    lambda event: event["delta"]["text"] if event["type"] == "content_block_delta" else "",
    settings={"max_tokens": 1000},
)
RESPONSES = Door(
    "responses",
    "input",
    lambda answer: answer["output"][0]["content"][0]["text"],
    lambda event: event["delta"] if event["type"] == "response.output_text.delta" else "",
)


class ResentConversation:
    """A history that is sent whole. Each answer must show that the model got all of it."""

    def __init__(self, door: Door, http: aiohttp.ClientSession, server: Server, *, stream: bool) -> None:
        self._door = door
        self._http = http
        self._server = server
        self._stream = stream
        self._messages: list[dict[str, str]] = []

    async def say(self, text: str) -> Reply:
        door, server = self._door, self._server
        self._messages.append({"role": "user", "content": text})
        request = {"model": server.model, "stream": self._stream, door.history_field: self._messages}
        reply = await timed_post(
            self._http, f"{server.url}/{door.path}", orjson.dumps(door.settings | request)
        )
        if self._stream:
            answer = "".join(map(door.text_of_event, events_of(reply.body)))
        else:
            answer = door.text_of_answer(orjson.loads(reply.body))
        require_whole_history(server, self._messages, answer)
        self._messages.append({"role": "assistant", "content": answer})
        return reply
