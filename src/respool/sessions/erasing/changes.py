"""What an erasure changes, and how that is written: in short transactions, the erased entries themselves last.

So one that is cut off is finished by asking for it again. One that is small takes a single transaction.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from respool.history.entries import Body, UserMessage, all_blobs, encode
from respool.history.parts import Blob
from respool.history.sessions import Session
from respool.sessions.core.contexts import ContextCache
from respool.sessions.journal import heads
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.gc import rewriting
from respool.store.gc.history import STEP_BYTES, STEP_ROWS
from respool.store.tables import blobs, erasures, events, inbox, sessions

Loss = Literal["content", "summary", "signatures"]


@dataclass(frozen=True, slots=True)
class Rewrite:
    """An entry's new body. `dropped` has the hashes of the blobs that it no longer holds."""

    entry_id: int
    run_id: int | None
    loss: Loss
    body: Body
    size: int
    dropped: tuple[str, ...] = ()

    @classmethod
    def of(cls, entry_id: int, run_id: int | None, loss: Loss, old: Body, new: Body) -> "Rewrite":
        size = len(encode(old)) + sum(blob.size for blob in all_blobs(old))
        dropped = tuple(blob.hash for blob in all_blobs(old) if blob not in all_blobs(new))
        return cls(entry_id, run_id, loss, new, size, dropped)


@dataclass(frozen=True, slots=True)
class Cell:
    """A new value for one column of a row outside the tree. `name` is what a report calls it.

    A `Blob` is stored, and its id goes into the column. A message is for a row of the inbox.
    """

    name: str
    session_id: int
    table: str
    row_id: int
    column: str
    value: object


@dataclass(slots=True)
class Changes:
    """All that one erasure changes. `holders` are the sessions that hold a changed entry, as they were seen.

    Every context that shows a changed entry ends at one between the first of them and `last_id`.
    """

    rewrites: list[Rewrite] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    holders: list[Session] = field(default_factory=list)
    last_id: int = 0

    @property
    def session_ids(self) -> list[int]:
        return sorted({*(each.id for each in self.holders), *(cell.session_id for cell in self.cells)})

    def facts(self) -> object:
        """What a plan is made of."""
        rewrites = [(each.entry_id, each.loss) for each in self.rewrites]
        return rewrites, [(cell.table, cell.row_id, cell.column) for cell in self.cells], self.session_ids


async def write_changes(
    db: Database,
    contexts: ContextCache,
    changes: Changes,
    unmoved: Sequence[Session] = (),
    finish: Callable[[Transaction], None] = lambda tx: None,
) -> None:
    """Raises `HeadMoved` if one of the `unmoved` sessions has moved on: its new entries were not looked at.

    `finish` is part of the last transaction, since after that a second attempt would find nothing left to do.
    """

    def write(tx: Transaction, cells: Sequence[Cell], rewrites: Sequence[Rewrite]) -> None:
        for session in unmoved:
            heads.require_unmoved(tx, session, "erased")
        for cell in cells:
            _write_cell(tx, cell)
        if rewrites:
            rewriting.rewrite(tx, {each.entry_id: each.body for each in rewrites})
            tx.broadcast(erased=[rewrites[-1].entry_id, changes.last_id])

    def write_last(tx: Transaction, cells: Sequence[Cell], rewrites: Sequence[Rewrite]) -> None:
        write(tx, cells, rewrites)
        for session_id in changes.session_ids:
            erasures.mark_session(tx, session_id)
            events.add(tx, session_id, "session.updated", erased=True)
        finish(tx)

    steps = _steps(changes)
    for number, (cells, rewrites) in enumerate(steps, start=1):
        await db.erase(partial(write_last if number == len(steps) else write, cells=cells, rewrites=rewrites))
        if rewrites:
            contexts.forget_between(rewrites[-1].entry_id, changes.last_id)


def _steps(changes: Changes) -> list[tuple[list[Cell], list[Rewrite]]]:
    """The cells, and then the entries. The last cells share a step with the first entries."""
    cells = [changes.cells[start : start + STEP_ROWS] for start in range(0, len(changes.cells), STEP_ROWS)]
    rewrites = list(_newest_first(changes.rewrites))
    shared = (cells.pop() if cells else [], rewrites.pop(0) if rewrites else [])
    return [*((some, []) for some in cells), shared, *(([], some) for some in rewrites)]


def _write_cell(tx: Transaction, cell: Cell) -> None:
    if cell.column == "title":
        assert isinstance(cell.value, str | None)
        if not sessions.get(tx, cell.row_id).deleted_at:
            sessions.amend(tx, cell.row_id, title=cell.value)
    elif isinstance(cell.value, UserMessage):
        inbox.rewrite(tx, cell.row_id, cell.value)
    else:
        value = blobs.put(tx, cell.value) if isinstance(cell.value, Blob) else cell.value
        erasures.set_value(tx, cell.table, cell.row_id, cell.column, value)


def _newest_first(rewrites: Sequence[Rewrite]) -> Iterator[list[Rewrite]]:
    batch: list[Rewrite] = []
    size = 0
    for rewrite in reversed(rewrites):
        batch.append(rewrite)
        size += rewrite.size
        if len(batch) == STEP_ROWS or size > STEP_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
