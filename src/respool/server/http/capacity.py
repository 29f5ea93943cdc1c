"""What callers' requests may hold at once, and how that is shared. Those without a caller take none of it."""

import logging
import math
import time
from collections import Counter
from dataclasses import dataclass

from respool.config import Settings
from respool.errors import Overloaded

log = logging.getLogger(__name__)

# The request's `Claim`, in its scope.
CLAIM = "respool.claim"
# How many bodies of the largest size may be held at once.
MAX_BODIES = 4
MIN_BODY_BYTES = 2**28
# A caller gets no more once it holds this many times what is free: three quarters, if it is alone.
_SHARE = 3
_WARN_EVERY_SECONDS = 60


class RareWarning:
    """A line for the log, which a flood cannot repeat more than once a minute."""

    def __init__(self, message: str) -> None:
        self._message = message
        self._last = -math.inf

    def log(self) -> None:
        if time.monotonic() - self._last >= _WARN_EVERY_SECONDS:
            self._last = time.monotonic()
            log.warning(self._message)


class Pool:
    """An amount that callers share, so that the greediest is refused first. An `owner` is a key's, or None."""

    def __init__(self, size: int, what: str) -> None:
        self._free = size
        self._held: Counter[int | None] = Counter()
        self._what = what
        self._warning = RareWarning(f"Answering 429: too many {what}.")

    def require(self, owner: int | None, amount: int) -> None:
        if amount > self._free or self._held[owner] + amount - 1 >= _SHARE * (self._free - amount + 1):
            self._warning.log()
            whose = "The server has" if amount > self._free else "You have"
            raise Overloaded(f"{whose} too many {self._what}. Try again soon.", code="overloaded")

    def take(self, owner: int | None, amount: int) -> None:
        if amount:
            self.require(owner, amount)
            self._held[owner] += amount
            self._free -= amount

    def give_back(self, owner: int | None, amount: int) -> None:
        self._held[owner] -= amount
        self._free += amount


@dataclass(slots=True)
class Claim:
    """The bytes that one request holds."""

    pool: Pool
    owner: int | None
    size: int = 0

    def expect(self, size: int) -> None:
        """Refuse early what would not fit now. Nothing is set aside for it, since it may never come."""
        if size:
            self.pool.require(self.owner, size)

    def grow(self, size: int) -> None:
        self.pool.take(self.owner, size)
        self.size += size

    def shrink(self, size: int) -> None:
        size = min(size, self.size)
        self.pool.give_back(self.owner, size)
        self.size -= size


class Capacity:
    """A server's room for requests and for their bodies."""

    def __init__(self, settings: Settings) -> None:
        self._requests = Pool(settings.max_requests, "requests under way (`max_requests`)")
        body_bytes = max(MAX_BODIES * settings.max_body_bytes, MIN_BODY_BYTES)
        self._bytes = Pool(body_bytes, "bytes of requests under way")

    def admit(self, owner: int | None) -> Claim:
        self._requests.take(owner, 1)
        return Claim(self._bytes, owner)

    def release(self, claim: Claim) -> None:
        claim.shrink(claim.size)
        self._requests.give_back(claim.owner, 1)
