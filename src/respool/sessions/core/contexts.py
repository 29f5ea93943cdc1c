"""The contexts that were used last, ready to be extended.

A context is right for its tip until clean-up removes that entry, or an erasure changes one on the way to it.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from respool.context import view
from respool.context.view import Context
from respool.history.entries import Message, shown_blobs
from respool.models.request import Prefix
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries, tombstones

MAX_BYTES = 64 * 2**20
# What the objects around even the shortest context take.
_OVERHEAD_BYTES = 2000
_RECENT_ERASURES = 256
_MAX_OUTLINES = 1000
_MESSAGE_KINDS = ("user", "assistant", "tool_result")
_STRIDE = 256


class ContextCache:
    """The contexts by their tip, each with as much of its encoded request as we have."""

    def __init__(self, db: Database) -> None:
        # Called when stored text has been removed, by whoever else holds text in memory.
        self.on_removal: Callable[[], None] = lambda: None
        self._db = db
        self._recent: OrderedDict[int | None, tuple[Context, Prefix]] = OrderedDict()
        self._bytes = 0
        self._erased: deque[range] = deque(maxlen=_RECENT_ERASURES)
        self._outlines: dict[int, Context] = {}

    def has(self, tip_id: int | None) -> bool:
        return tip_id in self._recent

    async def at(self, tip_id: int | None) -> tuple[Context, Prefix]:
        """The context that ends at an entry, and as much of its encoding as we still have."""
        if tip_id is None:
            return Context(), Prefix()
        if tip_id in self._recent:
            return self._recent[tip_id]
        return await self._db.read(lambda tx: load_context(tx, tip_id)), Prefix()

    async def outline_at(self, tip_id: int | None) -> Context:
        """The outline of the context that ends at an entry. It costs only what was added since a known one."""
        if tip_id is None:
            return Context()
        # An erasure replaces the dictionary, so an outline that was read meanwhile is not kept.
        known = self._outlines
        outline = known.get(tip_id) or await self._db.read(lambda tx: _load_outline(tx, tip_id, known))
        known.pop(tip_id, None)
        known[tip_id] = outline
        if len(known) > _MAX_OUTLINES:
            del known[next(iter(known))]
        return outline

    def keep(self, context: Context, prefix: Prefix, *, instead_of: int | None) -> None:
        """Remember `context`. The one that it grew from is seldom needed again, and would crowd out others."""
        self._forget(instead_of)
        self._forget(context.tip_id)
        if instead_of and any(instead_of in tips for tips in self._erased):
            return  # its run may have loaded it before the erasure
        self._recent[context.tip_id] = context, prefix
        self._bytes += _size_of(context, prefix)
        while self._bytes > MAX_BYTES and len(self._recent) > 1:
            self._forget(next(iter(self._recent)))

    def forget(self, entry_ids: Iterable[int]) -> None:
        for entry_id in entry_ids:
            self._forget(entry_id)
            self._outlines.pop(entry_id, None)
            self.on_removal()

    def forget_between(self, first_id: int, last_id: int) -> None:
        """After an erasure, drop the contexts that end at these entries or between them."""
        tips = range(first_id, last_id + 1)
        self.on_removal()
        self._erased.append(tips)
        self._outlines = {}
        self.forget([tip_id for tip_id in self._recent if tip_id and tip_id in tips])

    def clear(self) -> None:
        self.on_removal()
        self._recent.clear()
        self._outlines = {}
        self._bytes = 0

    def _forget(self, tip_id: int | None) -> None:
        if kept := self._recent.pop(tip_id, None):
            self._bytes -= _size_of(*kept)


def _size_of(context: Context, prefix: Prefix) -> int:
    return _OVERHEAD_BYTES + context.weight.size + len(prefix.encoded)


def load_messages(tx: Transaction, entry_ids: Iterable[int]) -> dict[int, Message]:
    return {
        entry.id: entry.body for entry in entries.get_all(tx, entry_ids) if isinstance(entry.body, Message)
    }


def load_context(tx: Transaction, tip_id: int) -> Context:
    context = _without_blobs(tx, tip_id)
    blobs.fill(tx, (blob for message in context.messages for blob in shown_blobs(message)))
    return context


def _without_blobs(tx: Transaction, tip_id: int) -> Context:
    path = tombstones.uncompacted_path(tx, tip_id)
    compaction = view.last_compaction(path)
    context = view.build(path, load_messages(tx, view.carried_ids(compaction)))
    return replace(context, tip_id=tip_id)  # the path lacks its tip if that is an erased compaction


def _load_outline(tx: Transaction, tip_id: int, known: Mapping[int, Context]) -> Context:
    """Goes on from a known outline or the last edit, a few messages at a time. An import may have any number."""
    outline, later_ids = Context(), []
    for entry_id, kind in entries.kinds_backwards(tx, tip_id):
        found = known.get(entry_id)
        if found or kind not in _MESSAGE_KINDS:
            outline = found or _without_blobs(tx, entry_id).outline()
            break
        later_ids.append(entry_id)
    for last_id in reversed(later_ids[::_STRIDE]):
        outline = outline.extended(entries.path(tx, last_id, after=outline.tip_id)).outline()
    return outline
