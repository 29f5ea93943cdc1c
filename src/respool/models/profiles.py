"""What we know of each model: what was configured, what is published, and what its refusals taught us."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any
from urllib.parse import urlencode

from respool.config import ModelSettings, Settings
from respool.models import catalog, dialects, ollama
from respool.models.dialects import DIALECTS, Dialect
from respool.models.embedded import EmbeddedModels
from respool.models.errors import ModelError
from respool.models.providers import LOCAL, Provider, Route
from respool.models.transport import Transport
from respool.models.wires import WIRES
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text

log = logging.getLogger(__name__)

# Callers choose model names, so there is a bound on how many we remember.
_MAX_PROFILES = 1000
_MAX_PAGES = 50
_LISTING_SECONDS = 10
# The pause before a provider that gave no description is asked again. It doubles each time.
FIRST_PAUSE_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 60
# How long turns wait for that, and only if the last answer came as quickly.
_QUICK_SECONDS = 0.25
# How long they wait for Ollama to load a model, once.
_LOAD_SECONDS = 60

_WINDOW_FIELDS = (
    "context_length",
    "context_window",
    "max_model_len",
    "max_context_length",
    "max_context_window_tokens",
)
_INPUT_FIELDS = ("max_input_tokens", "max_prompt_tokens")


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


@dataclass(slots=True)
class _Entry:
    """A route's profile, and how far we are with asking its provider about the model."""

    profile: Profile
    published_window: int | None
    is_described: bool = False
    asking: asyncio.Task[None] | None = None
    # In the monotonic clock's time. Turns wait for `asking` until `wait_until`, which is set from `patience`.
    ask_at: float = 0
    wait_until: float = 0
    patience: float = _LISTING_SECONDS
    pause: float = 0
    has_waited_for_load: bool = False


class Profiles:
    """Builds each route's profile on first use, and completes it once the provider has described the model."""

    def __init__(self, settings: Settings, transport: Transport, embedded: EmbeddedModels) -> None:
        self._settings = settings
        self._transport = transport
        self._embedded = embedded
        self._entries: dict[str, _Entry] = {}

    async def of(self, route: Route) -> Profile:
        """Only a route's first use waits for a provider that is silent."""
        entry = self._entries.get(route.id) or await self._add(route)
        if not entry.is_described:
            await self._ask_if_due(route, entry)
        return entry.profile

    def known_window(self, route: Route) -> int | None:
        """As far as it is known without asking a provider or loading a model."""
        entry = self._entries.get(route.id)
        return entry.profile.window if entry else self._configured_window(route)

    def price_by_name(self, model: str) -> catalog.Pricer:
        """For a model that a provider called by itself. The listings were loaded for the route's own profile."""
        return catalog.price_by_name(self._settings, model)

    async def offered_by(self, provider: Provider) -> list[JsonObject]:
        """What `provider` says of the models that it has. Empty if it does not say."""
        cards, _ = await self._cards(provider)
        return cards

    async def _add(self, route: Route) -> _Entry:
        engine = await self._embedded.engine(route.model) if route.provider.name == LOCAL else None
        price = self._configured(route).price
        listing = await asyncio.to_thread(catalog.look_up, route)
        window, input_cap = self._limits(route, {}, listing.window)
        profile = Profile(
            dialect=self._dialect(route, {}),
            price=catalog.fixed_price(price) if price else listing.price,
            stated_window=window,
            input_cap=input_cap,
            has_configured_price=price is not None,
        )
        entry = _Entry(profile, listing.window)
        if engine:
            self._describe(route, entry, {}, engine.context_window)
        if len(self._entries) >= _MAX_PROFILES:
            del self._entries[next(iter(self._entries))]
        return self._entries.setdefault(route.id, entry)

    async def _ask_if_due(self, route: Route, entry: _Entry) -> None:
        now = time.monotonic()
        if entry.asking is None or (entry.asking.done() and now >= entry.ask_at):
            entry.wait_until = now + entry.patience
            entry.asking = self._transport.background.start(self._ask(route, entry))
        while not entry.asking.done() and time.monotonic() < entry.wait_until:
            await asyncio.wait([entry.asking], timeout=entry.wait_until - time.monotonic())

    async def _ask(self, route: Route, entry: _Entry) -> None:
        began = time.monotonic()
        with suppress(ModelError):
            cards, is_final = await self._cards(route.provider)
            if await ollama.serves(self._transport, route.provider, cards):
                await self._ask_ollama(route, entry, cards)
            elif is_final:
                self._describe(route, entry, _card_of(route.model, cards))
        now = time.monotonic()
        entry.pause = min(2 * entry.pause or FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS)
        entry.ask_at = now + entry.pause
        entry.patience = _QUICK_SECONDS if now - began < _QUICK_SECONDS else 0

    async def _ask_ollama(self, route: Route, entry: _Entry, cards: list[JsonObject]) -> None:
        name = ollama.full_name(route.model)
        card = next((card for card in cards if ollama.full_name(card["id"]) == name), None)
        if card is None:  # it may yet be pulled
            return
        if not entry.has_waited_for_load:
            entry.has_waited_for_load = True
            entry.wait_until = time.monotonic() + _LOAD_SECONDS
        window = await ollama.window(self._transport, route)
        self._describe(route, entry, card, window)
        if window and (window <= ollama.SMALLEST_DEFAULT or window < (self._configured_window(route) or 0)):
            log.warning(
                "Ollama gives %s a window of only %d tokens. For more, start it with OLLAMA_CONTEXT_LENGTH set, "
                "and restart Respool.",
                route.model,
                window,
            )

    async def _cards(self, provider: Provider) -> tuple[list[JsonObject], bool]:
        """The provider's descriptions of its models, and whether asking again would bring no more."""
        url, headers = f"{provider.url}/models", WIRES[provider.wire].headers(provider.key)
        cards: list[JsonObject] = []
        after = ""
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                for _ in range(_MAX_PAGES):
                    query = f"?{urlencode({'after_id': after})}" if after else ""
                    page = as_object(await self._transport.look_up(url + query, headers))
                    cards += as_objects(page.get("data"))
                    last = as_text(page.get("last_id"))
                    if not page.get("has_more") or last in ("", after):
                        break
                    after = last
        except (ModelError, TimeoutError):
            return cards, False
        return cards, bool(cards) or "data" not in page  # an empty list is that of a server with no model yet

    def _describe(
        self, route: Route, entry: _Entry, card: JsonObject, loaded_window: int | None = None
    ) -> None:
        """Add what the provider says to the profile, and keep what refusals have taught meanwhile."""
        profile = entry.profile
        assumed, _ = self._limits(route, {}, entry.published_window)
        learnt = profile.stated_window if profile.stated_window != assumed else None
        window, profile.input_cap = self._limits(route, card, loaded_window or entry.published_window)
        # No setting can raise the window that a model was loaded with.
        profile.stated_window = _lowest(window, loaded_window, learnt)
        lessons = _differences(profile.dialect, self._dialect(route, {}))
        # A copy, since a call that is under way writes back the dialect that it began with.
        entry.profile = replace(profile, dialect=replace(self._dialect(route, card), **lessons))
        entry.is_described = True

    def _limits(
        self, route: Route, card: JsonObject, published_window: int | None
    ) -> tuple[int | None, int | None]:
        """The window and the input cap. A configured window takes the place of both."""
        if configured := self._configured_window(route):
            return configured, None
        facts = card | as_object(as_object(card.get("capabilities")).get("limits"))
        announced = as_count(as_object(card.get("meta")).get("n_ctx")) or _first_count(facts, _WINDOW_FIELDS)
        announced_cap = _first_count(facts, _INPUT_FIELDS)
        window = announced or announced_cap or published_window
        cap = announced_cap or catalog.input_cap(route.model, window)
        return window, cap if cap and window and cap < window else None

    def _configured(self, route: Route) -> ModelSettings:
        return self._settings.models.get(route.name) or ModelSettings()

    def _configured_window(self, route: Route) -> int | None:
        return self._configured(route).context_window or self._settings.context_window

    def _dialect(self, route: Route, card: JsonObject) -> Dialect:
        if route.provider.name == LOCAL and self._embedded.is_demo(route.model):
            # Left free, so small a model repeats its call until it runs out of tokens.
            return replace(DIALECTS["llama.cpp"], calls_in_parallel=False)
        return dialects.of(route, card)


def _card_of(model: str, cards: list[JsonObject]) -> JsonObject:
    """The provider's own description of the model. A server with one model answers to any name."""
    by_id = {as_text(card.get("id")).removeprefix("models/"): card for card in cards}
    named = by_id.get(model) or by_id.get(catalog.listed_name(model))
    return named or (cards[0] if len(cards) == 1 else {})


def _first_count(facts: JsonObject, names: tuple[str, ...]) -> int | None:
    return next(filter(None, (as_count(facts.get(name)) for name in names)), None)


def _differences(dialect: Dialect, base: Dialect) -> dict[str, Any]:
    values = {field.name: getattr(dialect, field.name) for field in fields(dialect)}
    return {name: value for name, value in values.items() if value != getattr(base, name)}


def _lowest(*windows: int | None) -> int | None:
    return min(filter(None, windows), default=None)
