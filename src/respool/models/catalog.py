"""What is published about a model: its prices and its window. The config overrides both."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Protocol

from respool.config import PriceSettings, Settings
from respool.history.usage import STANDARD, Terms, Usage
from respool.models.providers import Route

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Anthropic's multiples of the prices of tokens, which genai-prices lacks.
_US_ONLY = Decimal("1.1")
_FAST = {"claude-opus-4-6": 6, "claude-opus-4-7": 6}
# OpenRouter's suffixes that choose how a model is served. Its others, such as `:free`, name models of their own.
_ROUTING_SUFFIX = re.compile(r":(nitro|floor|exacto|online)(?=:|$)")
_GPT_5_OR_LATER = re.compile(r"\bgpt-[5-9]\b", re.IGNORECASE)
# By window. OpenAI keeps 128,000 tokens of it for the answer, and genai-prices rounds the larger one for some models.
_GPT_INPUT_CAPS = {400_000: 272_000, 1_000_000: 922_000, 1_050_000: 922_000}

# The rates of a listing, by their names in genai-prices.
_Rates = tuple[tuple[str, Decimal], ...]


class Pricer(Protocol):
    """Gives the cost of a call, or None if it is unknown. `at` is its time in epoch milliseconds, by default now."""

    def __call__(self, usage: Usage, terms: Terms = STANDARD, at: int | None = None) -> Decimal | None: ...


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    """A model's published price and window. Either may be unknown."""

    price: Pricer
    window: int | None = None


def fixed_price(rates: PriceSettings) -> Pricer:
    """The rates hold at any speed, in any tier and in any place."""
    cache_read = rates.input if rates.cache_read is None else rates.cache_read
    cache_write = rates.input if rates.cache_write is None else rates.cache_write
    cache_write_1h = cache_write if rates.cache_write_1h is None else rates.cache_write_1h

    def price(usage: Usage, terms: Terms = STANDARD, at: int | None = None) -> Decimal:
        for_an_hour = min(terms.cache_write_1h, usage.cache_write)
        written = for_an_hour * cache_write_1h + (usage.cache_write - for_an_hour) * cache_write
        tokens = (
            usage.input * rates.input + usage.cache_read * cache_read + written + usage.output * rates.output
        )
        return tokens.scaleb(-6) + (terms.web_searches * rates.web_searches).scaleb(-3)

    return price


_FREE = fixed_price(PriceSettings(input=Decimal(0), output=Decimal(0)))


def _unknown_price(usage: Usage, terms: Terms = STANDARD, at: int | None = None) -> None:
    return None


def listed_name(name: str) -> str:
    """A model's name without Gemini's `models/` and without OpenRouter's routing suffixes."""
    return _ROUTING_SUFFIX.sub("", name.removeprefix("models/"))


def input_cap(name: str, window: int | None) -> int | None:
    """The longest prompt of a model with this window, if it is known to be less."""
    return _GPT_INPUT_CAPS.get(window or 0) if _GPT_5_OR_LATER.search(name) else None


def price_by_name(settings: Settings, name: str) -> Pricer:
    """For a model that we reach by no route of our own. Blocks like `look_up`."""
    configured = settings.models.get(name)
    return fixed_price(configured.price) if configured and configured.price else look_up_name(name).price


def look_up(route: Route) -> CatalogEntry:
    """The model's price and window. Blocks for a moment the first time, while genai-prices loads."""
    if route.provider.is_free:
        return CatalogEntry(_FREE)
    return look_up_name(route.model, route.provider.catalog, route.provider.url)


@lru_cache(maxsize=256)
def look_up_name(
    name: str, likely_provider: str | None = None, likely_url: str | None = None
) -> CatalogEntry:
    entry = _listed(listed_name(name), likely_provider, likely_url)
    suffixes = name.split(":")[1:]
    if "online" in suffixes:  # its searches cost extra, also with a free model, and are not counted for us
        return replace(entry, price=_unknown_price)
    return replace(entry, price=_FREE) if "free" in suffixes else entry


def _listed(name: str, likely_provider: str | None, likely_url: str | None) -> CatalogEntry:
    import genai_prices

    snapshot = genai_prices.data_snapshot.get_snapshot()
    # genai-prices tells the maker of most models by their names, but not of these.
    maker = "openai" if name.startswith("text-embedding-") else None
    for provider_id, url in ((likely_provider, likely_url), (maker, None)):
        try:
            _, model = snapshot.find_provider_model(name, None, provider_id, url)
        except LookupError:
            continue
        return CatalogEntry(partial(_listed_price, model), model.context_window)
    return CatalogEntry(_unknown_price)


def _listed_price(
    model: "ModelInfo", usage: Usage, terms: Terms = STANDARD, at: int | None = None
) -> Decimal | None:
    moment = datetime.fromtimestamp(at / 1000, UTC) if at else datetime.now(UTC)
    context = _context_of(terms)
    factor = _US_ONLY if terms.is_us_only else Decimal(1)
    if terms.speed == "fast" and model.id in _FAST:
        factor *= _FAST[model.id]
        del context["speed"]
    rates = _rates(model, moment, context)
    if rates is None or terms.may_be_free:
        return None
    per_thousand = vars(rates).get("web_searches_kcount")
    if terms.web_searches and not isinstance(per_thousand, Decimal):
        return None
    flat = _rates_for_prompt(rates, usage.prompt if terms.longest_prompt is None else terms.longest_prompt)
    tokens = _price_of_tokens(flat, usage, min(terms.cache_write_1h, usage.cache_write))
    if tokens is None:
        return None
    return tokens * factor + Decimal(max(terms.web_searches, 0) * (per_thousand or 0)).scaleb(-3)


def _price_of_tokens(rates: _Rates, usage: Usage, for_an_hour: int) -> Decimal | None:
    import genai_prices

    if plain := _plain_price(rates):
        return plain(usage, Terms(for_an_hour))
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=for_an_hour or None,
        output_tokens=usage.output,
    )
    try:
        return genai_prices.types.ModelPrice(**dict(rates)).calc_price(counts)["total_price"]
    except ValueError:  # the listing prices something that these counts do not tell apart
        return None


@lru_cache(maxsize=256)
def _plain_price(rates: _Rates) -> Pricer | None:
    """For a listing that prices no other kinds of tokens than we count. genai-prices takes twenty times as long."""
    named = {
        name.removesuffix("_mtok"): rate for name, rate in rates if not name.endswith("_searches_kcount")
    }
    is_plain = {"input", "output"} <= named.keys() <= PriceSettings.model_fields.keys()
    return fixed_price(PriceSettings.model_construct(None, **named)) if is_plain else None


def _context_of(terms: Terms) -> dict[str, str]:
    """The speed and tier, in the words of genai-prices."""
    tier = "processing" if terms.service_tier == "batch" else "service_tier"
    named = {"speed": terms.speed, tier: terms.service_tier}
    return {name: value for name, value in named.items() if value}


def _rates(model: "ModelInfo", moment: datetime, context: dict[str, str]) -> "ModelPrice | None":
    """None if the listing lacks this speed or tier. It dates those by when it checked them, not by their start."""
    if not context:
        return model.get_prices(moment)
    variants = [each for each in model.price_variants or () if each.when == context]
    for time in (moment, datetime.now(UTC)):
        if any(each.constraint is None or each.constraint.active(time) for each in variants):
            return model.get_prices(time, context)
    return None


def _rates_for_prompt(rates: "ModelPrice", prompt: int) -> _Rates:
    """The rates of a prompt of this length. genai-prices would take a sum of prompts for one long one."""
    from genai_prices.types import TieredPrices

    flat = {}
    for name, rate in vars(rates).items():
        flat[name] = rate
        if isinstance(rate, TieredPrices):
            flat[name] = next((tier.price for tier in reversed(rate.tiers) if prompt > tier.start), rate.base)
    return tuple((name, rate) for name, rate in flat.items() if rate is not None)
