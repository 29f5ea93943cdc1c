"""What a run is doing between its entries. It is shown while it lasts, and never stored."""

import time
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Retry:
    """A model call failed and is made again. `attempt` counts from 1 for the first retry.

    `max_attempts` and `wait_seconds` are None where an agent does not report them.
    """

    reason: str
    attempt: int
    max_attempts: int | None = None
    wait_seconds: float | None = None
    since: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float | None:
        if self.wait_seconds is None:
            return None
        return max(self.since + self.wait_seconds - time.monotonic(), 0)


@dataclass(frozen=True, slots=True)
class OutputTail:
    """The last lines that a running command has printed."""

    call_id: str
    command: str
    text: str
