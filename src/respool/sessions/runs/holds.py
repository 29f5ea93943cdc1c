"""What the end of a native run means for the input that waits behind it."""

from dataclasses import replace

from respool.history.runs import STOPPED, Ending, Run, Status, successor_of
from respool.sessions.core.limits import SPENDING_LIMIT
from respool.store.db.transaction import Transaction
from respool.store.tables import inbox, runs


def settle_queue(tx: Transaction, run: Run, ending: Ending) -> None:
    """Call it in the transaction that ends `run`."""
    if inbox.count(tx, run.id):
        _queue_late_steering(tx, run, ending)
    if ending.status is Status.INTERRUPTED:
        runs.hold_queue(tx, run.session_id, "interrupted")
    elif ending.code == SPENDING_LIMIT:
        runs.hold_queue(tx, run.session_id, "stopped", only_attended=True)
    elif ending.status is Status.FAILED:
        # A program that queued several runs expects an outcome for each, and may never resume one.
        runs.hold_queue(tx, run.session_id, "failed", only_attended=True)


def _queue_late_steering(tx: Transaction, run: Run, ending: Ending) -> None:
    """It becomes the next run. A stop has held the rest of the queue already, and must hold this too."""
    successor = successor_of(runs.get(tx, run.id), is_attended=run.is_attended)
    if STOPPED.code in (ending.code, runs.stop_code(tx, run.id)):
        successor = replace(successor, hold_reason="stopped")
    inbox.hand_over(tx, run.id, runs.create(tx, successor, is_urgent=True).id)
