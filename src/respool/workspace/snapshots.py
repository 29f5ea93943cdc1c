"""Snapshots of workspaces: take them, compare them, and move a folder between them."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from respool.config.settings import Settings
from respool.errors import Conflict
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import snapshots
from respool.workspace import capture, compare, exporting, planning, preflight
from respool.workspace.blocking_store import Vault, describe
from respool.workspace.changes import Delta, FilePatch, Move, Plan, Snapshot, Step
from respool.workspace.disk import open_disk
from respool.workspace.leases import Leases
from respool.workspace.memory import Memories
from respool.workspace.patches import Patcher
from respool.workspace.restore import Restore

T = TypeVar("T")

WORKERS = 4


class Snapshots:
    """Every `root` is a resolved path. One that has become a symbolic link is refused."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings
        self._memories = Memories()
        self._leases = Leases(db)
        self._pool = ThreadPoolExecutor(WORKERS, thread_name_prefix="workspace")

    async def take(self, root: Path, forced: Collection[str] = (), *, is_vital: bool = False) -> Snapshot:
        """`forced` paths are covered even if they are ignored. A fault of the folder is in the result.

        A vital snapshot ends a run. It may use the space in reserve, and is a failed one if that is too little.
        """
        paths = tuple(forced)
        return await self._make(
            lambda vault: capture.take(vault, self._settings, self._memories, root, paths), is_vital=is_vital
        )

    async def amend(self, snapshot_id: int, root: Path, path: str) -> Snapshot:
        """The snapshot with `path` covered as it is now, if it was left out as ignored; else the same one."""
        snapshot = await self.get(snapshot_id)
        if snapshot is None:
            raise _gone()
        if snapshot.status == "failed":
            return snapshot
        return await self._make(lambda vault: capture.amend(vault, self._settings, snapshot, root, path))

    async def get(self, snapshot_id: int) -> Snapshot | None:
        def read(tx: Transaction) -> Snapshot | None:
            row = snapshots.get(tx, snapshot_id)
            return describe(snapshot_id, row) if row else None

        return await self._db.read(read)

    async def changes(self, from_id: int, to_id: int) -> Delta:
        return await self._run(lambda vault: _delta(vault, Step(from_id, to_id)))

    async def patches(self, delta: Delta) -> list[FilePatch]:
        return await self._run(lambda vault: Patcher(vault.blob).patches(delta))

    async def plan(self, root: Path, steps: Sequence[Step]) -> Plan:
        """What it takes to bring the folder through `steps`, in order. Nothing is changed or stored."""

        def work(vault: Vault) -> Plan:
            deltas = [(step, _delta(vault, step)) for step in steps]
            with open_disk(root, self._settings) as disk:
                return planning.plan(disk, deltas)

        return await self._run(work)

    async def check(self, root: Path, moves: Sequence[Move]) -> None:
        """Raise a `Conflict` unless the moves can be made and reversed. Stores what they would destroy."""

        def work(vault: Vault) -> None:
            with open_disk(root, self._settings) as disk, vault.draft() as draft:
                preflight.check(disk, draft, moves)
                capture.record(draft, moves)

        await self._make(work)

    async def as_step(self, moves: Sequence[Move]) -> Step:
        """Checked moves as a step from before them to after. Its snapshots keep the bytes of both ends."""

        def work(vault: Vault) -> Step:
            with vault.draft() as draft:
                return capture.record(draft, moves)

        return await self._make(work)

    async def apply(self, root: Path, moves: Sequence[Move]) -> list[str]:
        """Make checked moves, durably. After a crash or an error, apply them again or apply their inverse.

        Returns the paths that it left alone because someone changed them after the check.
        """

        def work(vault: Vault) -> list[str]:
            with open_disk(root, self._settings) as disk:
                return Restore(disk, vault.blob).run(moves)

        return await self._run(work)

    async def export(self, snapshot_id: int, folder: Path) -> None:
        """Write what a snapshot covers into a new or empty folder."""
        await self._run(lambda vault: exporting.export(vault, self._settings, snapshot_id, folder))

    async def close(self) -> None:
        await self._leases.close()

    async def _make(self, work: Callable[[Vault], T], *, is_vital: bool = False) -> T:
        """Clean-up leaves the snapshots that `work` makes alone until the calling task has ended."""
        return await self._run(work, Vault(self._db, self._leases.holder(), is_vital=is_vital))

    async def _run(self, work: Callable[[Vault], T], vault: Vault | None = None) -> T:
        """Run `work` on a thread. It never outlives the call: a walk stops if cancelled, and the rest finishes."""
        vault = vault or Vault(self._db)
        job = asyncio.get_running_loop().run_in_executor(self._pool, work, vault)
        try:
            return await asyncio.shield(job)
        except asyncio.CancelledError:
            vault.is_cancelled = True
            await asyncio.gather(job, return_exceptions=True)
            raise
        except snapshots.Gone:
            raise _gone() from None


def _delta(vault: Vault, step: Step) -> Delta:
    return vault.read(lambda tx: compare.between(tx, step.from_id, step.to_id))


def _gone() -> Conflict:
    return Conflict(
        "The files of that point are no longer stored: clean-up removed them.", code="snapshot_gone"
    )
