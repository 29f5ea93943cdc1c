"""Where a session's files are and were, as the record that an export with snapshots begins with."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

from respool.errors import Conflict
from respool.history.checkpoints import Checkpoint, Span
from respool.history.sessions import Session
from respool.sessions.core.locks import folders_overlap
from respool.sessions.core.lookups import inherited_path
from respool.store.db.transaction import Transaction
from respool.store.gc.references import DROPPED
from respool.store.tables import checkpoints, rewinds, sessions, snapshots, spans
from respool.transcripts.snapshot_records import (
    CheckpointFiles,
    FilesRecord,
    RewindRecord,
    SpanRecord,
    encoded,
)
from respool.workspace import trees


def inherited_checkpoints(tx: Transaction, session: Session) -> list[Checkpoint]:
    """Those of the history that a session was forked with, oldest first."""
    shared, first_id = inherited_path(tx, session), checkpoints.first(tx, session.id).id
    older = (each for ancestor in sessions.ancestors(tx, session) for each in checkpoints.of(tx, ancestor.id))
    found = (
        each for each in older if each.id < first_id and shared.holds(tx, each.compaction_id or each.entry_id)
    )
    return sorted(found, key=lambda each: each.id)


def files_of(
    tx: Transaction, session: Session, points: Sequence[Checkpoint], entry_of_run: Mapping[int | None, int]
) -> FilesRecord:
    marks = tuple(_checkpoint(tx, each) for each in points)
    ends = {
        session.span_id,
        *(each.span for each in marks),
        *(each.rewind.span for each in marks if each.rewind),
    }
    found = _leading_to(tx, ends)
    described = (
        _span(tx, session, span, entry_of_run) if span else SpanRecord(span_id)
        for span_id, span in sorted(found.items())
    )
    return FilesRecord(session.span_id, session.snapshot_id, tuple(described), marks)


def _checkpoint(tx: Transaction, point: Checkpoint) -> CheckpointFiles:
    rewind = None
    row = rewinds.last_leaving(tx, point)
    if row and row.before_id != DROPPED:
        rewind = RewindRecord(row.span_id, row.before_id, row.after_id, row.git_moves is not None)
    return CheckpointFiles(
        point.entry_id, point.reason, point.created_at, point.span_id, point.snapshot_id, rewind
    )


def _leading_to(tx: Transaction, ends: Iterable[int | None]) -> dict[int, Span | None]:
    """These spans and their ancestors. One that clean-up has removed is None."""
    found: dict[int, Span | None] = {}
    for span_id in ends:
        while span_id and span_id not in found:
            span = found[span_id] = spans.find(tx, span_id)
            span_id = span.parent_id if span else None
    return found


def _span(
    tx: Transaction, session: Session, span: Span, entry_of_run: Mapping[int | None, int]
) -> SpanRecord:
    is_dropped = span.before_id == DROPPED
    return SpanRecord(
        span.id,
        span.parent_id,
        entry_of_run.get(span.run_id),
        before=None if is_dropped else span.before_id,
        after=None if is_dropped else span.after_id,
        opened_at=span.opened_at,
        closed_at=span.closed_at or span.opened_at,
        here=span.workspace == session.workspace,
        outside=tuple(map(encoded, json.loads(span.outside or "[]"))),
        doubtful=_doubtful(tx, span),
    )


def _doubtful(tx: Transaction, span: Span) -> tuple[str, ...] | None:
    """The paths that may not be the run's doing. Other sessions stay behind, so those that they touched count too."""
    paths = set(json.loads(span.doubtful or "[]"))
    others = [
        each for each in spans.simultaneous(tx, span) if folders_overlap(span.workspace, each.workspace)
    ]
    ours = (_changed(tx, span) if others else None) or set()
    for other in others:
        theirs = _changed(tx, other)
        both = ours if theirs is None else ours & theirs
        paths.update(path.relative_to(span.workspace).as_posix() for path in both)
    return tuple(map(encoded, sorted(paths))) if paths or span.doubtful is not None else None


def _changed(tx: Transaction, span: Span) -> set[PurePath] | None:
    """None if its snapshots cannot tell."""
    try:
        delta = trees.compare(tx, span.before_id, span.after_id or 0)
    except (Conflict, snapshots.Gone):
        return None
    return {PurePath(span.workspace, change.path) for change in delta.changes}
