"""The provider as the benchmarks' model: it answers at once, and costs as little as it can."""

import random

from aiohttp import web

from .prose import prose
from .provider import Provider
from .request import Request
from .rules import parse
from .script import Reply
from .usage import BYTES_PER_TOKEN

REPLY_BYTES = 400


class InstantProvider(Provider):
    recording = True
    checking = True
    chunk = None
    delay = 0

    def __init__(self, **settings):
        super().__init__(**settings)
        self._server.app.router.add_get("/stats", self._stats)
        self._random = random.Random(0)
        self._calls = 0
        self._last = Request("chat", {}, b"")

    def admit(self, request, vendor):
        if self.checking:
            super().admit(request, vendor)
        else:
            request.body = parse(request.raw)

    def record(self, request):
        self._calls += 1
        self._last = request
        if self.recording:
            super().record(request)

    def respond(self, request):
        text = prose(self._random, REPLY_BYTES)
        tokens = len(request.raw) // BYTES_PER_TOKEN
        return Reply(text, input_tokens=tokens, chunk=self.chunk, delay=self.delay)

    async def _stats(self, http):
        sizes = {"last_bytes": len(self._last.raw), "last_messages": len(self._last.messages)}
        return web.json_response({"calls": self._calls} | sizes)
