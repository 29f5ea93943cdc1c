"""Whether the last server left anything that the next must see to before it answers."""

from respool.store.db.transaction import Transaction
from respool.store.tables import bridges, budget_holds, rewinds, runs, snapshots

# All that `lifecycle.open_node` and `recovery.recover` look for.
_CHECKS = (
    runs.unfinished,
    rewinds.unfinished,
    snapshots.has_holds,
    budget_holds.any_abandoned,
    bridges.any_abandoned,
)


def has_leftovers(tx: Transaction) -> bool:
    return any(check(tx) for check in _CHECKS)
