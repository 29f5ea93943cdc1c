"""The step that a place in the tree is in: its calls that have no result there, and the results that follow."""

from respool.history import pairing
from respool.history.entries import AssistantMessage, Entry, Message, ToolResult
from respool.history.items import with_ids
from respool.history.parts import ToolCall
from respool.history.removals import Removals
from respool.store.db.transaction import Transaction
from respool.store.tables import entries


def open_calls(tx: Transaction, tip_id: int | None) -> tuple[ToolCall, ...]:
    """It reads back only to the start of the last step."""
    limit = 1
    while True:
        tail = [with_ids(entry) for entry in entries.path(tx, tip_id, limit=limit)]
        messages = [each.body for each in Removals(tail).surviving(tail) if isinstance(each.body, Message)]
        if len(tail) < limit or not all(isinstance(each, ToolResult) for each in messages):
            return pairing.open_calls(messages)
        limit *= 8


def unanswered(tx: Transaction, tip_id: int | None) -> set[str]:
    return {call.call_id for call in open_calls(tx, tip_id)}


def results_behind(tx: Transaction, step: Entry) -> list[ToolResult]:
    """Those that the step's own run gave."""
    sql = "SELECT id FROM entries WHERE parent_id = ? AND run_id = ? AND kind = 'tool_result'"
    results = []
    entry_id = step.id if isinstance(step.body, AssistantMessage) else None
    while entry := entries.find(tx, tx.value(sql, entry_id, step.run_id)):
        assert isinstance(entry.body, ToolResult)
        results.append(entry.body)
        entry_id = entry.id
    return results
