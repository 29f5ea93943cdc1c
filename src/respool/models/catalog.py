"""What is published about a model: its prices and its window. The config overrides both."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from respool.config import PriceSettings
from respool.history.usage import Usage
from respool.models.providers import Route

Pricer = Callable[[Usage], Decimal | None]


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    """A model's published price and window. Either may be unknown."""

    price: Pricer = lambda usage: None
    window: int | None = None


def fixed_price(rates: PriceSettings) -> Pricer:
    cache_read = rates.input if rates.cache_read is None else rates.cache_read
    cache_write = rates.input if rates.cache_write is None else rates.cache_write

    def price(usage: Usage) -> Decimal:
        cached = usage.cache_read * cache_read + usage.cache_write * cache_write
        return (usage.input * rates.input + cached + usage.output * rates.output).scaleb(-6)

    return price


def look_up(route: Route) -> CatalogEntry:
    """The model's price and window. Blocks for a moment the first time, while genai-prices loads."""
    if route.provider.is_free:
        return CatalogEntry(lambda usage: Decimal(0))
    return look_up_name(route.model, route.provider.catalog, route.provider.url)


def look_up_name(
    name: str, likely_provider: str | None = None, likely_url: str | None = None
) -> CatalogEntry:
    import genai_prices

    snapshot = genai_prices.data_snapshot.get_snapshot()
    for provider_id, url in ((likely_provider, likely_url), (None, None)):
        try:
            provider, model = snapshot.find_provider_model(name, None, provider_id, url)
            break
        except LookupError:
            continue
    else:
        return CatalogEntry()

    def price(usage: Usage) -> Decimal | None:
        counts = genai_prices.Usage(
            input_tokens=usage.prompt,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
        )
        try:
            return model.calc_price(counts, provider).total_price
        except ValueError:  # the listing prices something that these counts do not tell apart
            return None

    return CatalogEntry(price, model.context_window)
