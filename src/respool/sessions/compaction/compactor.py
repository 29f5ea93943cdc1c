"""Makes room in a run's context. It climbs the ladder that `context` plans, cheapest rung first."""

import logging
import time
from dataclasses import dataclass

from respool.context import plan
from respool.context.budget import Budget, Meter
from respool.history.entries import Compaction, Mask, Trigger
from respool.models.providers import Route
from respool.sessions.compaction.candidate import Compactor
from respool.sessions.compaction.summariser import SummaryFailed
from respool.sessions.journal.journal import Journal
from respool.sessions.node.node import Runtime
from respool.store.tables import continuations, pins

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ladder:
    """Each method returns whether the context changed."""

    runtime: Runtime
    journal: Journal
    route: Route

    async def climb(self, trigger: Trigger, budget: Budget) -> bool:
        journal = self.journal
        split = plan.plan_split(Meter(journal.view(), budget), trigger)
        covers_input = split is not None and split.keep_from > len(journal.context.items)
        if covers_input:
            await journal.commit()  # the input itself is too long, so the compaction has to come behind it
        if (tip_id := journal.context.tip_id) is None:
            return False
        async with self.runtime.turnstile.at(tip_id):
            edit_id, pinned_ids = await self.runtime.db.read(
                lambda tx: (continuations.follow(tx, tip_id), pins.of(tx, journal.run.session_id))
            )
            if edit_id and edit_id != tip_id:
                await journal.adopt(edit_id)
                return True
            meter = Meter(journal.view(), budget)
            if meter.is_due and (mask := plan.plan_mask(meter, pinned_ids)):
                return await self.mask(mask)
            was_compacted = split is not None and await self._compact(meter, split, trigger)
        if was_compacted and covers_input:
            journal.warn("input_compacted", "The input did not fit as it was, so part of it was compacted.")
        return was_compacted

    async def mask(self, mask: Mask) -> bool:
        await self.journal.edit(mask, lambda entry: self.journal.context.extended([entry]))
        return True

    async def _compact(self, meter: Meter, split: plan.Split, trigger: Trigger) -> bool:
        journal = self.journal
        may_wait = trigger == "threshold" and not meter.is_over
        if may_wait and self._is_paused():
            return False
        compactor = await Compactor.gather(self.runtime, journal.run.session_id, meter, split, trigger)
        if (cut := compactor.cut()) is None:
            return False
        compaction = None if self._is_paused() else await self._summarise(compactor)
        if compaction is None:
            if may_wait:
                return False
            journal.warn(
                "history_cut",
                "Older turns were cut from the context without a summary. They are still stored.",
            )
        await journal.edit(compaction or cut, lambda entry: compactor.context_after(journal.context, entry))
        return True

    async def _summarise(self, compactor: Compactor) -> Compaction | None:
        try:
            compaction = await compactor.summarised(self.runtime, self.route, self.journal.bill)
        except SummaryFailed as failure:
            log.warning(failure.message)
            self.journal.warn("summary_failed", failure.message)
            compaction = None
        if compaction is None:
            self._pause()
        return compaction

    def _pause(self) -> None:
        pauses, now = self.runtime.summary_pauses, time.monotonic()
        for session_id in [session_id for session_id, until in pauses.items() if until <= now]:
            del pauses[session_id]
        pauses[self.journal.run.session_id] = now + self.runtime.settings.compaction.pause_seconds

    def _is_paused(self) -> bool:
        return time.monotonic() < self.runtime.summary_pauses.get(self.journal.run.session_id, 0)
