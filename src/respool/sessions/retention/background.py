"""Clean-up in the background."""

import asyncio
import logging
import time

from respool.config.retention import RetentionSettings
from respool.sessions.retention.cleanup import Cleaner, CleanupRequest
from respool.store.db.errors import StorageUnavailable
from respool.store.gc import history

# Deletions come in bursts, and one sweep serves them all.
SETTLE_SECONDS = 2
_FIRST_SWEEP_SECONDS = 300
_HOUR = 3600

log = logging.getLogger(__name__)


class CleanupSchedule:
    """Sweeps after deletions and each hour, and enforces the policy or warns of it."""

    def __init__(self, cleaner: Cleaner, policy: RetentionSettings) -> None:
        self._cleaner = cleaner
        self._policy = policy
        self._next_sweep = time.monotonic() + _FIRST_SWEEP_SECONDS
        self._next_warning = 0.0

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            began = time.monotonic()
            try:
                await self._check()
            except StorageUnavailable as error:
                log.warning("Clean-up will be tried again. %s", error.message)
            except Exception:
                log.exception("Clean-up failed, and will be tried again. `respool doctor` checks the data.")
            took = time.monotonic() - began
            if await self._cleaner.sweeper.bell.wait(max(self._policy.check_every, took)):
                await asyncio.sleep(max(SETTLE_SECONDS, took))

    async def _check(self) -> None:
        cleaner, sweeper = self._cleaner, self._cleaner.sweeper
        if self._policy.mode == "enforce":
            if await cleaner.is_over_a_limit(self._policy):
                await self._enforce()
        elif time.monotonic() >= self._next_warning and await cleaner.is_over_a_limit(self._policy):
            await self._warn()
        is_due = sweeper.has_leftovers or time.monotonic() >= self._next_sweep
        deleted = await cleaner.db.read(history.erasable)
        if is_due or deleted:
            self._next_sweep = time.monotonic() + _HOUR
            async with sweeper.exclusively():
                await sweeper.sweep()

    async def _enforce(self) -> None:
        cleaned = await self._cleaner.clean_up(CleanupRequest(self._policy, enforce=True))
        if cleaned.warnings and time.monotonic() >= self._next_warning:
            self._say(*(each.message for each in cleaned.warnings))

    async def _warn(self) -> None:
        await self._cleaner.clean_up(CleanupRequest(self._policy))
        cleaned = await self._cleaner.clean_up(CleanupRequest(self._policy, enforce=True, dry_run=True))
        reasons = {each.reason for each in cleaned.removed} - {"unreferenced", "deleted"}
        lines = [
            f"Retention would remove history for {reason}, but its mode is `warn`. "
            "`respool gc --enforce --dry-run` lists what."
            for reason in sorted(reasons)
        ]
        self._say(*lines, *(each.message for each in cleaned.warnings))

    def _say(self, *lines: str) -> None:
        """At most once an hour."""
        for line in lines:
            log.warning("%s", line)
            self._next_warning = time.monotonic() + _HOUR
