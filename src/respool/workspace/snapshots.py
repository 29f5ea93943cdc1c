"""Snapshots of workspaces: take them, compare them, and move a folder between them."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

from respool.config.settings import Settings
from respool.errors import Conflict
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import snapshots
from respool.threads import Workers
from respool.workspace import (
    branches,
    capture,
    git_restore,
    merge_base,
    merging,
    planning,
    preflight,
    previews,
    restore,
    trees,
)
from respool.workspace.blocking_store import (
    BlobHolds,
    BlockingStore,
    SnapshotWriter,
    describe,
    repositories_in,
)
from respool.workspace.branches import GitPlan, GitStep
from respool.workspace.changes import Delta, FilePatch, GitMove, Move, Plan, Repositories, Snapshot, Step
from respool.workspace.disk import open_disk
from respool.workspace.patches import Patcher
from respool.workspace.restore import Restore
from respool.workspace.stat_cache import StatCaches
from respool.workspace.unheld import LeftOutPaths

T = TypeVar("T")

WORKERS = 4


class Snapshots:
    """Does all work on snapshots, in threads. Every `root` is resolved; one that has become a link is refused."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings
        self._caches = StatCaches()
        self._holds = BlobHolds(db)
        self._pool = Workers(WORKERS, thread_name_prefix="workspace")

    async def take(self, root: Path, forced: Collection[str] = (), *, is_vital: bool = False) -> Snapshot:
        """Snapshot a folder, with `forced` paths even if ignored. A fault of the folder is in the result.

        A vital snapshot ends a run. It may use the space in reserve, and is a failed one if that is too little.
        """
        paths = tuple(forced)
        return await self._make(
            lambda store: capture.take(store, self._settings, self._caches, root, paths), is_vital=is_vital
        )

    async def declined(self, reason: str) -> Snapshot:
        """What stands in for the snapshot of a folder that gets none."""
        return await self._make(lambda store: SnapshotWriter(store).fail(reason), is_vital=True)

    async def amend(self, snapshot_id: int, root: Path, path: str) -> Snapshot:
        """The snapshot with `path` covered as it is now, if it was left out as ignored; else the same one."""
        snapshot = await self.get(snapshot_id)
        if snapshot is None:
            raise _gone()
        if snapshot.status == "failed":
            return snapshot
        return await self._make(lambda store: capture.amend(store, self._settings, snapshot, root, path))

    async def get(self, snapshot_id: int) -> Snapshot | None:
        def read(tx: Transaction) -> Snapshot | None:
            row = snapshots.get(tx, snapshot_id)
            return describe(snapshot_id, row) if row else None

        return await self._db.read(read)

    async def changes(self, from_id: int, to_id: int) -> Delta:
        return await self._run(lambda store: _delta(store, Step(from_id, to_id)))

    async def patches(self, delta: Delta) -> list[FilePatch]:
        return await self._run(lambda store: Patcher(store.content).patches(delta))

    async def patches_of_moves(self, moves: Sequence[Move], now_id: int | None) -> list[FilePatch]:
        return await self._run(lambda store: previews.patches(store, moves, now_id))

    async def plan(self, root: Path, steps: Sequence[Step], left_out: LeftOutPaths | None = None) -> Plan:
        """What it takes to bring the folder through `steps`, in order. Nothing is changed or stored."""

        def work(store: BlockingStore) -> Plan:
            deltas = [(step, _delta(store, step)) for step in steps]
            with open_disk(root, self._settings) as disk:
                return planning.plan(disk, deltas, self._settings.snapshots, left_out)

        return await self._run(work)

    async def left_out(self, target_id: int, later_ids: Sequence[int], since_ms: int) -> LeftOutPaths:
        """The large ignored paths of a snapshot that was taken at `since_ms`, and of some later ones."""
        ids = [target_id, *later_ids]
        first, *later = await self._run(lambda store: store.read(lambda tx: trees.ignored_paths(tx, ids)))
        return LeftOutPaths(frozenset(first), frozenset(first.union(*later)), since_ms)

    async def plan_git(
        self, root: Path, steps: Sequence[Step], runs: Sequence[Step], paths: Sequence[str], *, restores: bool
    ) -> GitPlan:
        """What `steps`, which change `paths`, mean for git. `runs` would take back all of the session's runs."""

        def ends(tx: Transaction, some: Sequence[Step]) -> list[GitStep]:
            wanted = (step for step in some if step.git != "none")
            return [
                GitStep(step, _repositories(tx, step.from_id), _repositories(tx, step.to_id))
                for step in wanted
            ]

        own, all_runs = await self._db.read(lambda tx: (ends(tx, steps), ends(tx, runs)))
        return await self._run(lambda _: branches.plan(root, own, all_runs, paths, restores=restores))

    async def plan_merge(self, root: Path, base_id: int, theirs_id: int) -> Plan:
        """What it takes to bring the changes between two snapshots of another folder into this one."""

        def work(store: BlockingStore) -> Plan:
            step = Step(base_id, theirs_id)
            with open_disk(root, self._settings) as disk:
                return merging.plan(disk, store, step, _delta(store, step), self._settings.snapshots)

        return await self._make(work)

    async def unfinished_in_git(
        self, root: Path, snapshot: Snapshot, paths: Collection[str]
    ) -> dict[str, str]:
        """What is half done in those of the snapshot's repositories that have one of `paths`."""
        return await self._run(lambda _: merging.unfinished(root, snapshot.repositories, paths))

    async def base_after_merge(self, base_id: int, theirs_id: int, skipped: Collection[str]) -> int:
        """The snapshot that the next merge starts from, once all but `skipped` has been merged."""
        return await self._make(lambda store: merge_base.advance(store, base_id, theirs_id, skipped))

    async def check(self, root: Path, moves: Sequence[Move]) -> None:
        """Raise a `Conflict` unless the moves can be made and reversed. Stores what they would destroy."""

        def work(store: BlockingStore) -> None:
            with open_disk(root, self._settings) as disk, store.writer(repairs=True) as writer:
                preflight.check(disk, store, writer, moves)
                capture.record(writer, moves)

        await self._make(work)

    async def as_step(self, moves: Sequence[Move], git_moves: Sequence[GitMove] = ()) -> Step:
        """Checked moves as a step from before them to after. Its snapshots keep the bytes of both ends."""

        def work(store: BlockingStore) -> Step:
            with store.writer() as writer:
                return capture.record(writer, moves, git_moves)

        return await self._make(work)

    async def apply(self, root: Path, moves: Sequence[Move]) -> list[str]:
        """Make checked moves, durably. After a crash or an error, apply them again or apply their inverse.

        Returns the paths that it left alone because someone changed them after the check.
        """

        def work(store: BlockingStore) -> list[str]:
            with open_disk(root, self._settings) as disk:
                return Restore(disk, store.content).run(moves)

        return await self._run(work)

    async def check_git(self, root: Path, moves: Sequence[GitMove]) -> list[GitMove]:
        """The moves, with the index at each of their ends."""
        return await self._run(lambda _: [git_restore.with_indexes(root, move) for move in moves])

    async def apply_git(self, root: Path, moves: Sequence[GitMove]) -> list[str]:
        """Like `apply`, for checked moves of repositories."""
        return await self._run(lambda _: [move.path for move in moves if not git_restore.apply(root, move)])

    async def export(self, snapshot_id: int, folder: Path) -> None:
        """Write what a snapshot covers into a new or empty folder."""
        await self._run(lambda store: restore.export(store, self._settings, snapshot_id, folder))

    async def fill(self, folder: Path, snapshot_id: int, *, is_empty: bool) -> None:
        """Make a folder that nobody works in yet hold what a snapshot covers."""
        if is_empty:
            return await self.export(snapshot_id, folder)
        checked_out = await self.take(folder)
        moves = (await self.plan(folder, [Step(checked_out.id, snapshot_id)])).resolved("overwrite")
        await self.check(folder, moves)
        if taken := await self.apply(folder, moves):
            raise preflight.refusal(taken[0], "its name is taken", "path_blocked")
        return None

    async def close(self) -> None:
        await self._holds.close()

    async def _make(self, work: Callable[[BlockingStore], T], *, is_vital: bool = False) -> T:
        """Clean-up leaves the snapshots that `work` makes alone until the calling task has ended."""
        return await self._run(work, BlockingStore(self._db, self._holds.holder(), is_vital=is_vital))

    async def _run(self, work: Callable[[BlockingStore], T], store: BlockingStore | None = None) -> T:
        """Run `work` on a thread. It never outlives the call: a walk stops if cancelled, and the rest finishes."""
        store = store or BlockingStore(self._db)
        job = asyncio.get_running_loop().run_in_executor(self._pool, copy_context().run, work, store)
        try:
            return await asyncio.shield(job)
        except asyncio.CancelledError:
            store.is_cancelled = True
            await asyncio.gather(job, return_exceptions=True)
            raise
        except snapshots.Gone:
            raise _gone() from None


def _delta(store: BlockingStore, step: Step) -> Delta:
    return store.read(lambda tx: trees.compare(tx, step.from_id, step.to_id))


def _repositories(tx: Transaction, snapshot_id: int) -> Repositories:
    row = snapshots.get(tx, snapshot_id)
    return repositories_in(row.git if row else None)


def _gone() -> Conflict:
    message = "The files of that point are no longer stored: clean-up removed them."
    return Conflict(message, code="snapshot_gone")
