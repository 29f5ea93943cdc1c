"""A circuit breaker: it leaves a route alone for a while once that keeps failing."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from respool.models.errors import ModelError

log = logging.getLogger(__name__)

FAILURES_TO_OPEN = 3
# How often the cooldown doubles while its probes fail.
MAX_DOUBLINGS = 4


class Breaker:
    """The health of one route. While it is open, calls go elsewhere. After a cooldown, one call probes it."""

    def __init__(self, name: str, cooldown_seconds: float) -> None:
        self._name = name
        self._cooldown_seconds = cooldown_seconds
        self._failures = 0
        self._doublings = 0
        self._open_until: float | None = None
        self._is_probing = False

    @property
    def is_open(self) -> bool:
        return self._open_until is not None

    @property
    def admits(self) -> bool:
        return self._open_until is None or (time.monotonic() >= self._open_until and not self._is_probing)

    @contextmanager
    def call(self) -> Iterator[None]:
        """Learn from how a call ends. A provider that refuses a request for its content is at work."""
        is_probe = self.is_open and self.admits
        self._is_probing |= is_probe
        try:
            yield
        except ModelError as error:
            if error.fault.is_outage:
                self._fail(error, is_probe)
            else:
                self._close()
            raise
        else:
            self._close()
        finally:
            self._is_probing &= not is_probe

    def _fail(self, error: ModelError, is_probe: bool) -> None:
        self._failures += 1
        if is_probe:
            self._doublings = min(self._doublings + 1, MAX_DOUBLINGS)
        # Silence costs each caller minutes, so once is enough.
        is_down = self._failures >= FAILURES_TO_OPEN or error.provider_status == HTTPStatus.GATEWAY_TIMEOUT
        cooldown = self._cooldown_seconds * 2**self._doublings if is_down else 0
        asked = min(error.retry_after or 0, self._cooldown_seconds * 2**MAX_DOUBLINGS)
        seconds = max(cooldown, asked)
        if seconds:
            if not self.is_open:
                log.warning("%s is left alone for %.0f seconds. %s", self._name, seconds, error.message)
            self._open_until = time.monotonic() + seconds

    def _close(self) -> None:
        if self.is_open:
            log.warning("%s answers again.", self._name)
        self._failures = self._doublings = 0
        self._open_until = None
