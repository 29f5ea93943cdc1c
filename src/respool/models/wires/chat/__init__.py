"""OpenAI's Chat Completions, and the many servers that imitate it."""

from respool.models.draft import Draft
from respool.models.request import Request
from respool.models.wires.base import bearer
from respool.models.wires.chat.encode import encode
from respool.models.wires.chat.read import ChatReader


class ChatWire:
    path = "/chat/completions"
    headers = staticmethod(bearer)
    encode = staticmethod(encode)

    def reader(self, draft: Draft, request: Request) -> ChatReader:
        return ChatReader(draft)
