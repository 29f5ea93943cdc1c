"""A provider with a list of models of the test's own, in pages as Anthropic's, and with Ollama's own routes."""

from aiohttp import web

from .playback import wait_for
from .provider import Provider
from .server import Server

PAGE = 20


class ListingProvider(Provider):
    cards = ()
    listing_status = 200
    listing_gate = None  # holds the list back
    ollama_status = 404  # 200 makes it an Ollama, which loads each model with `window`

    def __init__(self, **settings):
        super().__init__(**settings)
        self._server = _ListingServer(self)
        self.listings = 0
        self.loaded = {}


class _ListingServer(Server):
    def __init__(self, provider):
        super().__init__(provider)
        self.app.router.add_get("/api/ps", self._running)
        self.app.router.add_post("/api/generate", self._load)

    async def _list_models(self, http):
        provider = self.provider
        provider.listings += 1
        if provider.listing_gate:
            await wait_for(provider.listing_gate)
        if provider.listing_status != 200:
            return web.Response(status=provider.listing_status)
        ids = [card["id"] for card in provider.cards]
        start = ids.index(http.query["after_id"]) + 1 if "after_id" in http.query else 0
        page = provider.cards[start : start + PAGE]
        last = page[-1]["id"] if page else None
        return web.json_response({"data": page, "has_more": start + PAGE < len(ids), "last_id": last})

    async def _running(self, http):
        models = [{"name": name, "context_length": size} for name, size in self.provider.loaded.items()]
        return web.json_response({"models": models}, status=self.provider.ollama_status)

    async def _load(self, http):
        name = (await http.json())["model"].lower()
        self.provider.loaded[name if ":" in name else f"{name}:latest"] = self.provider.window
        return web.json_response({"done": True, "done_reason": "load"}, status=self.provider.ollama_status)
