"""A key's rate limits. Each is a leaky bucket that holds a minute's worth, and drains in a minute."""

from dataclasses import dataclass, replace
from typing import Literal

RateKind = Literal["requests", "tokens"]

_MINUTE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Bucket:
    """How much of a `limit` for each minute is in use."""

    limit: int
    level: float

    @property
    def remaining(self) -> int:
        return max(int(self.limit - self.level), 0)

    @property
    def seconds_to_room(self) -> float:
        """Until one more fits. 0 if it does now."""
        return max(self.level + 1 - self.limit, 0) * _MINUTE_SECONDS / self.limit

    @property
    def seconds_to_empty(self) -> float:
        return self.level * _MINUTE_SECONDS / self.limit

    def drained(self, seconds: float) -> "Bucket":
        return replace(self, level=max(self.level - max(seconds, 0) * self.limit / _MINUTE_SECONDS, 0))

    def filled(self, amount: float) -> "Bucket":
        return replace(self, level=self.level + amount)


Rates = dict[RateKind, Bucket]
