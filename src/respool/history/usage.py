"""What model calls used and cost."""

from decimal import Decimal
from typing import Literal

from respool.history.immutable import immutable
from respool.safe_json import JsonObject, as_count

Purpose = Literal["turn", "summary", "embedding", "child"]


@immutable
class Usage:
    """Token counts in buckets that do not overlap, except that `reasoning` is a part of `output`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    @property
    def prompt(self) -> int:
        """Everything that the model read, cached or not."""
        return self.input + self.cache_read + self.cache_write

    @property
    def counts(self) -> tuple[int, ...]:
        return self.input, self.cache_read, self.cache_write, self.output, self.reasoning

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
            self.reasoning + other.reasoning,
        )

    def beyond(self, other: "Usage") -> "Usage":
        """What is left of each bucket once `other` is taken out."""
        return Usage(*(max(own - taken, 0) for own, taken in zip(self.counts, other.counts, strict=True)))


def usd_text(usd: Decimal) -> str:
    """With no exponent, and no zeros at its end."""
    return f"{usd.normalize():f}"


def usage_of(counts: JsonObject, *names: str) -> Usage | None:
    """Read the counts that `names` give for `Usage`'s fields, in order. All zeros mean that none was reported."""
    found = [as_count(counts.get(name)) for name in names]
    return Usage(*found) if any(found) else None


@immutable
class Terms:
    """What sets a call's price besides its model and its `Usage`. None is the standard speed or tier.

    `cache_write_1h` is the part of the cache writes that is kept for an hour. Where the counts are a sum of
    several prompts, `longest_prompt` decides on the rate for long contexts, and is 0 if unknown. A call that
    `may_be_free` has no known price.
    """

    cache_write_1h: int = 0
    web_searches: int = 0
    speed: str | None = None
    service_tier: str | None = None
    is_us_only: bool = False
    longest_prompt: int | None = None
    may_be_free: bool = False


STANDARD = Terms()


@immutable
class Inference:
    """One model's work, as it was reported. A request may hold several, and each is billed as a call."""

    model: str
    usage: Usage | None
    terms: Terms = STANDARD
    purpose: Purpose = "turn"


@immutable
class Charge:
    """A row of the ledger: one real model call, or an imported total of `calls` of them.

    With 0 `calls`, it is what a call in an earlier row has used since. The `terms` are not stored.
    None means unknown, which is not zero. `cost_usd` is by our prices, and a `recorded_cost_usd` from the
    source wins over it. `created_at` and `agent` default to the time and the agent that it is recorded with.
    A call that ended before its provider's last count has `seen_output`: our own count, for budgets only.
    """

    model: str
    usage: Usage | None = None
    cost_usd: Decimal | None = None
    purpose: Purpose = "turn"
    calls: int | None = 1
    created_at: int | None = None
    agent: str | None = None
    recorded_cost_usd: Decimal | None = None
    terms: Terms = STANDARD
    seen_output: int | None = None
