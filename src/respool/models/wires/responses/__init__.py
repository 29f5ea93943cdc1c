"""OpenAI's Responses, used without state: the history is ours, and the provider is asked to store none."""

from respool.models.draft import Draft
from respool.models.request import Request
from respool.models.wires.base import bearer
from respool.models.wires.responses.encode import encode
from respool.models.wires.responses.read import ResponsesReader


class ResponsesWire:
    path = "/responses"
    headers = staticmethod(bearer)
    encode = staticmethod(encode)

    def reader(self, draft: Draft, request: Request) -> ResponsesReader:
        return ResponsesReader(draft)
