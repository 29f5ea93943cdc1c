"""A run's charges on their way to the ledger, and its hold on the budgets that cover it."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from respool.history.budgets import Amount
from respool.history.ids import now
from respool.history.progress import Retry
from respool.history.runs import Run
from respool.history.usage import Charge
from respool.sessions.core.limits import RunLimits
from respool.sessions.core.spending import Allowance, BudgetReached, Estimate, Hold, when_there_is_room
from respool.sessions.journal.progress import ProgressReporter
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import budget_holds, budgets, ledger, spending
from respool.tasks import uninterrupted


@dataclass(slots=True)
class Billing:
    """Charges usually ride with the journal's next commit, and the hold goes in the same transaction.

    `end_user` is the request's, if that names one. `in_order` is the journal's lock on writing.
    """

    db: Database
    run: Run
    agent: str
    limits: RunLimits
    progress: ProgressReporter
    warn: Callable[[str, str], None]
    in_order: asyncio.Lock
    end_user: str | None = None
    unwritten: list[Charge] = field(default_factory=list)
    _may_have_hold: bool = False
    _held_for: str | None = None  # the model whose next call has leave
    _estimate: Estimate | None = None  # of the last call that was made under a limit

    def add(self, charge: Charge) -> None:
        self.unwritten.append(charge)
        self._held_for = None

    def take_over(self, hold: Hold) -> None:
        self._held_for, self._may_have_hold = hold.estimate.model, hold.is_stored
        self._estimate = hold.estimate if hold.is_stored else None
        for notice in hold.notices:
            self.warn(notice.code, notice.message)

    def has_leave_for(self, model: str) -> bool:
        return self._held_for == model

    async def reserve(self, estimate: Estimate) -> None:
        """Wait until the budgets have room for a call, and hold that. If one is spent, this ends the run."""

        def show(reason: str) -> None:
            self.progress.retrying(Retry(reason, 1))

        if not self.has_leave_for(estimate.model):
            with self.limits.untimed():
                await when_there_is_room(self.db, partial(self._hold, estimate), math.inf, show)
            self.limits.check_budget()

    async def reserve_in_flight(self) -> None:
        """For an agent that cannot be made to wait. If a budget is spent, the next check of limits ends the run."""
        await self._hold(Estimate(self.run.model), may_wait=False)

    async def release(self) -> None:
        if self._may_have_hold:
            await self.settle()

    async def settle(self) -> None:
        """Write the charges by themselves, and release the hold."""
        if self.unwritten or self._may_have_hold:
            await uninterrupted(self._settle())

    def write(self, tx: Transaction, charges: Sequence[Charge], *, is_last: bool) -> None:
        """The hold stays until its call is billed, or until the write that `is_last` for now."""
        run = self.run
        ledger.record(tx, charges, run.session_id or None, run.id or None, self.agent, self.end_user)
        presumed = self._estimate and sum(map(self._estimate.beyond, charges), Amount())
        if presumed and presumed != Amount():
            spending.count(
                tx, budgets.payer_of(tx, run.session_id, self.end_user), [(now(), presumed, False)]
            )
        if self._may_have_hold and (charges or is_last):
            budget_holds.release(tx, run.uid)

    async def _hold(self, estimate: Estimate, *, may_wait: bool = True) -> None:
        def allowance(tx: Transaction) -> Allowance:
            return Allowance.of(tx, self.run.session_id, self.end_user)

        def write(tx: Transaction) -> Hold:
            budget_holds.release(tx, self.run.uid)
            return allowance(tx).hold(self.run.uid, estimate, may_wait=may_wait)

        if not (self._may_have_hold or await self.db.read(lambda tx: allowance(tx).is_limited)):
            return
        if self.unwritten or self._held_for:
            await self.settle()
        self._may_have_hold = True  # before the write, which goes on if this is cancelled
        try:
            self.take_over(await self.db.write(write))
        except BudgetReached as reached:
            self.limits.spent_budget = reached.limit

    async def _settle(self) -> None:
        async with self.in_order:
            charges = self.unwritten[:]
            await self.db.write(partial(self.write, charges=charges, is_last=True), is_vital=True)
            del self.unwritten[: len(charges)]
            self._held_for = None
