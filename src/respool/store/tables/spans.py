"""The tree of spans, and the paths that file tools wrote."""

import os
from collections.abc import Iterable
from dataclasses import asdict, fields

from respool.errors import Conflict
from respool.history.checkpoints import Span
from respool.history.ids import now
from respool.store.db.transaction import Transaction

_SELECT = f"SELECT {', '.join(field.name for field in fields(Span))} FROM spans"

_OPEN = """
INSERT INTO spans (parent_id, session_id, run_id, workspace, before_id, opened_at)
SELECT span_id, id, ?, workspace, ?, ? FROM sessions WHERE id = ?"""


def begin(tx: Transaction, session_id: int, run_id: int, snapshot_id: int, opened_at: int) -> None:
    tx.run(_OPEN, run_id, snapshot_id, opened_at, session_id)
    tx.update("sessions", session_id, snapshot_id=snapshot_id)


def open_in(tx: Transaction, run_id: int) -> Span | None:
    return tx.find(Span, f"{_SELECT} WHERE run_id = ? AND closed_at IS NULL", run_id)


def abandoned(tx: Transaction) -> list[Span]:
    """Those in this node's folders that are still open, because another node ended their run."""
    is_over = "NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = spans.run_id AND finished_at IS NULL)"
    is_here = "EXISTS (SELECT 1 FROM sessions s WHERE s.id = spans.session_id AND node = ? AND workspace IS NOT NULL)"
    sql = f"{_SELECT} WHERE closed_at IS NULL AND {is_over} AND {is_here}"
    return [Span(*row) for row in tx.rows(sql, tx.node)]


def amend(tx: Transaction, span_id: int, before_id: int) -> None:
    tx.update("spans", span_id, before_id=before_id)


def end(tx: Transaction, span: Span, after_id: int, *, has_changes: bool) -> None:
    """Close a span, with its `outside` and `doubtful`, and move its session's files to it if it changed any."""
    if has_changes:
        tx.update(
            "spans", span.id, after_id=after_id, closed_at=now(), outside=span.outside, doubtful=span.doubtful
        )
        tx.update("sessions", span.session_id, span_id=span.id)
    else:
        tx.run("DELETE FROM spans WHERE id = ?", span.id)


def find(tx: Transaction, span_id: int) -> Span | None:
    return tx.find(Span, f"{_SELECT} WHERE id = ?", span_id)


def at_same_time(tx: Transaction, span: Span) -> list[Span]:
    """The spans that were opened and closed just when this one was."""
    sql = f"{_SELECT} WHERE closed_at = ? AND opened_at = ? ORDER BY id"
    return [Span(*row) for row in tx.rows(sql, span.closed_at, span.opened_at)]


def restore(tx: Transaction, span: Span) -> int:
    """Add an imported span or, if it has an id, store it again. Returns its id."""
    columns = {name: value for name, value in asdict(span).items() if name != "id"}
    if not span.id:
        return tx.insert("spans", **columns)
    tx.update("spans", span.id, **columns)
    return span.id


def of_run(tx: Transaction, run_id: int) -> list[Span]:
    sql = f"{_SELECT} WHERE run_id = ? AND closed_at IS NOT NULL ORDER BY id"
    return [Span(*row) for row in tx.rows(sql, run_id)]


def with_commits(tx: Transaction, session_id: int) -> list[Span]:
    """The session's spans in which something happened in git."""
    state = "(SELECT git FROM snapshots WHERE snapshots.id = spans.{})"
    differs = f"{state.format('before_id')} != {state.format('after_id')}"
    return [Span(*row) for row in tx.rows(f"{_SELECT} WHERE session_id = ? AND {differs}", session_id)]


def outside_of(tx: Transaction, session_id: int) -> list[str]:
    return tx.column("SELECT outside FROM spans WHERE session_id = ? AND outside IS NOT NULL", session_id)


def note_merge(tx: Transaction, span_id: int, fork_id: int, snapshot_id: int) -> None:
    tx.update("spans", span_id, merged_session_id=fork_id, merged_snapshot_id=snapshot_id)


def last_merged(tx: Transaction, fork_id: int, span_id: int | None) -> int | None:
    """The base that a fork's last merge on the way to a span left. One that was undone is not on the way."""
    sql = "SELECT id, merged_snapshot_id FROM spans WHERE merged_session_id = ? ORDER BY id DESC"
    for merge_id, snapshot_id in tx.rows(sql, fork_id):
        while span_id and span_id > merge_id:
            span_id = tx.value("SELECT parent_id FROM spans WHERE id = ?", span_id)
        if span_id == merge_id and snapshot_id:
            return int(snapshot_id)
    return None


def relocate(tx: Transaction, session_ids: Iterable[int], old: str, new: str) -> None:
    for session_id in session_ids:
        tx.run("UPDATE spans SET workspace = ? WHERE session_id = ? AND workspace = ?", new, session_id, old)


def between(tx: Transaction, from_id: int | None, to_id: int | None) -> tuple[list[Span], list[Span]]:
    """The way through the tree: the spans to undo, newest first, and then those to redo, oldest first."""
    undo: list[Span] = []
    redo: list[Span] = []
    while from_id != to_id:
        if (from_id or 0) > (to_id or 0):  # a child's id is always higher than its parent's
            undo.append(_get(tx, from_id))
            from_id = undo[-1].parent_id
        else:
            redo.append(_get(tx, to_id))
            to_id = redo[-1].parent_id
    return undo, redo[::-1]


def leading_to(tx: Transaction, span_id: int | None, limit: int) -> list[Span]:
    """A span and its ancestors, newest first, as far as clean-up has left them."""
    found: list[Span] = []
    while span_id and len(found) < limit and (row := tx.row(f"{_SELECT} WHERE id = ?", span_id)):
        found.append(Span(*row))
        span_id = found[-1].parent_id
    return found


def simultaneous(tx: Transaction, span: Span) -> list[Span]:
    """The other sessions' spans that were open at some time while this one was, in any folder."""
    sql = f"{_SELECT} WHERE closed_at > ? AND opened_at < ? AND session_id != ?"
    return [Span(*row) for row in tx.rows(sql, span.opened_at, span.closed_at, span.session_id)]


def note_written(tx: Transaction, session_id: int, path: str) -> None:
    tx.run("INSERT INTO written_paths VALUES (?, ?) ON CONFLICT DO NOTHING", session_id, os.fsencode(path))


def written(tx: Transaction, session_id: int) -> set[str]:
    paths = tx.column("SELECT path FROM written_paths WHERE session_id = ?", session_id)
    return {os.fsdecode(path) for path in paths}


def inherit_written(tx: Transaction, session_id: int, source_id: int) -> None:
    sql = "INSERT INTO written_paths SELECT ?, path FROM written_paths WHERE session_id = ?"
    tx.run(sql, session_id, source_id)


def _get(tx: Transaction, span_id: int | None) -> Span:
    if row := tx.row(f"{_SELECT} WHERE id = ?", span_id):
        return Span(*row)
    raise Conflict("The files of that point were erased with their session.", code="snapshot_gone")
