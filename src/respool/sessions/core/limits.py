"""What a run may still use."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from decimal import Decimal

from respool.config.limits import Limits
from respool.history.runs import Ending, Status
from respool.history.usage import Usage

SPENDING_LIMIT = "spending_limit"


class LimitReached(Exception):
    """Ends a run, with the `ending` that names the limit."""

    def __init__(self, code: str, limit: str, *, is_its_own: bool = True) -> None:
        reached = f"its limit of {limit}" if is_its_own else limit
        self.ending = Ending(Status.STOPPED, code, f"The run reached {reached}.")


class RunLimits:
    """Counts what a run has used against its limits. `spent_budget` names a budget that has run out under it."""

    def __init__(self, limits: Limits) -> None:
        self.steps = 0
        self._limits = limits
        self._tokens = 0
        self._cost_usd = Decimal()
        self._reported_usd = Decimal()
        self._lacks_a_price = False
        self.spent_budget: str | None = None
        self._timer: asyncio.Timeout | None = None

    def spend(self, usage: Usage | None, cost_usd: Decimal | None) -> None:
        self._tokens += usage.prompt + usage.output if usage else 0
        self._cost_usd += cost_usd or 0
        self._lacks_a_price |= cost_usd is None and (usage is not None or not self._cost_usd)

    def report(self, cost_usd: Decimal) -> None:
        """Add to the agent's own sum of all the run's calls, which counts if we lack the price of one."""
        self._reported_usd += cost_usd

    @property
    def wants_cost(self) -> bool:
        """Whether there is a limit on cost that our own prices cannot hold."""
        return bool(self._limits.cost_usd) and self._lacks_a_price

    @property
    def is_cost_unknown(self) -> bool:
        return self.wants_cost and not self._reported_usd

    def check(self) -> None:
        limits = self._limits
        if self.steps >= limits.steps:
            raise LimitReached("step_limit", f"{limits.steps} steps")
        if limits.tokens and self._tokens >= limits.tokens:
            raise LimitReached("token_limit", f"{limits.tokens} tokens")
        cost_usd = max(self._cost_usd, self._reported_usd) if self._lacks_a_price else self._cost_usd
        if limits.cost_usd and cost_usd >= limits.cost_usd:
            raise LimitReached("cost_limit", f"${limits.cost_usd}")
        self.check_budget()

    def check_budget(self) -> None:
        if self.spent_budget:
            raise LimitReached(SPENDING_LIMIT, self.spent_budget, is_its_own=False)

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        self._timer = asyncio.timeout(self._limits.seconds)
        try:
            async with self._timer:
                yield
        except TimeoutError:
            if self._timer.expired():
                raise LimitReached("time_limit", f"{self._limits.seconds:g} seconds") from None
            raise

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """The clock stands still while a person makes up their mind."""
        timer, clock = self._timer, asyncio.get_running_loop().time
        deadline = timer.when() if timer else None
        if timer is None or timer.expired() or deadline is None:
            yield
            return
        left = deadline - clock()
        timer.reschedule(None)
        try:
            yield
        finally:  # a child session may fail meanwhile, and its parent go on
            timer.reschedule(clock() + left)
