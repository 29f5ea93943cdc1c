"""Tracks which changes to a workspace are a run's: those between the two snapshots of one of its spans."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from respool.errors import Conflict
from respool.history.checkpoints import Span
from respool.history.ids import now
from respool.history.runs import Notice
from respool.history.sessions import Session
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, runs, sessions, spans
from respool.tasks import uninterrupted
from respool.workspace import surroundings
from respool.workspace.changes import Snapshot, shown
from respool.workspace.temp_files import remove_temp_files


def warnings_of(snapshot: Snapshot) -> list[Notice]:
    if snapshot.status == "failed":
        return [Notice("snapshot_failed", f"This turn's files cannot be rewound. {snapshot.error}")]
    named = ", ".join(f"{shown(path) or '.'} ({reason})" for path, reason in snapshot.lacks[:5])
    return (
        [Notice("snapshot_partial", f"A rewind will leave some paths alone, such as {named}.")]
        if named
        else []
    )


class FileTracker:
    """Opens and closes the spans of one run. For a session without a workspace, it does nothing."""

    def __init__(
        self,
        db: Database,
        workspaces: Workspaces,
        session: Session,
        run_id: int,
        warn: Callable[[str, str], None],
    ) -> None:
        self._db = db
        self._workspaces = workspaces
        self._session = session
        self._run_id = run_id
        self._warn = warn
        self.are_here = not session.workspace or session.node == db.node
        self._is_open = False
        self._last_alive: int | None = None  # set if a server died in this run
        self._in_order = asyncio.Lock()

    async def open(self) -> None:
        """From now on, changes are the run's."""
        async with self._in_order:
            if self._session.workspace and not self._is_open:
                opened_at = now()
                snapshot = await self._snapshot()
                await uninterrupted(self._begin(snapshot, opened_at))

    async def close(self) -> None:
        """From now on, changes are somebody else's."""
        async with self._in_order:
            if self._session.workspace and self.are_here:
                snapshot = await self._snapshot(is_vital=True)
                await uninterrupted(self._end(snapshot))

    async def close_at(self, snapshot: Snapshot, last_alive: int | None) -> None:
        """Close with a snapshot that was taken already. What changed after `last_alive` may not be the run's."""
        self._last_alive = last_alive
        await uninterrupted(self._end(snapshot))

    async def recover(self) -> None:
        """After a crash, remove what a file tool had half written, and doubt what has changed since."""

        def read(tx: Transaction) -> tuple[set[str], int]:
            run = runs.by_id(tx, [self._run_id]).get(self._run_id)
            last = entries.find(tx, run.end_id) if run and run.end_id != run.start_id else None
            children = sessions.children(tx, self._session.id)
            delegated = [each.updated_at for each in children if each.child_of_run_id == self._run_id]
            return spans.written(tx, self._session.id), max([last.created_at if last else 0, *delegated])

        root = self._session.workspace
        if root and self.are_here:
            written, last_commit = await self._db.read(read)
            self._last_alive = max(last_commit, self._workspaces.last_end)
            await asyncio.to_thread(remove_temp_files, [Path(root, path) for path in written])

    async def cut(self) -> None:
        """Start a new span, so that a checkpoint can point between the two."""
        async with self._in_order:
            if self._is_open:
                await uninterrupted(self._cut(await self._snapshot()))

    async def will_write(self, path: Path) -> None:
        """A file tool is about to change `path`, so snapshots must cover it even if it is ignored."""
        assert self._session.workspace
        root = Path(self._session.workspace)
        relative = path.relative_to(root).as_posix()
        async with self._in_order:
            span = await self._db.read(lambda tx: spans.open_in(tx, self._run_id))
            before = await self._workspaces.snapshots.amend(span.before_id, root, relative) if span else None

            def write(tx: Transaction) -> None:
                spans.note_written(tx, self._session.id, relative)
                if span and before:
                    spans.amend(tx, span.id, before.id)

            await uninterrupted(self._db.write(write))

    async def _snapshot(self, *, is_vital: bool = False) -> Snapshot:
        snapshot = await self._workspaces.snapshot(self._db, self._session, is_vital=is_vital)
        for notice in warnings_of(snapshot):
            self._warn(notice.code, notice.message)
        return snapshot

    async def _begin(self, snapshot: Snapshot, opened_at: int) -> None:
        def write(tx: Transaction) -> None:
            spans.begin(tx, self._session.id, self._run_id, snapshot.id, opened_at)
            sessions.amend(tx, self._session.id, folder_id=snapshot.folder_id or self._session.folder_id)

        await self._db.write(write)
        self._is_open = True

    async def _end(self, snapshot: Snapshot) -> None:
        span = await self._ending(snapshot)
        await self._db.write(lambda tx: self._write_end(tx, span, snapshot), is_vital=True)
        self._is_open = False

    async def _cut(self, snapshot: Snapshot) -> None:
        def write(tx: Transaction) -> None:
            self._write_end(tx, span, snapshot)
            spans.begin(tx, self._session.id, self._run_id, snapshot.id, now())

        span = await self._ending(snapshot)
        await self._db.write(write)

    async def _ending(self, snapshot: Snapshot) -> Span | None:
        """The open span, with what only this moment can tell: what changed outside, and what changed too late."""
        span = await self._db.read(lambda tx: spans.open_in(tx, self._run_id))
        if span is None:
            return None
        root, settings = Path(span.workspace), self._workspaces.settings
        if outside := await asyncio.to_thread(surroundings.changed_outside, settings, root, span.opened_at):
            span = replace(span, outside=json.dumps(outside))
        if self._last_alive is not None:
            paths: list[str] = []
            with suppress(Conflict):  # a snapshot failed, so there is nothing to rewind
                paths = [
                    each.path
                    for each in (
                        await self._workspaces.snapshots.changes(span.before_id, snapshot.id)
                    ).changes
                ]
            doubtful = await asyncio.to_thread(surroundings.changed_after, root, paths, self._last_alive)
            span = replace(span, doubtful=json.dumps(doubtful))
        return span

    def _write_end(self, tx: Transaction, span: Span | None, snapshot: Snapshot) -> None:
        sessions.update(tx, self._session.id, snapshot_id=snapshot.id)
        if span:
            # Two failed snapshots do not show that nothing changed.
            has_changes = span.before_id != snapshot.id or snapshot.status == "failed" or bool(span.outside)
            spans.end(tx, span, snapshot.id, has_changes=has_changes)
