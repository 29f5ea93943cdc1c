"""Clean-up in the background."""

import asyncio
import logging
import time

from respool.sessions.node.node import Runtime
from respool.sessions.retention import plan
from respool.sessions.retention.cleanup import CleanupRequest, clean_up
from respool.sessions.retention.storage import measure
from respool.sessions.retention.sweep import exclusively, sweep
from respool.store.db.errors import StorageUnavailable
from respool.store.gc import history

# Deletions come in bursts, and one sweep serves them all.
SETTLE_SECONDS = 2
_FIRST_SWEEP_SECONDS = 300
_HOUR = 3600

log = logging.getLogger(__name__)


async def keep_clean(runtime: Runtime) -> None:
    """Runs until it is cancelled."""
    keeper = _Keeper(runtime)
    while True:
        began = time.monotonic()
        try:
            await keeper.check()
        except StorageUnavailable as error:
            log.warning("Clean-up will be tried again. %s", error.message)
        except Exception:
            log.exception("Clean-up failed, and will be tried again. `respool doctor` checks the data.")
        took = time.monotonic() - began
        if await runtime.cleaning.bell.wait(max(runtime.settings.retention.check_every, took)):
            await asyncio.sleep(max(SETTLE_SECONDS, took))


async def finish_deletions(runtime: Runtime) -> None:
    """For a single command, which has no background to leave them to."""
    if runtime.cleaning.has_leftovers:
        async with exclusively(runtime):
            await sweep(runtime)


class _Keeper:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._next_sweep = time.monotonic() + _FIRST_SWEEP_SECONDS
        self._next_warning = 0.0

    async def check(self) -> None:
        runtime = self._runtime
        if runtime.settings.retention.mode == "enforce":
            if await self._is_over_a_limit():
                await self._enforce()
        elif time.monotonic() >= self._next_warning and await self._is_over_a_limit():
            await self._warn()
        is_due = runtime.cleaning.has_leftovers or time.monotonic() >= self._next_sweep
        deleted = await runtime.db.read(history.erasable)
        if is_due or deleted:
            self._next_sweep = time.monotonic() + _HOUR
            async with exclusively(runtime):
                await sweep(runtime)

    async def _is_over_a_limit(self) -> bool:
        runtime, policy = self._runtime, self._runtime.settings.retention
        if policy.max_disk_bytes and (await measure(runtime)).total > policy.max_disk_bytes:
            return True
        busy = runtime.processes.session_ids()
        return bool(await runtime.db.read(lambda tx: plan.over_limits(tx, policy, busy)))

    async def _enforce(self) -> None:
        cleaned = await clean_up(
            self._runtime, CleanupRequest(self._runtime.settings.retention, enforce=True)
        )
        if cleaned.warnings and time.monotonic() >= self._next_warning:
            self._say(*(each.message for each in cleaned.warnings))

    async def _warn(self) -> None:
        policy = self._runtime.settings.retention
        await clean_up(self._runtime, CleanupRequest(policy))
        cleaned = await clean_up(self._runtime, CleanupRequest(policy, enforce=True, dry_run=True))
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
