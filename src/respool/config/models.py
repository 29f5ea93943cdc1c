"""Settings for providers, models and compaction."""

from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from respool.config.base import BaseUrl, Section

WireName = Literal["chat", "anthropic", "responses"]
ProviderErrors = Literal["failed", "http"]
Window = Annotated[int, Field(ge=512)]
Price = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class ProviderSettings(Section):
    """A provider of your own, or changes to a preset."""

    url: BaseUrl | None = None
    wire: WireName | None = None
    key_env: str | None = None
    dialect: Literal["generic", "openai", "deepseek", "gemini", "mistral", "llama.cpp", "ollama"] | None = (
        None
    )


class PriceSettings(Section):
    """US dollars for a million tokens. The cache prices default to the input price.

    Writes that are kept for an hour default to `cache_write`. `web_searches` is the price of a thousand.
    """

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None
    cache_write_1h: Price | None = None
    web_searches: Price = Decimal(0)


class ModelSettings(Section):
    context_window: Window | None = None
    price: PriceSettings | None = None
    fallbacks: list[Annotated[str, Field(min_length=1)]] = []


class CompactionSettings(Section):
    """When to compact and how far, as shares of the window less the instructions, tools and room for the answer."""

    threshold: float = Field(0.85, ge=0.1, le=1)
    target: float = Field(0.4, ge=0.05)
    model: str | None = None
    pause_seconds: float = Field(60, ge=0)

    @model_validator(mode="after")
    def _leave_a_gap(self) -> Self:
        if self.target > self.threshold * 0.8:
            raise ValueError("`target` must be at most 0.8 of `threshold`, or every turn would compact")
        return self
