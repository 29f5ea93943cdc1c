"""What has happened to a session, in order: turns, merges, compactions and rewinds, each with its way back."""

from bisect import insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from respool.history.checkpoints import AFTER_A_REWIND, Checkpoint, Rewinding
from respool.history.entries import Compaction
from respool.history.runs import Status
from respool.history.sessions import Session
from respool.sessions.core.lookups import inherited_path, session_named
from respool.sessions.rewind.checkpoints import of_ancestors
from respool.sessions.rewind.places import Apart, Turn, apart, place_of, turn_at, turn_of
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, runs, sessions, snapshots
from respool.workspace.blocking_store import describe

Kind = Literal["start", "turn", "merge", "checkpoint", "compaction", "rewind", "undo", "now"]
Files = Literal["whole", "partial", "failed", "none"]

_SCOPES = {"both": "conversation and files", "conversation": "conversation only", "files": "files only"}
_UNFINISHED = (Status.STOPPED, Status.INTERRUPTED, Status.FAILED)


@dataclass(frozen=True, slots=True)
class Row:
    """One thing that happened. `checkpoint` holds the state after it, and `before_id` the state before."""

    kind: Kind
    title: str
    entry_id: int | None
    created_at: int | None
    checkpoint: Checkpoint | None = None
    before_id: int | None = None
    detail: str | None = None
    scope: str | None = None
    label: str | None = None
    run_id: int | None = None
    is_inherited: bool = False


@dataclass(frozen=True, slots=True)
class PlacedRow:
    """A row in the tree. `parent` is the index of the row that its conversation goes on from."""

    row: Row
    parent: int | None
    is_on_path: bool
    files: Files | None


@dataclass(frozen=True, slots=True)
class Timeline:
    """Rows, oldest first. `here`, `files_at` and the number beside each fork are indexes of them."""

    rows: list[PlacedRow]
    has_more: bool
    here: int
    apart: Apart | None
    files_at: int | None
    forks: list[tuple[Session, int]]


async def timeline_of(db: Database, session_uid: str, limit: int, *, inherited: bool) -> Timeline:
    """Since the last `limit` checkpoints."""

    def read(tx: Transaction) -> Timeline:
        session = session_named(tx, session_uid)
        points = checkpoints.newest(tx, session.id, None, limit + 1)[::-1]
        if inherited and len(points) <= limit:
            points[:0] = of_ancestors(tx, session)
        rows = _Rows(tx, session, points[-limit:]).build()
        here = max(index for index, row in enumerate(rows) if row.entry_id == session.head_id)
        gap = apart(tx, session)
        files_at = _row_of_run(rows, gap.files_run_id) if gap else None
        placed = list(_placed(tx, session, rows))
        return Timeline(placed, len(points) > limit, here, gap, files_at, list(_forks(tx, session, rows)))

    return await db.read(read)


@dataclass(slots=True)
class _Rows:
    """Turns checkpoints into rows. One that only serves a rewind or a compaction is part of that one's row."""

    tx: Transaction
    session: Session
    points: Sequence[Checkpoint]
    rows: list[Row] = field(default_factory=list)

    def build(self) -> list[Row]:
        leaving: dict[int, list[Rewinding]] = {}
        for rewind in checkpoints.rewinds_of(self.tx, self.session.id):
            leaving.setdefault(rewind.undo_id, []).append(rewind)
        for point in self.points:
            compaction = self._compaction(point)
            if not self._is_implied(point, is_left=point.id in leaving or compaction is not None):
                self.rows.append(self._checkpoint(point))
            if compaction:
                self.rows.append(compaction)
            for rewind in leaving.get(point.id, ()):
                self.rows.append(self._rewind(rewind, point))
        if self.session.active_run_id or all(row.entry_id != self.session.head_id for row in self.rows):
            self.rows.append(self._now())
        return self.rows

    def _is_implied(self, point: Checkpoint, *, is_left: bool) -> bool:
        if point.reason not in ("rewind", "compaction") or _own_label(point):
            return False
        if point.session_id != self.session.id:
            return True
        if point.label == AFTER_A_REWIND:
            return bool(self.rows) and self.rows[-1].kind in ("rewind", "undo")
        return is_left

    def _checkpoint(self, point: Checkpoint) -> Row:
        row = Row(
            "checkpoint",
            "Checkpoint",
            point.entry_id,
            point.created_at,
            point,
            label=_own_label(point),
            is_inherited=point.session_id != self.session.id,
        )
        if point.reason == "start":
            return replace(row, kind="start", title=self._start(point))
        turn = turn_at(self.tx, point.entry_id)
        if point.reason == "turn" and turn:
            return _as_turn(row, turn)
        # An imported session has the checkpoints of its rewinds, and no record of what they did.
        what = "Checkpoint"
        if point.label == AFTER_A_REWIND:
            what = "After a rewind,"
        elif point.reason == "rewind":
            what = "Before a merge," if self._precedes_merge(point) else "Before a rewind,"
        return replace(row, title=f"{what} at {place_of(self.tx, point.entry_id)}")

    def _start(self, point: Checkpoint) -> str:
        parent_id = sessions.get(self.tx, point.session_id).parent_id
        if parent_id is None:
            return "Start"
        is_successor = sessions.get(self.tx, parent_id).successor_id == point.session_id
        return "Went on in a new session" if is_successor else "Forked here"

    def _precedes_merge(self, point: Checkpoint) -> bool:
        following = next((each for each in self.points if each.id > point.id), None)
        turn = turn_at(self.tx, following.entry_id) if following and following.reason == "turn" else None
        return turn is not None and turn.is_merge

    def _compaction(self, point: Checkpoint) -> Row | None:
        """The compaction that a checkpoint is the state before."""
        entry = entries.find(self.tx, point.compaction_id) if point.compaction_id else None
        if entry is None or not isinstance(entry.body, Compaction):
            return None
        is_inherited = point.session_id != self.session.id
        if is_inherited and not inherited_path(self.tx, self.session).holds(self.tx, entry.id):
            return None
        before, after = entry.body.tokens_before, entry.body.tokens_after
        sizes = f" from {before:,} to {after:,} tokens" if 0 < after < before else ""
        return Row(
            "compaction",
            f"Cut{sizes}, without a summary" if entry.body.method == "cut" else f"Compacted{sizes}",
            entry.id,
            entry.created_at,
            next((each for each in self.points if each.entry_id == entry.id), None),
            before_id=point.id,
            detail="on request" if entry.body.trigger == "manual" else "automatic",
            is_inherited=is_inherited,
        )

    def _rewind(self, rewind: Rewinding, left: Checkpoint) -> Row:
        # A rewind in format 6 has no time of its own, but may have made the checkpoint that it left.
        created_at = rewind.created_at or (left.created_at if left.reason == "rewind" else None)
        detail = _SCOPES[rewind.scope] if self.session.workspace else None
        row = Row("rewind", "", left.entry_id, created_at, None, left.id, detail, rewind.scope)
        target = checkpoints.find(self.tx, rewind.target_id)
        if target is None:
            return replace(row, title="Rewound to a checkpoint that has been cleaned up")
        entry_id = left.entry_id if rewind.scope == "files" else target.entry_id
        span_id = left.span_id if rewind.scope == "conversation" else target.span_id
        following = [each for each in self.points if each.id > left.id][:1]
        candidates = (target, *following, *(each for each in reversed(self.points) if each.id <= left.id))
        after = next(
            (each for each in candidates if (each.entry_id, each.span_id) == (entry_id, span_id)), None
        )
        row = replace(row, entry_id=entry_id, checkpoint=after)
        label = _own_label(target)
        place = f"“{label}”" if label else place_of(self.tx, target.entry_id)
        undone = self._undone(rewind, left, target)
        if undone:
            return replace(row, kind="undo", title=f"Undid {undone}, back to {place}")
        return replace(row, title=f"Rewound to {place}")

    def _undone(self, rewind: Rewinding, left: Checkpoint, target: Checkpoint) -> str | None:
        """What a rewind took back, if that was just one rewind, compaction or merge."""
        last = self.rows[-1] if self.rows else None
        if last and last.scope and last.before_id == target.id and rewind.scope in (last.scope, "both"):
            return "the undo" if last.kind == "undo" else "the rewind"
        if target.compaction_id and target.compaction_id == left.entry_id and rewind.scope != "files":
            return "the compaction"
        turn = turn_at(self.tx, left.entry_id)
        if turn and turn.run and turn.is_merge and turn.run.start_id == target.entry_id:
            return "the merge"
        return None

    def _now(self) -> Row:
        """Where the session is, while no checkpoint is there."""
        session = self.session
        if session.active_run_id is None:
            return Row("now", f"At {place_of(self.tx, session.head_id)}", session.head_id, session.updated_at)
        run = runs.get(self.tx, session.active_run_id)
        title = turn_of(self.tx, run).name or "A turn"
        return Row("now", title, session.head_id, run.created_at, detail="in progress", run_id=run.id)


def _own_label(point: Checkpoint) -> str | None:
    """The label that a person gave."""
    return None if point.reason == "rewind" and point.label == AFTER_A_REWIND else point.label


def _as_turn(row: Row, turn: Turn) -> Row:
    run_id = turn.run.id if turn.run else None
    if turn.is_merge:
        return replace(row, kind="merge", title=f"Merged {turn.name}", run_id=run_id)
    detail = turn.run.status.value if turn.run and turn.run.status in _UNFINISHED else None
    return replace(row, kind="turn", title=turn.name or "A turn", detail=detail, run_id=run_id)


def _row_of_run(rows: Sequence[Row], run_id: int | None) -> int | None:
    """Without a run, the start."""
    matches = (
        index for index, row in enumerate(rows) if (row.run_id == run_id if run_id else row.kind == "start")
    )
    return next(matches, None)


def _placed(tx: Transaction, session: Session, rows: Sequence[Row]) -> Iterator[PlacedRow]:
    path = entries.ancestry(tx, session.head_id)
    earlier: list[tuple[int, int]] = []
    for index, row in enumerate(rows):
        files = _files(tx, row.checkpoint) if session.workspace and row.checkpoint else None
        yield PlacedRow(row, _nearest(tx, row.entry_id, earlier), path.holds(tx, row.entry_id), files)
        insort(earlier, (row.entry_id or 0, index))


def _files(tx: Transaction, point: Checkpoint) -> Files:
    stored = snapshots.get(tx, point.snapshot_id) if point.snapshot_id else None
    return describe(point.snapshot_id or 0, stored).status if stored else "none"


def _forks(tx: Transaction, session: Session, rows: Sequence[Row]) -> Iterator[tuple[Session, int]]:
    places = sorted((row.entry_id or 0, index) for index, row in enumerate(rows) if row.scope is None)
    for fork in sessions.descendants(tx, session.id):
        if fork.parent_id == session.id and not fork.deleted_at:
            index = _nearest(tx, checkpoints.first(tx, fork.id).entry_id, places)
            if index is not None:
                yield fork, index


def _nearest(tx: Transaction, entry_id: int | None, places: Sequence[tuple[int, int]]) -> int | None:
    """The index of the last row that the way to an entry leads through. `places` are sorted (entry id, index)."""
    path = entries.ancestry(tx, entry_id)
    possible = (place for place in reversed(places) if place[0] <= (entry_id or 0))
    return next((index for place_id, index in possible if path.holds(tx, place_id or None)), None)
