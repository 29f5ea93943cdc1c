"""Anthropic's Messages."""

from respool.models.draft import Draft
from respool.models.request import Request
from respool.models.wires.anthropic.encode import encode
from respool.models.wires.anthropic.read import AnthropicReader
from respool.models.wires.anthropic.thinking import stamp_of


class AnthropicWire:
    path = "/messages"
    encode = staticmethod(encode)

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def reader(self, draft: Draft, request: Request) -> AnthropicReader:
        return AnthropicReader(draft, stamp_of(request))
