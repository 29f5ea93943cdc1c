"""The provider protocols. Each has a package that encodes requests and reads replies."""

from collections.abc import Callable
from dataclasses import dataclass

from respool.config import WireName
from respool.models.draft import Draft
from respool.models.request import Request
from respool.models.wires.anthropic.encode import encode as encode_anthropic
from respool.models.wires.anthropic.read import AnthropicReader
from respool.models.wires.base import StreamReader
from respool.models.wires.chat.encode import encode as encode_chat
from respool.models.wires.chat.read import ChatReader
from respool.models.wires.responses.encode import encode as encode_responses
from respool.models.wires.responses.read import ResponsesReader
from respool.models.wires.turns import WireTarget


@dataclass(frozen=True, slots=True)
class Wire:
    """One provider protocol: where a request goes, how it is written, and how its reply is read."""

    path: str
    headers: Callable[[str | None], dict[str, str]]
    encode: Callable[[Request, WireTarget], bytes]
    reader: Callable[[Draft, Request], StreamReader]


def _bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def _anthropic_headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


WIRES: dict[WireName, Wire] = {
    "chat": Wire("/chat/completions", _bearer, encode_chat, lambda draft, _: ChatReader(draft)),
    "anthropic": Wire("/messages", _anthropic_headers, encode_anthropic, AnthropicReader),
    "responses": Wire("/responses", _bearer, encode_responses, lambda draft, _: ResponsesReader(draft)),
}
