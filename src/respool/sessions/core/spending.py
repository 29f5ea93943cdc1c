"""Keeps model calls within their budgets and their key's rate limits.

A call holds what it may cost until it is billed. While holds fill what is left of a budget, further calls wait.
So however many come at once, on however many nodes, a budget ends within one call of its limit.
"""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import TypeVar

from respool.errors import InvalidRequest, OverLimit, Overloaded
from respool.history.budgets import Amount, Payer, Standing
from respool.history.ids import new_uid
from respool.history.immutable import immutable
from respool.history.keys import ApiKey
from respool.history.rates import Rates
from respool.history.runs import Notice
from respool.history.usage import Charge, Terms, Usage
from respool.models.catalog import Pricer
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import budget_holds, budgets, key_rates, keys, ledger
from respool.tasks import uninterrupted

T = TypeVar("T")

# How long a request waits for others' holds, before it is told to come back.
PATIENCE_SECONDS = 30.0
_POLL_SECONDS = (0.02, 0.2)
# Files and hosted tools can make a prompt far longer than it looks. Until a budget has seen a call, this is assumed.
_FIRST_PROMPT_TOKENS = 128_000
_FIRST_AGENT_CALL = Amount(Decimal(1), _FIRST_PROMPT_TOKENS)


class BudgetReached(OverLimit):
    """A budget has been spent."""

    def __init__(self, standing: Standing) -> None:
        self.limit = standing.describe()
        if standing.resets_at:
            self.limit += (
                f", which starts afresh at {datetime.fromtimestamp(standing.resets_at / 1000, UTC):%F %R} UTC"
            )
        super().__init__(f"This request has reached {self.limit}.", code="insufficient_quota")


class MustWait(Overloaded):
    """A call has no room yet: others hold what is left of a budget, or its key has used a minute's tokens."""

    def __init__(self, message: str, payer: Payer) -> None:
        super().__init__(message, code="rate_limit_exceeded")
        self.payer = payer


@immutable
class Estimate:
    """A call that is about to be made. An external agent's has no `price`: it chooses its own models."""

    model: str
    prompt_tokens: int = 0
    max_output_tokens: int = 0
    price: Pricer | None = None
    service_tier: str | None = None

    def amount(self, *, is_first: bool) -> tuple[Amount, bool]:
        """What it may use, and whether that has a price."""
        if self.price is None:
            return _FIRST_AGENT_CALL if is_first else Amount(), True
        prompt = max(self.prompt_tokens, _FIRST_PROMPT_TOKENS if is_first else 0)
        usd = self.price(Usage(prompt, output=self.max_output_tokens), Terms(service_tier=self.service_tier))
        return Amount(usd or Decimal(0), prompt + self.max_output_tokens), usd is not None

    def beyond(self, charge: Charge) -> Amount:
        """What the call presumably used besides what the ledger knows, which must not be a way round a budget."""
        if self.price is None or charge.model != self.model:
            return Amount()
        known = charge.usage or Usage()
        unreported = Usage()
        if charge.seen_output is not None:
            prompt = 0 if charge.usage else self.prompt_tokens
            unreported = Usage(prompt, output=max(charge.seen_output - known.output, 0))
        unpriced = unreported + known if charge.cost_usd is None else unreported
        if unpriced == Usage():
            return Amount()
        usd = self.price(unpriced, Terms(service_tier=self.service_tier))
        return Amount(usd or Decimal(0), unreported.prompt + unreported.output)


@immutable
class Hold:
    """Leave for one call. Unless it `is_stored`, no limit applies and there is nothing to release."""

    estimate: Estimate
    is_stored: bool = False
    notices: tuple[Notice, ...] = ()


class Allowance:
    """What a payer may still use, as one transaction sees it."""

    def __init__(self, tx: Transaction, payer: Payer, key: ApiKey | None = None) -> None:
        """`key` spares reading the payer's again, if this transaction has it already."""
        self._tx = tx
        self._payer = payer
        self._key = key or (keys.get(tx, payer.owner_id) if payer.owner_id else None)
        self._standings = budgets.standings(tx, payer, self._key)
        self._rates: Rates = key_rates.of(tx, self._key) if self._key else {}
        self._held = budget_holds.live(tx) if self._standings or "tokens" in self._rates else []

    @classmethod
    def of(cls, tx: Transaction, session_id: int | None, end_user: str | None = None) -> "Allowance":
        return cls(tx, budgets.payer_of(tx, session_id, end_user))

    @property
    def is_limited(self) -> bool:
        return bool(self._standings or self._rates)

    def admit(self) -> None:
        """Count one request of the caller's. Raises if a budget is spent, or its key is over a rate limit."""
        self.require_unspent()
        self.count_request()

    def count_request(self) -> None:
        if not (self._key and self._rates and self._tx.caller.key):
            return
        self._tx.caller.rates.update(self._rates_with_holds())
        for kind, bucket in self._tx.caller.rates.items():
            if seconds := bucket.seconds_to_room:
                message = (
                    f"This key may use {bucket.limit} {kind} a minute. Try again in {math.ceil(seconds)} s."
                )
                raise Overloaded(message, code="rate_limit_exceeded", retry_after=seconds)
        key_rates.fill(self._tx, self._key, self._rates, "requests", 1)
        self._tx.caller.rates.update(self._rates_with_holds())

    def require_unspent(self) -> None:
        for standing in self._standings:
            if standing.state == "reached":
                raise BudgetReached(standing)

    def reason_to_wait(self) -> str | None:
        """None also once a budget is spent, since waiting is then of no use."""
        if any(standing.state == "reached" for standing in self._standings):
            return None
        for standing in self._standings:
            held = (each.amount for each in self._held if each.counts_against(standing.budget, self._payer))
            if standing.budget.state_at(sum(held, standing.spent)) == "reached":
                return f"Calls that are under way hold what is left of {standing.describe()}."
        tokens = self._rates_with_holds().get("tokens")
        return (
            f"This key may use {tokens.limit} tokens a minute." if tokens and tokens.seconds_to_room else None
        )

    def hold(self, holder: str, estimate: Estimate, *, may_wait: bool = True) -> Hold:
        """Set aside what a call may cost, and at least what the largest under its budgets did."""
        self.require_unspent()
        if not (self._standings or "tokens" in self._rates):
            return Hold(estimate)
        if may_wait and (reason := self.reason_to_wait()):
            raise MustWait(reason, self._payer)
        amount, has_price = estimate.amount(
            is_first=any(not each.largest_call.tokens for each in self._standings)
        )
        notices = [] if has_price else self._about_no_price(estimate.model)
        for standing in self._standings:
            amount = amount.at_least(standing.largest_call)
            if standing.state == "warning":
                message = f"{standing.budget.warn_at:.0%} or more of {standing.describe()} is spent."
                notices.append(Notice("budget_warning", message))
        budget_holds.put(self._tx, holder, self._payer, amount, estimate.prompt_tokens)
        return Hold(estimate, is_stored=True, notices=tuple(notices))

    def _rates_with_holds(self) -> Rates:
        if "tokens" not in self._rates:
            return self._rates
        under_way = sum(each.prompt_tokens for each in self._held if each.owner_id == self._payer.owner_id)
        return self._rates | {"tokens": self._rates["tokens"].filled(under_way)}

    def _about_no_price(self, model: str) -> list[Notice]:
        """A key's own limit lets such a model through. Any other limit in dollars refuses it."""
        advice = (
            f'To price it, put `price = {{ input = …, output = … }}` under `[models."{model}"]` in the config, '
            "in dollars for a million tokens."
        )
        in_dollars = [each for each in self._standings if each.budget.max_usd is not None]
        for standing in in_dollars:
            if not standing.budget.is_keys_own:
                message = (
                    f"{model} has no known price, so it cannot be used under {standing.describe()}. {advice}"
                )
                raise InvalidRequest(message, param="model", code="model_not_priced")
        message = (
            f"{model} has no known price, so it counts as free under this key's spending limit. {advice}"
        )
        return [Notice("model_not_priced", message)] if in_dollars else []


async def when_there_is_room(
    db: Database,
    attempt: Callable[[], Awaitable[T]],
    patience: float | None = None,
    on_wait: Callable[[str], None] = lambda reason: None,
) -> T:
    """Make `attempt` again whenever it had to wait and there is room, by default for `PATIENCE_SECONDS`.

    Room may appear on any node, so this polls. Those who wait together look at different moments.
    """
    deadline = time.monotonic() + (PATIENCE_SECONDS if patience is None else patience)
    while True:
        try:
            return await attempt()
        except MustWait as wait:
            on_wait(wait.message)
            while True:
                await asyncio.sleep(random.uniform(*_POLL_SECONDS))
                if time.monotonic() > deadline:
                    raise
                if not await db.read(partial(_reason_to_wait, payer=wait.payer)):
                    break


def _reason_to_wait(tx: Transaction, payer: Payer) -> str | None:
    return Allowance(tx, payer).reason_to_wait()


async def admit_request(
    db: Database, holder: str, estimate: Estimate, session_id: int | None, end_user: str | None
) -> Hold:
    """For a request that has no transaction of its own to be admitted in. Without limits, it writes nothing."""

    def write(tx: Transaction) -> Hold:
        allowance = Allowance.of(tx, session_id, end_user)
        allowance.admit()
        return allowance.hold(holder, estimate)

    if not await db.read(lambda tx: Allowance.of(tx, session_id, end_user).is_limited):
        return Hold(estimate)
    return await db.write(write)


@asynccontextmanager
async def billed(
    db: Database, estimate: Estimate, session_id: int | None, end_user: str | None = None
) -> AsyncIterator[list[Charge]]:
    """Admits a request for model calls outside any run, and stores the charges that are put in the list."""

    def write(tx: Transaction) -> None:
        ledger.record(tx, charges, session_id, None, end_user=end_user)
        budget_holds.release(tx, holder)

    holder, charges = new_uid(), list[Charge]()
    hold = await when_there_is_room(db, partial(admit_request, db, holder, estimate, session_id, end_user))
    try:
        yield charges
    finally:
        if charges or hold.is_stored:
            await uninterrupted(db.write(write, is_vital=True))
