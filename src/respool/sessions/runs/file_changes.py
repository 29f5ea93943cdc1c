"""Tracks which changes to a workspace are a run's: those between the two snapshots of one of its spans."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from respool.history.ids import now
from respool.history.sessions import Session
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import sessions, spans
from respool.tasks import uninterrupted
from respool.workspace.changes import Snapshot, shown
from respool.workspace.temp_files import remove_temp_files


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
        self._in_order = asyncio.Lock()

    async def open(self) -> None:
        """From now on, changes are the run's."""
        async with self._in_order:
            if self._session.workspace and not self._is_open:
                opened_at = now()
                snapshot = await self._snapshot()
                await uninterrupted(self._begin(snapshot.id, opened_at))

    async def close(self) -> None:
        """From now on, changes are somebody else's."""
        async with self._in_order:
            if self._session.workspace and self.are_here:
                snapshot = await self._snapshot(is_vital=True)
                await uninterrupted(self._end(snapshot))

    async def sweep(self) -> None:
        """After a crash, remove what a file tool had half written."""
        root = self._session.workspace
        if root and self.are_here:
            written = await self._db.read(lambda tx: spans.written(tx, self._session.id))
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
        if snapshot.status == "failed":
            self._warn("snapshot_failed", f"This turn's files cannot be rewound. {snapshot.error}")
        elif snapshot.lacks:
            named = ", ".join(f"{shown(path) or '.'} ({reason})" for path, reason in snapshot.lacks[:5])
            self._warn("snapshot_partial", f"A rewind will leave some paths alone, such as {named}.")
        return snapshot

    async def _begin(self, snapshot_id: int, opened_at: int) -> None:
        await self._db.write(
            lambda tx: spans.begin(tx, self._session.id, self._run_id, snapshot_id, opened_at)
        )
        self._is_open = True

    async def _end(self, snapshot: Snapshot) -> None:
        await self._db.write(lambda tx: self._write_end(tx, snapshot), is_vital=True)
        self._is_open = False

    async def _cut(self, snapshot: Snapshot) -> None:
        def write(tx: Transaction) -> None:
            self._write_end(tx, snapshot)
            spans.begin(tx, self._session.id, self._run_id, snapshot.id, now())

        await self._db.write(write)

    def _write_end(self, tx: Transaction, snapshot: Snapshot) -> None:
        sessions.update(tx, self._session.id, snapshot_id=snapshot.id)
        if span := spans.open_in(tx, self._run_id):
            # Two failed snapshots do not show that nothing changed.
            has_changes = span.before_id != snapshot.id or snapshot.status == "failed"
            spans.end(tx, span, snapshot.id, has_changes=has_changes)
