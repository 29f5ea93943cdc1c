"""Budgets: limits on what a key, an end user, a workspace or the whole server may spend."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Literal, Self
from zoneinfo import ZoneInfo

from respool.history.days import MS_PER_QUARTER_HOUR
from respool.history.immutable import immutable
from respool.history.keys import ApiKey
from respool.history.usage import usd_text
from respool.history.users import digest_of

Period = Literal["total", "day", "week", "month"]
State = Literal["ok", "warning", "reached"]

NO_USER = b""
WARN_AT = 0.8


@dataclass(frozen=True)
class Payer:
    """Whom a model call is made for. `owner_id` is a key's, or 0. A worktree's `workspace` is its project.

    `budget` is the name of the one that its session has.
    """

    owner_id: int
    end_user: str | None = None
    workspace: str | None = None
    budget: str | None = None

    @cached_property
    def user_digest(self) -> bytes:
        return digest_of(self.end_user) if self.end_user else NO_USER


@immutable
class Amount:
    """Dollars and tokens. Tokens are all that a model read and wrote, cached or not."""

    usd: Decimal = Decimal(0)
    tokens: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.usd + other.usd, self.tokens + other.tokens)

    def at_least(self, other: "Amount") -> "Amount":
        return Amount(max(self.usd, other.usd), max(self.tokens, other.tokens))


@dataclass(frozen=True, slots=True)
class Budget:
    """A limit on the calls that match all it names. One that `is_for_each_user` gives every end user their own.

    One that `is_of_sessions` covers the sessions that name it. Its `key_id` is the key that may change it, if any.
    """

    id: int
    name: str
    key_id: int = 0
    user_digest: bytes = NO_USER
    is_for_each_user: bool = False
    workspace: str | None = None
    max_usd: Decimal | None = None
    max_tokens: int | None = None
    period: Period = "total"
    tz: str = "UTC"
    warn_at: float = WARN_AT
    created_at: int = 0
    is_of_sessions: bool = False

    @classmethod
    def of_key(cls, key: ApiKey) -> Self | None:
        """A key's own `max_usd`, as a budget. Its id is the negative of the key's."""
        return None if key.max_usd is None else cls(-key.id, key.name, key.id, max_usd=key.max_usd)

    @property
    def is_keys_own(self) -> bool:
        return self.id < 0

    def covers(self, owner_id: int, user_digest: bytes, workspace: str | None, budget: str | None) -> bool:
        if self.is_of_sessions:
            return self.name == budget
        is_its_user = (
            bool(user_digest) if self.is_for_each_user else self.user_digest in (NO_USER, user_digest)
        )
        is_its_folder = self.workspace is None or f"{workspace}/".startswith(f"{self.workspace.rstrip('/')}/")
        return self.key_id in (0, owner_id) and is_its_user and is_its_folder

    def account_of(self, user_digest: bytes) -> bytes:
        """Whose spending a user's call adds to."""
        return user_digest if self.is_for_each_user else NO_USER

    def period_at(self, moment: int) -> tuple[int, int | None]:
        """When the period around `moment` begins and ends. A week begins on Monday."""
        if self.period == "total":
            return 0, None
        return _period(self.period, self.tz, moment // MS_PER_QUARTER_HOUR)

    def state_at(self, spent: Amount) -> State:
        share = 0.0
        for used, limit in ((spent.usd, self.max_usd), (spent.tokens, self.max_tokens)):
            if limit is not None:
                if used >= limit:
                    return "reached"
                share = max(share, float(used) / float(limit))
        return "warning" if share >= self.warn_at else "ok"


@dataclass(frozen=True, slots=True)
class Standing:
    """What has been spent of a budget in its current period, by all whom it covers or by one user."""

    budget: Budget
    spent: Amount
    largest_call: Amount
    resets_at: int | None

    @property
    def state(self) -> State:
        return self.budget.state_at(self.spent)

    def describe(self) -> str:
        """For a key's holder too, who may not learn what others have spent."""
        budget = self.budget
        dollars = None if budget.max_usd is None else f"${usd_text(budget.max_usd)}"
        tokens = None if budget.max_tokens is None else f"{budget.max_tokens} tokens"
        limit = " or ".join(filter(None, [dollars, tokens]))
        if budget.is_keys_own:
            return f"its key's spending limit of {limit}"
        each = "" if budget.period == "total" else f" a {budget.period}"
        if budget.is_of_sessions:
            return f"this conversation's budget of {limit}{each}"
        return f"the budget {budget.name} of {limit}{each}"


@lru_cache(maxsize=256)
def _period(period: Period, tz: str, quarter_hour: int) -> tuple[int, int]:
    zone: tzinfo = UTC if tz == "UTC" else ZoneInfo(tz)
    today = datetime.fromtimestamp(quarter_hour * MS_PER_QUARTER_HOUR / 1000, zone).date()
    first = today - timedelta({"day": 0, "week": today.weekday(), "month": today.day - 1}[period])
    following = first + timedelta({"day": 1, "week": 7, "month": 31}[period])
    if period == "month":
        following = following.replace(day=1)
    start, end = (round(datetime.combine(day, time(), zone).timestamp() * 1000) for day in (first, following))
    return start, end
