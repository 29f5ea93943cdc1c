"""What the tombstones on a path leave of its entries."""

from collections.abc import Iterable
from dataclasses import replace

from respool.history.entries import AssistantMessage, Compaction, Entry, Message, Tombstone
from respool.history.items import with_ids
from respool.history.parts import Reasoning


class Removals:
    """The tombstones of a path, to apply to its entries."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._item_ids: dict[int, set[str]] = {}
        # For each tombstone, its id and the oldest entry that it touches.
        self._reaches: list[tuple[int, int]] = []
        for entry in entries:
            if isinstance(entry.body, Tombstone):
                self._reaches.append((entry.id, min(each.entry_id for each in entry.body.items)))
                for each in entry.body.items:
                    self._item_ids.setdefault(each.entry_id, set()).add(each.item_id)

    def touches(self, entry_id: int) -> bool:
        return entry_id in self._item_ids

    def items_in(self, entry_id: int) -> set[str]:
        return self._item_ids.get(entry_id, set())

    def voids(self, entry: Entry) -> bool:
        """Whether `entry` is a compaction that was erased, or covers something which was removed after it was made."""
        if not isinstance(entry.body, Compaction):
            return False
        if entry.body.is_erased:
            return True
        return any(made > entry.id and oldest <= entry.body.through_id for made, oldest in self._reaches)

    def left_of(self, entry: Entry) -> Entry | None:
        if not self.touches(entry.id):
            return None if self.voids(entry) else entry
        body = with_ids(entry).body
        assert isinstance(body, Message)
        left = _without(body, self._item_ids[entry.id]) if isinstance(body, AssistantMessage) else None
        return replace(entry, body=left) if left else None

    def surviving(self, entries: Iterable[Entry]) -> list[Entry]:
        return list(filter(None, map(self.left_of, entries)))


def _without(step: AssistantMessage, item_ids: set[str]) -> AssistantMessage | None:
    """The step without these items. A provider's own fields may repeat the reasoning, so they go with it."""
    parts = tuple(part for part in step.parts if part.id not in item_ids)
    loses_reasoning = any(isinstance(part, Reasoning) and part.id in item_ids for part in step.parts)
    extra = None if loses_reasoning else step.extra
    return replace(step, parts=parts, extra=extra) if parts else None
