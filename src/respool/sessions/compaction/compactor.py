"""Carries out every compaction of ours: in a run or on request, of a stored history or of one that a client holds.

It takes the cheapest step that is enough: mask old tool output, summarise, and only then cut.
"""

import asyncio
import logging
import time

from respool import tracing
from respool.config import CompactionSettings
from respool.context import summary
from respool.context.budget import Budget, Meter
from respool.context.plan import Split, plan_mask, plan_split
from respool.errors import InvalidRequest
from respool.history.entries import Compaction, Trigger
from respool.history.usage import Usage
from respool.models.client import Bill, Calling, Models, unrecorded
from respool.models.failover import OnRetry, unheard
from respool.models.providers import Route
from respool.sessions.compaction import unstored
from respool.sessions.compaction.candidate import Candidate, gather
from respool.sessions.compaction.summariser import Summariser, SummaryFailed
from respool.sessions.core.locks import CompactionLocks
from respool.sessions.core.spending import Estimate, billed
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal.journal import Journal
from respool.store.db.database import Database
from respool.store.tables import continuations, pins

log = logging.getLogger(__name__)


class Compactor:
    """Compacts a context. `Window` says when that is due in a run."""

    def __init__(self, settings: CompactionSettings, models: Models, workspaces: Workspaces) -> None:
        self.settings = settings
        self.locks = CompactionLocks()
        self.models = models
        self._workspaces = workspaces
        # When each session whose summariser failed may try it again, on the monotonic clock.
        self._paused_until: dict[int, float] = {}

    async def plan(
        self, db: Database, session_id: int | None, meter: Meter, trigger: Trigger
    ) -> Candidate | None:
        """The compaction of a session's context or, without a session, of one that is not stored."""
        if session_id is None:
            meter = unstored.numbered(meter)
        split = plan_split(meter, trigger)
        return await self._candidate(db, session_id, meter, split, trigger) if split else None

    async def on_request(
        self,
        db: Database,
        candidate: Candidate,
        route: Route,
        billed_id: int | None,
        focus: str | None = None,
        end_user: str | None = None,
    ) -> tuple[Compaction | None, Usage]:
        """Summarise outside any run, at the cost of the session `billed_id`. Raises rather than cut."""
        summary_route = self._summary_route(route)
        price = (await self.models.profiles.of(summary_route)).price
        estimate = Estimate(summary_route.name, candidate.meter.total, candidate.split.summary, price)
        async with billed(db, estimate, billed_id, end_user) as charges:
            with tracing.current().compaction("manual") as span:
                span.identify(None, end_user)
                compaction = await self._summarise(candidate, route, charges.append, focus)
                span.compacted(compaction)
        return compaction, sum((each.usage or Usage() for each in charges), Usage())

    async def make_room(self, journal: Journal, route: Route, trigger: Trigger, budget: Budget) -> bool:
        """Shrink the context of a stored run. Returns whether it changed."""
        db, session_id = journal.db, journal.run.session_id
        split = plan_split(Meter(journal.view(), budget), trigger)
        covers_input = split is not None and split.keep_from > len(journal.context.items)
        if covers_input:
            await journal.commit()  # the input itself is too long, so the compaction has to come behind it
        tip_id = journal.context.tip_id
        if tip_id is None:
            return False
        async with self.locks.at(tip_id):
            edit_id, pinned_ids = await db.read(
                lambda tx: (continuations.follow(tx, tip_id), pins.of(tx, session_id))
            )
            if edit_id and edit_id != tip_id:
                await journal.adopt(edit_id)
                return True
            meter = Meter(journal.view(), budget)
            if meter.is_due and (mask := plan_mask(meter, pinned_ids)):
                await journal.edit(mask)
                return True
            may_wait = trigger == "threshold" and not meter.is_over
            is_paused = time.monotonic() < self._paused_until.get(session_id, 0)
            if split is None or (may_wait and is_paused):
                return False
            candidate = await self._candidate(db, session_id, meter, split, trigger)
            compaction = await self._summarise_or_cut(
                journal, candidate, None if is_paused else route, may_wait
            )
            if compaction is None:
                return False
            await journal.edit(compaction, candidate.carried)
        if covers_input:
            journal.warn("input_compacted", "The input did not fit as it was, so part of it was compacted.")
        return True

    async def make_room_unstored(
        self, journal: Journal, route: Route | None, meter: Meter, may_wait: bool
    ) -> None:
        """Shrink the context of a run that is not stored. Without a `route` to summarise, older turns are cut."""
        candidate = await self.plan(journal.db, None, meter, "threshold")
        if candidate and (compaction := await self._summarise_or_cut(journal, candidate, route, may_wait)):
            journal.start_over(
                unstored.spelled_out(compaction, meter), is_summary=compaction.method == "summary"
            )

    async def _candidate(
        self, db: Database, session_id: int | None, meter: Meter, split: Split, trigger: Trigger
    ) -> Candidate:
        if session_id is None:
            covered = unstored.covered_by(meter, split)
        else:
            covered = await gather(db, self._workspaces, session_id, meter.context, split)
        return await asyncio.to_thread(Candidate.of, meter, split, trigger, covered)

    async def _summarise_or_cut(
        self, journal: Journal, candidate: Candidate, route: Route | None, may_wait: bool
    ) -> Compaction | None:
        """If no summary can be had, cut, unless the context still fits and `may_wait` for the next try."""
        cut = candidate.cut()
        if cut is None:
            return None
        with tracing.current().compaction(cut.trigger) as span:
            compaction = await self._summary_or(cut, journal, candidate, route, may_wait)
            span.compacted(compaction)
        return compaction

    async def _summary_or(
        self, cut: Compaction, journal: Journal, candidate: Candidate, route: Route | None, may_wait: bool
    ) -> Compaction | None:
        if route:
            try:
                compaction = await self._summarise(
                    candidate,
                    route,
                    journal.bill,
                    on_retry=journal.progress.retrying,
                    calling=journal.calling,
                )
                if compaction or not journal.is_stored:
                    return compaction
            except SummaryFailed as failure:
                log.warning(failure.message)
                journal.warn("summary_failed", failure.message)
            self._pause(journal.run.session_id)
            if may_wait:
                return None
        comfort = " They are still stored." if journal.is_stored else ""
        journal.warn("history_cut", f"Older turns were cut from the context without a summary.{comfort}")
        return cut

    async def _summarise(
        self,
        candidate: Candidate,
        route: Route,
        bill: Bill,
        focus: str | None = None,
        on_retry: OnRetry = unheard,
        calling: Calling = unrecorded,
    ) -> Compaction | None:
        """Raises `SummaryFailed`. None if the result would not shrink the context."""
        if candidate.cut() is None:
            return None
        summary_route = self._summary_route(route)
        rate = candidate.meter.text_rate if summary_route == route else candidate.meter.fresh_rate
        summariser = Summariser(self.models, summary_route, bill, rate, focus, on_retry, calling)
        blocks = await asyncio.to_thread(summary.transcript, candidate.unsummarised)
        text = await summariser.merge(candidate.draft.summary, blocks, candidate.split.summary)
        return candidate.with_summary(text)

    def _summary_route(self, route: Route) -> Route:
        try:
            return self.models.router.resolve(self.settings.model) if self.settings.model else route
        except InvalidRequest as error:
            raise SummaryFailed(error.message) from None

    def _pause(self, session_id: int) -> None:
        now = time.monotonic()
        self._paused_until = {each: until for each, until in self._paused_until.items() if until > now}
        self._paused_until[session_id] = now + self.settings.pause_seconds
