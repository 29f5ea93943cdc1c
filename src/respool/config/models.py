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
    """Its base URL."""
    wire: WireName | None = None
    """The protocol that it speaks."""
    key_env: str | None = None
    """The variable that holds its API key."""
    dialect: Literal["generic", "openai", "deepseek", "gemini", "mistral", "llama.cpp", "ollama"] | None = (
        None
    )
    """Which rules a chat server has about call ids, turn order and fields. By default it is guessed."""


class PriceSettings(Section):
    """US dollars for a million tokens."""

    input: Price
    """Tokens read."""
    output: Price
    """Tokens written."""
    cache_read: Price | None = None
    """Tokens read from the cache. By default, `input`."""
    cache_write: Price | None = None
    """Tokens written to the cache. By default, `input`."""
    cache_write_1h: Price | None = None
    """Those that are kept for an hour. By default, `cache_write`."""
    web_searches: Price = Decimal(0)
    """The price of a thousand searches."""


class ModelSettings(Section):
    context_window: Window | None = None
    """Its window, in tokens."""
    price: PriceSettings | None = None
    fallbacks: list[Annotated[str, Field(min_length=1)]] = []
    """The models to try, in order, when this one is down."""


class CompactionSettings(Section):
    """When to compact and how far, as shares of the window less the instructions, tools and room for the answer."""

    threshold: float = Field(0.85, ge=0.1, le=1)
    """The share at which a history is compacted; 0.1 to 1."""
    target: float = Field(0.4, ge=0.05)
    """The share to aim for; from 0.05 to 0.8 of `threshold`."""
    model: str | None = None
    """The model that writes summaries. By default, the session's."""
    pause_seconds: float = Field(60, ge=0)
    """How long a session leaves the summariser alone after it failed."""

    @model_validator(mode="after")
    def _leave_a_gap(self) -> Self:
        if self.target > self.threshold * 0.8:
            raise ValueError("`target` must be at most 0.8 of `threshold`, or every turn would compact")
        return self
