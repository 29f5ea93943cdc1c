"""Budgets: limits on what a key, an end user, a workspace or the whole server may spend."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Payer:
    """Whom a model call is made for. `owner_id` is a key's, or 0."""

    owner_id: int
    end_user: str | None = None
    workspace: str | None = None
