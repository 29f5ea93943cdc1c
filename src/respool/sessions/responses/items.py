"""Finding items in the tree by their ids, and reading them a page at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from respool.errors import InvalidRequest, NotFound
from respool.history import items
from respool.history.entries import AssistantMessage, Entry, Message, UserMessage, shown_blobs
from respool.history.items import Item, items_of, with_ids
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries, item_ids, open_steps, tombstones
from respool.store.tables.holders import Holders


@dataclass(frozen=True, slots=True)
class Paging:
    """Which page of a list of items is wanted."""

    after: str | None = None
    limit: int = 20
    is_ascending: bool = False


@dataclass(frozen=True, slots=True)
class ItemPage:
    items: list[Item]
    has_more: bool = False


def page_of(found: Sequence[Item], paging: Paging) -> ItemPage:
    ordered = list(found if paging.is_ascending else reversed(found))
    if paging.after is not None:
        ids = [each.id for each in ordered]
        if paging.after not in ids:
            raise bad_cursor()
        ordered = ordered[ids.index(paging.after) + 1 :]
    return ItemPage(ordered[: paging.limit], len(ordered) > paging.limit)


def bad_cursor() -> InvalidRequest:
    return InvalidRequest(
        "`after` is not the id of an item in this list.", param="after", code="invalid_cursor"
    )


async def referenced(db: Database, wanted: dict[str, str]) -> dict[str, Item]:
    """The items that a request refers to. `wanted` has each id with the field that gives it."""

    def read(tx: Transaction) -> dict[str, Item]:
        found = {}
        for item_id, param in wanted.items():
            if (item := next(_anywhere(tx, item_id), None)) is None:
                message = (
                    f"There is no stored item with the id {item_id!r}. With `store: false`, none is kept."
                )
                raise NotFound(message, param=param, code="item_not_found")
            found[item_id] = item
        return found

    return await db.read(read) if wanted else {}


class ItemPath:
    """The items on the way to a tip, without those that were removed."""

    def __init__(self, tx: Transaction, tip_id: int | None) -> None:
        self._tx = tx
        self._ancestry = entries.ancestry(tx, tip_id)
        self._removals = tombstones.on(tx, self._ancestry)
        self.entry_ids = [row[0] for row in entries.outline(tx, self._ancestry)]

    def holder_of(self, item_id: str) -> Entry | None:
        """The entry that holds an item."""
        for entry in item_ids.candidates(self._tx, item_id):
            left = self._ancestry.holds(self._tx, entry.id) and self._removals.left_of(entry)
            body = with_ids(left).body if left else None
            if isinstance(body, Message) and item_id in items.ids_in(body):
                return entry
        return None

    def page(self, paging: Paging) -> ItemPage:
        start = 0 if paging.is_ascending else len(self.entry_ids) - 1
        if paging.after is not None:
            if (entry := self.holder_of(paging.after)) is None:
                raise bad_cursor()
            start = self.entry_ids.index(entry.id)
        reach = paging.limit + 2
        while True:
            first, last = (start, start + reach) if paging.is_ascending else (start - reach, start)
            page = page_of(self.items_in(max(first, 0), last), paging)
            if page.has_more or (last >= len(self.entry_ids) if paging.is_ascending else first <= 0):
                return page
            reach *= 4

    def items_in(self, first: int, last: int) -> list[Item]:
        messages = [entry.body for entry in self.steps_in(first, last) if isinstance(entry.body, Message)]
        blobs.fill(self._tx, (blob for message in messages for blob in shown_blobs(message)))
        return list(items_of(messages))

    def steps_in(self, first: int, last: int) -> list[Entry]:
        """The entries between two places on the path, and as many beside them as make their steps whole."""
        found = entries.get_all(self._tx, self.entry_ids[first : last + 1])
        while found and first > 0 and not _begins_step(found[0]):
            first -= 1
            found[:0] = entries.get_all(self._tx, [self.entry_ids[first]])
        for entry_id in self.entry_ids[last + 1 :]:
            [entry] = entries.get_all(self._tx, [entry_id])
            if _begins_step(entry):
                break
            found.append(entry)
        return self._removals.surviving(map(with_ids, found))


def _begins_step(entry: Entry) -> bool:
    return isinstance(entry.body, UserMessage | AssistantMessage)


def _anywhere(tx: Transaction, item_id: str) -> Iterator[Item]:
    for entry in item_ids.candidates(tx, item_id):
        holder_id = Holders(tx).of(entry)
        left = holder_id and tombstones.Survivors(tx).of(with_ids(entry), holder_id)
        if left and isinstance(left.body, Message):
            blobs.fill(tx, shown_blobs(left.body))
            after = open_steps.results_behind(tx, entry)
            found = items_of([left.body, *after], open_steps.open_calls(tx, entry.parent_id))
            yield from (each for each in found if each.id == item_id)
