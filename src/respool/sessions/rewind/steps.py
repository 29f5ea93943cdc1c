"""The steps that take a workspace from where its session's files are to where a checkpoint's were."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

from respool.errors import Conflict
from respool.history.checkpoints import Checkpoint, Span
from respool.history.sessions import Session
from respool.sessions.core.locks import folders_overlap
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import rewinds, spans
from respool.workspace.changes import Step
from respool.workspace.snapshots import Snapshots


async def steps_to(db: Database, snapshots: Snapshots, session: Session, target: Checkpoint) -> list[Step]:
    undo, redo, last = await db.read(lambda tx: _route(tx, session.span_id, target))
    steps = [
        replace(undoing(session, span), contested=await _contested(db, snapshots, span)) for span in undo
    ]
    for span in redo:
        back = replace(undoing(session, span), contested=await _contested(db, snapshots, span))
        steps.append(replace(back, from_id=back.to_id, to_id=back.from_id, began_at=None))
    return [*steps, *last]


def undoing(session: Session, span: Span) -> Step:
    """The step that takes a span back. One that a fork inherited from another folder says nothing of its own git."""
    is_here = span.workspace == session.workspace
    return Step(
        span.after_id or 0,
        span.before_id,
        doubtful=None if span.doubtful is None else frozenset(json.loads(span.doubtful)),
        outside=tuple(json.loads(span.outside or "[]")),
        began_at=span.opened_at,
        git="run" if is_here else "none",
    )


def _route(
    tx: Transaction, span_id: int | None, target: Checkpoint
) -> tuple[list[Span], list[Span], list[Step]]:
    """The spans to undo and to redo, and perhaps a rewind to reverse.

    To undo a rewind we reverse the very moves that it made. Redoing its runs would not bring back a hand edit that
    it overwrote, and would trip over one that it skipped.
    """
    rewind = rewinds.last_leaving(tx, target)
    if rewind is None or _was_crossed_back(tx, rewind.span_id, span_id, target):
        return *spans.between(tx, span_id, target.span_id), []
    undo, redo = spans.between(tx, span_id, rewind.span_id)
    if rewind.after_id and rewind.before_id:
        return undo, redo, [Step(rewind.after_id, rewind.before_id, git="rewind")]
    return undo, redo, []


def _was_crossed_back(tx: Transaction, rewound_to: int | None, now_at: int | None, left: Checkpoint) -> bool:
    """Whether the files have been part of the way back since a rewind. Its moves then no longer lead to `left`."""

    def way_to(span_id: int | None) -> set[int]:
        try:
            return {span.id for half in spans.between(tx, rewound_to, span_id) for span in half}
        except Conflict:  # some of it has been erased
            return set()

    crossed = way_to(left.span_id)
    return any(crossed & way_to(each) for each in {now_at, *rewinds.destinations_since(tx, left)})


async def _contested(db: Database, snapshots: Snapshots, span: Span) -> frozenset[str] | bool:
    """The paths that changed while another session's run was at work too. True if we cannot tell."""
    paths: set[str] = set()
    for other in await db.read(lambda tx: spans.simultaneous(tx, span)):
        if folders_overlap(span.workspace, other.workspace):
            try:
                delta = await snapshots.changes(other.before_id, other.after_id or 0)
            except Conflict:
                return True
            paths.update(
                _seen_from(span.workspace, other.workspace, (change.path for change in delta.changes))
            )
    return frozenset(paths)


def _seen_from(ours: str, theirs: str, paths: Iterable[str]) -> list[str]:
    whole = (PurePath(theirs, path) for path in paths)
    return [path.relative_to(ours).as_posix() for path in whole if path.is_relative_to(ours)]
