"""API keys and callers. A key owns the sessions that are made with it, and may use only what it was granted."""

from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase

from pydantic import TypeAdapter

from respool.config.modes import SandboxMode
from respool.history.ids import now
from respool.history.rates import RateKind, Rates

KEY_PREFIX = "rsk_"


@dataclass(frozen=True, slots=True)
class Grants:
    """What a key may use. `workspaces` are folders, and `tools` are names or patterns such as `github__*`.

    `models` are names or patterns too, and None allows all.
    """

    workspaces: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    max_usd: Decimal | None = None
    max_runs: int | None = None
    models: tuple[str, ...] | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    expires_at: int | None = None
    sandbox: SandboxMode = "off"  # the least that its sessions get

    def allows_tool(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.tools)


GRANTS = TypeAdapter(Grants)


@dataclass(frozen=True, slots=True)
class ApiKey:
    """A key as it is stored. Its secret is not kept. The one before its last rotation works until `grace_until`."""

    id: int
    name: str
    grants: Grants
    created_at: int
    revoked_at: int | None
    spent_usd: Decimal
    rotated_at: int | None = None
    grace_until: int | None = None

    @property
    def is_valid(self) -> bool:
        expires_at = self.grants.expires_at
        return self.revoked_at is None and (expires_at is None or now() < expires_at)

    @property
    def max_usd(self) -> Decimal | None:
        return self.grants.max_usd

    @property
    def rate_limits(self) -> dict[RateKind, int]:
        """Those that it has, for each minute."""
        limits: dict[RateKind, int | None] = {
            "requests": self.grants.requests_per_minute,
            "tokens": self.grants.tokens_per_minute,
        }
        return {kind: limit for kind, limit in limits.items() if limit}


@dataclass(frozen=True, slots=True)
class Caller:
    """Whom work is done for: an API key or, without one, the server's operator.

    `rates` are its key's rate limits as this request left them, once it has counted against them.
    """

    key: ApiKey | None
    rates: Rates = field(default_factory=dict, compare=False)

    @property
    def owner_id(self) -> int | None:
        """The id that marks the caller's own rows. None for the operator, who sees all."""
        return self.key.id if self.key else None


OPERATOR = Caller(None)
