"""The calls that have no result at a place in the tree."""

from respool.history import pairing
from respool.history.entries import Message, ToolResult
from respool.history.removals import Removals
from respool.store import entries
from respool.store.transaction import Transaction


def unanswered(tx: Transaction, tip_id: int | None) -> set[str]:
    """It reads back only to the start of the last step."""
    limit = 1
    while True:
        tail = entries.path(tx, tip_id, limit=limit)
        messages = [each.body for each in Removals(tail).surviving(tail) if isinstance(each.body, Message)]
        if len(tail) < limit or not all(isinstance(each, ToolResult) for each in messages):
            return {call.call_id for call in pairing.open_calls(messages)}
        limit *= 8
