"""What each turn of a chain cost one server."""

from dataclasses import dataclass, field
from statistics import fmean, median

from .meters import cpu_seconds
from .servers import Server


@dataclass(frozen=True, slots=True)
class Turn:
    number: int
    cpu_seconds: float
    latency_seconds: float


@dataclass(slots=True)
class Costs:
    server: Server
    _turns: list[Turn] = field(default_factory=list)
    _clock: float = field(init=False)

    def __post_init__(self) -> None:
        self._clock = cpu_seconds(self.server.pid)

    def record(self, number: int, latency_seconds: float) -> None:
        """A turn is charged all the CPU since the last one, so work that is put off still counts."""
        before, self._clock = self._clock, cpu_seconds(self.server.pid)
        self._turns.append(Turn(number, self._clock - before, latency_seconds))

    def mean_cpu_ms(self, numbers: range) -> float:
        return 1000 * fmean(turn.cpu_seconds for turn in self._turns if turn.number in numbers)

    def median_latency_ms(self, numbers: range) -> float:
        return 1000 * median(turn.latency_seconds for turn in self._turns if turn.number in numbers)
