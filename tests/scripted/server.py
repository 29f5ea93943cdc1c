"""The HTTP side of the provider, on a thread and an event loop of its own."""

import asyncio
import threading
from dataclasses import replace
from functools import partial

from aiohttp import web

from . import chat, embeddings, google
from .admission import check_key
from .playback import Playback, failure_response
from .request import Request
from .rules import Refused
from .script import Failure, Raw
from .usage import prompt_tokens, usage_of
from .wires import WIRES, Wire

HOST = "127.0.0.1"
MAX_BODY_BYTES = 100 * 1024 * 1024


def _embedded(reply, usage, request, provider):
    return embeddings.Answer(usage and replace(usage, output_tokens=0), request)


# A `Reply` says only how the vectors are delivered, and what they cost.
EMBEDDINGS = Wire("embeddings", "/v1/embeddings", _embedded, chat.error_body)
GOOGLE = Wire("google", "/v1beta/models/{model}:{method}", google.Answer, google.error_body)


class Server:
    def __init__(self, provider):
        self.provider = provider
        self.app = web.Application(client_max_size=MAX_BODY_BYTES)
        self.app.router.add_get("/v1/models", self._list_models)
        for wire in (*WIRES, EMBEDDINGS, GOOGLE):
            self.app.router.add_post(wire.path, partial(self._answer, wire))
        self.app.router.add_post("/v1/messages/count_tokens", self._count_tokens)
        self._playing = set()

    def start(self, port):
        """Start to listen, and return the base URL."""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="scripted-provider", daemon=True)
        self._thread.start()
        return self._run(self._listen(port))

    def stop(self):
        self.drop_unfinished()
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def drop_unfinished(self):
        self._run(self._cancel_playing())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self, port):
        self._runner = web.AppRunner(self.app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, HOST, port, backlog=1024).start()
        return f"http://{HOST}:{self._runner.addresses[0][1]}/v1"

    async def _cancel_playing(self):
        for task in self._playing:
            task.cancel()

    async def _list_models(self, http):
        provider = self.provider
        try:
            check_key(http.headers, provider.key)
        except Refused as refused:
            return failure_response(refused.failure, chat.error_body)
        common = {"object": "model", "created": chat.CREATED, "owned_by": "scripted"}
        if provider.announce_window:
            common["meta"] = {"n_ctx": provider.window}
        return web.json_response({"object": "list", "data": [{"id": id} | common for id in provider.models]})

    async def _answer(self, wire, http):
        request = Request(wire.name, http.headers, await http.read(), in_path=dict(http.match_info))
        step = self.provider.receive(request, wire.vendor(self.provider))
        if isinstance(step, Failure):
            return failure_response(step, wire.error_body)
        playback = Playback(http, request)
        self._playing.add(asyncio.current_task())
        try:
            await self._play(playback, step, wire)
        except ConnectionError:
            self.provider.note_disconnect(request)
        except asyncio.CancelledError:
            if http.transport is None:  # otherwise it is the provider that gave up
                self.provider.note_disconnect(request)
            raise
        finally:
            self._playing.discard(asyncio.current_task())
        return playback.response

    async def _count_tokens(self, http):
        request = Request("anthropic", http.headers, await http.read(), await http.json())
        request.input_tokens = prompt_tokens(request, self.provider.token_scale)
        self.provider.counted.append(request)
        return web.json_response({"input_tokens": request.input_tokens})

    async def _play(self, playback, step, wire):
        if isinstance(step, Raw):
            await playback.raw(step)
            return
        usage = usage_of(step, playback.request.input_tokens, self.provider.token_scale)
        await playback.reply(step, wire.answer(step, usage, playback.request, self.provider), wire.error_body)
