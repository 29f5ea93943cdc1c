"""What we know of each model: what was configured, what is published, and what its refusals taught us."""

import asyncio
from dataclasses import dataclass, replace

from respool.config import ModelSettings, Settings
from respool.models import catalog, dialects
from respool.models.dialects import DIALECTS, Dialect
from respool.models.embedded import EmbeddedModels
from respool.models.providers import LOCAL, Provider, Route
from respool.models.transport import Transport
from respool.models.wires import WIRES
from respool.safe_json import JsonObject, as_count, as_object, as_objects

# Callers choose model names, so there is a bound on how many we remember.
_MAX_PROFILES = 1000


@dataclass(slots=True)
class Profile:
    """A model's dialect, price and window."""

    dialect: Dialect
    price: catalog.Pricer
    stated_window: int | None = None  # what somebody said it is
    guessed_window: int | None = None  # what the model's behaviour suggests
    input_cap: int | None = None  # the longest prompt, where that is less than the window
    has_configured_price: bool = False

    @property
    def window(self) -> int | None:
        return _lowest(self.stated_window, self.guessed_window)

    def learn_window(self, tokens: int, *, is_stated: bool) -> None:
        if is_stated:
            self.stated_window = _lowest(self.stated_window, tokens)
        else:
            self.guessed_window = _lowest(self.guessed_window, tokens)


class Profiles:
    """Builds each route's profile on first use, and caches it."""

    def __init__(self, settings: Settings, transport: Transport, embedded: EmbeddedModels) -> None:
        self._settings = settings
        self._transport = transport
        self._embedded = embedded
        self._profiles: dict[str, Profile] = {}

    async def of(self, route: Route) -> Profile:
        if profile := self._profiles.get(route.id):
            return profile
        profile = await self._build(route)
        if len(self._profiles) >= _MAX_PROFILES:
            del self._profiles[next(iter(self._profiles))]
        return self._profiles.setdefault(route.id, profile)

    def price_by_name(self, model: str) -> catalog.Pricer:
        """For a model that a provider called by itself. The listings were loaded for the route's own profile."""
        return catalog.price_by_name(self._settings, model)

    async def offered_by(self, provider: Provider) -> list[JsonObject]:
        """What `provider` says of the models that it has. Empty if it does not say."""
        headers = WIRES[provider.wire].headers(provider.key)
        listing = await self._transport.look_up(f"{provider.url}/models", headers)
        return as_objects(as_object(listing).get("data"))

    async def _build(self, route: Route) -> Profile:
        configured = self._settings.models.get(route.name) or ModelSettings()
        listing, card = await asyncio.gather(asyncio.to_thread(catalog.look_up, route), self._card(route))
        configured_window = configured.context_window or self._settings.context_window
        if route.provider.name == LOCAL:
            configured_window = _lowest(configured_window, _announced_window(card))
        return Profile(
            dialect=self._dialect(route, card),
            price=catalog.fixed_price(configured.price) if configured.price else listing.price,
            stated_window=configured_window or _announced_window(card) or listing.window,
            has_configured_price=configured.price is not None,
        )

    async def _card(self, route: Route) -> JsonObject:
        """The provider's own description of the model. A server with one model answers to any name."""
        if route.provider.name == LOCAL:
            return {"meta": {"n_ctx": (await self._embedded.engine(route.model)).context_window}}
        cards = await self.offered_by(route.provider)
        named = (card for card in cards if card.get("id") == route.model)
        return next(named, cards[0] if len(cards) == 1 else {})

    def _dialect(self, route: Route, card: JsonObject) -> Dialect:
        if route.provider.name == LOCAL and self._embedded.is_demo(route.model):
            # Left free, so small a model repeats its call until it runs out of tokens.
            return replace(DIALECTS["llama.cpp"], calls_in_parallel=False)
        return dialects.of(route, card)


def _announced_window(card: JsonObject) -> int | None:
    fields = ("context_length", "context_window", "max_model_len", "max_context_length", "max_input_tokens")
    counts = [as_object(card.get("meta")).get("n_ctx"), *map(card.get, fields)]
    return next((window for window in map(as_count, counts) if window), None)


def _lowest(*windows: int | None) -> int | None:
    return min(filter(None, windows), default=None)
