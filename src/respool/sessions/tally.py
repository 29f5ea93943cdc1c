"""What this server has done since it started, for its metrics."""

from collections import Counter
from dataclasses import dataclass, field

from respool.history.usage import Charge, Usage


@dataclass(slots=True)
class Tally:
    """`runs` go by how they ended, and `calls` by their purpose."""

    runs: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)

    def count(self, charge: Charge) -> None:
        self.calls[charge.purpose] += 1
        self.usage += charge.usage or Usage()
