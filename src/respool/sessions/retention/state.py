"""What clean-ups share. Losing it loses nothing: what is left to do is in the database."""

import asyncio
from dataclasses import dataclass, field

from respool.tasks import Bell


@dataclass(slots=True)
class Cleaning:
    """`has_leftovers` means that a sweep is owed: something was deleted, or the last one could not finish."""

    one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)
    bell: Bell = field(default_factory=Bell)
    has_leftovers: bool = False

    def soon(self) -> None:
        self.has_leftovers = True
        self.bell.ring()
