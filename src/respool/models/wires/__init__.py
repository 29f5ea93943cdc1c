"""The provider protocols. Each has a package that encodes requests and reads replies."""

from collections.abc import Callable
from dataclasses import dataclass

from respool.config import WireName
from respool.models.draft import Draft
from respool.models.request import Request, Verbatim
from respool.models.wires.anthropic.encode import encode as encode_anthropic
from respool.models.wires.anthropic.read import AnthropicReader
from respool.models.wires.anthropic.verbatim import encode as pass_on_anthropic
from respool.models.wires.base import StreamReader
from respool.models.wires.chat.encode import encode as encode_chat
from respool.models.wires.chat.read import ChatReader
from respool.models.wires.chat.verbatim import encode as pass_on_chat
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
    pass_on: Callable[[Request, WireTarget, Verbatim], bytes] | None = None  # if a door speaks it too


def encoded(name: WireName, request: Request, target: WireTarget) -> bytes:
    wire, verbatim = WIRES[name], request.setup.verbatim_on(name)
    if verbatim and wire.pass_on:
        return wire.pass_on(request, target, verbatim)
    return wire.encode(request, target)


def _bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def _anthropic_headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


WIRES: dict[WireName, Wire] = {
    "chat": Wire("/chat/completions", _bearer, encode_chat, ChatReader, pass_on_chat),
    "anthropic": Wire("/messages", _anthropic_headers, encode_anthropic, AnthropicReader, pass_on_anthropic),
    "responses": Wire("/responses", _bearer, encode_responses, lambda draft, _: ResponsesReader(draft)),
}
