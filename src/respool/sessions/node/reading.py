"""Opens the store for a command that only reads, with none of a node's other parts."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from respool.config import Settings
from respool.history.keys import OPERATOR
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.folder import DataFolder
from respool.store.opening import open_database
from respool.store.tables import bridges, budget_holds, rewinds, runs, snapshots

# All that `lifecycle.open_node` and `recovery.recover` look for.
_CHECKS = (
    runs.unfinished,
    rewinds.unfinished,
    snapshots.has_holds,
    budget_holds.any_abandoned,
    bridges.any_abandoned,
)


@contextmanager
def open_for_reading(settings: Settings, folder: DataFolder) -> Iterator[Database]:
    """Whoever holds the data folder's lock is its operator."""
    with closing(open_database(settings, folder, None)) as db:
        yield db.acting_for(OPERATOR)


def has_leftovers(tx: Transaction) -> bool:
    """Whether the last server left anything that only a whole node can see to."""
    return any(check(tx) for check in _CHECKS)
