"""Holds: what the model calls that are under way may cost, on any node."""

import math
from dataclasses import dataclass
from decimal import Decimal

from respool.history.budgets import Amount, Budget, Payer
from respool.history.ids import now
from respool.store.db.transaction import Transaction

# No call lasts longer. This frees a hold whose release could not be written.
_LIFETIME_MS = 2 * 60 * 60 * 1000
_MAX_FIGURE = 10**15
_ABANDONED = "lease_id IS NULL OR lease_id NOT IN (SELECT id FROM leases)"
_IS_LIVE = "created_at > ? AND (lease_id IS NULL OR lease_id IN (SELECT id FROM leases))"


@dataclass(frozen=True, slots=True)
class Held:
    """The sum of one payer's holds."""

    owner_id: int
    user_digest: bytes
    workspace: str | None
    budget: str | None
    amount: Amount
    prompt_tokens: int

    def counts_against(self, budget: Budget, payer: Payer) -> bool:
        is_same_account = budget.account_of(self.user_digest) == budget.account_of(payer.user_digest)
        return is_same_account and budget.covers(self.owner_id, self.user_digest, self.workspace, self.budget)


def put(tx: Transaction, holder: str, payer: Payer, amount: Amount, prompt_tokens: int) -> None:
    figures = (
        min(each, _MAX_FIGURE) for each in (math.ceil(amount.usd.scaleb(6)), amount.tokens, prompt_tokens)
    )
    whose = payer.owner_id, payer.user_digest, payer.workspace
    sql = "INSERT INTO budget_holds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    tx.run(sql, holder, *whose, *figures, tx.lease_id, now(), payer.budget)


def release(tx: Transaction, holder: str) -> None:
    tx.run("DELETE FROM budget_holds WHERE holder = ?", holder)


def live(tx: Transaction) -> list[Held]:
    sql = f"""
    SELECT owner_id, user_digest, workspace, budget, SUM(micro_usd), SUM(tokens), SUM(prompt_tokens)
    FROM budget_holds WHERE {_IS_LIVE} GROUP BY 1, 2, 3, 4"""
    rows = tx.rows(sql, now() - _LIFETIME_MS)
    return [
        Held(owner_id, user_digest, folder, budget, Amount(Decimal(micro_usd).scaleb(-6), tokens), prompt)
        for owner_id, user_digest, folder, budget, micro_usd, tokens, prompt in rows
    ]


def any_abandoned(tx: Transaction) -> bool:
    """Ask at a server's start, when a hold without a living node's lease can only be an earlier server's."""
    return tx.row(f"SELECT 1 FROM budget_holds WHERE {_ABANDONED} LIMIT 1") is not None


def release_abandoned(tx: Transaction) -> None:
    tx.run(f"DELETE FROM budget_holds WHERE {_ABANDONED}")
