"""Rewind is one operation: check, record the intent, move the files, and only then move the pointers."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from respool.errors import Conflict
from respool.history.checkpoints import Checkpoint
from respool.history.sessions import Session
from respool.processes.registry import Processes
from respool.sessions.core.locks import SessionLocks, folders_overlap
from respool.sessions.core.lookups import reachable_checkpoint, require_here, session_named
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.sessions.rewind.report import Rewound, conflict_error, preview, report
from respool.sessions.rewind.steps import steps_to
from respool.sessions.runs.external_agents import ExternalAgents
from respool.sessions.runs.stop import Stopper
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import (
    checkpoints,
    continuations,
    entries,
    events,
    idempotency,
    rewinds,
    runs,
    sessions,
)
from respool.tasks import uninterrupted
from respool.workspace.changes import Move, Plan, encode_moves, shown

Scope = Literal["both", "conversation", "files"]
OnConflict = Literal["fail", "skip", "overwrite"]

_NOTHING = Plan((), (), ())


@dataclass(frozen=True, slots=True)
class RewindRequest:
    checkpoint_id: int
    scope: Scope = "both"
    on_conflict: OnConflict = "fail"
    dry_run: bool = False
    stop: bool = False
    key: idempotency.Key | None = None


@dataclass(frozen=True, slots=True)
class Rewinder:
    """Takes a session's conversation, its files or both to a checkpoint."""

    locks: SessionLocks
    stopper: Stopper
    workspaces: Workspaces
    processes: Processes
    agents: ExternalAgents

    async def rewind(self, db: Database, session_uid: str, request: RewindRequest) -> Rewound:
        def read(tx: Transaction) -> tuple[Session, Checkpoint]:
            session = session_named(tx, session_uid)
            return session, reachable_checkpoint(tx, session, request.checkpoint_id)

        async def lock_and_rewind() -> Rewound:
            async with self.locks.on(session.id, folder):
                if earlier := await db.read(lambda tx: idempotency.recall(tx, request.key, Rewound)):
                    return earlier
                await db.read(lambda tx: _require_quiet(tx, session.id, folder, request))
                await self.stopper.stop_session(db, session.id)
                stopped, target = await db.read(read)
                return await _Rewind(
                    db, self.workspaces, self.processes, self.agents, stopped, target, folder, request
                ).run()

        session, _ = await db.read(read)
        require_here(session, db.node)
        folder = None if request.scope == "conversation" else session.workspace
        return await uninterrupted(lock_and_rewind())


def _require_quiet(tx: Transaction, session_id: int, folder: str | None, request: RewindRequest) -> None:
    if sessions.get(tx, session_id).active_run_id and (request.dry_run or not request.stop):
        raise Conflict(
            "The session has a run in progress. Stop it first, or set `stop`.", code="session_busy"
        )
    for other in sessions.busy_with_files(tx):
        if other.id != session_id and folders_overlap(folder, other.workspace):
            message = (
                "Another session is running in this folder. Wait for it, or rewind only the conversation."
            )
            raise Conflict(message, code="workspace_busy")


@dataclass(frozen=True, slots=True)
class _Rewind:
    """One rewind, with its session locked and at rest. `folder` is None if no files are to be moved."""

    db: Database
    workspaces: Workspaces
    processes: Processes
    agents: ExternalAgents
    session: Session
    target: Checkpoint
    folder: str | None
    request: RewindRequest

    async def run(self) -> Rewound:
        if self.folder:
            await self.workspaces.allowed(self.db.caller, self.folder)
            await self.workspaces.undo_unfinished_rewinds(self.db, self.folder)
        plan = await self._plan()
        if self.request.dry_run:
            return await preview(self.workspaces.snapshots, plan, self._moves(plan))
        had_agent = await self.agents.end(self.session.id)
        position = await self._position()
        if await self._end_discarded_processes() or had_agent or position:
            plan = await self._plan()  # they may have written until now
        moves = self._moves(plan)
        result = report(plan, moves)
        snapshot_id = await self.workspaces.snapshot_id(self.db, self.session)
        if moves:
            return await self._move_files(moves, snapshot_id, position, result)

        def write(tx: Transaction) -> Rewound:
            return self._finish(tx, *self._begin(tx, snapshot_id), snapshot_id, position, result)

        return await self.db.write(write)

    async def _position(self) -> str | None:
        """Where an external agent goes on. That is a copy, so a rewind that fails later has not moved the agent."""
        if self.request.scope == "files" or self.target.position == self.session.position:
            return self.session.position
        owner = await self.db.read(lambda tx: sessions.get(tx, self.target.session_id))
        stored = self.target.position if owner.agent == self.session.agent else None
        return await self.agents.copy(self.db, self.session, stored)

    async def _plan(self) -> Plan:
        if self.folder is None:
            return _NOTHING
        snapshots, root = self.workspaces.snapshots, Path(self.folder)
        plan = await snapshots.plan(root, await steps_to(self.db, snapshots, self.session, self.target))
        if not self.request.dry_run:
            if plan.conflicts and self.request.on_conflict == "fail":
                raise conflict_error(plan)
            await snapshots.check(root, self._moves(plan))
        return plan

    def _moves(self, plan: Plan) -> tuple[Move, ...]:
        return plan.resolved("overwrite" if self.request.on_conflict == "overwrite" else "skip")

    async def _end_discarded_processes(self) -> bool:
        def discarded(tx: Transaction) -> list[int]:
            kept = entries.ancestry(tx, self.target.entry_id)
            return [run.id for run in runs.by_id(tx, owners).values() if not kept.holds(tx, run.end_id)]

        owners = [process.run_id for process in await self.processes.of_session(self.session.id)]
        run_ids = await self.db.read(discarded)
        await self.processes.end_runs(run_ids)
        return bool(run_ids)

    async def _move_files(
        self, moves: tuple[Move, ...], snapshot_id: int | None, position: str | None, result: Rewound
    ) -> Rewound:
        assert self.folder
        db, snapshots = self.db, self.workspaces.snapshots
        step = await snapshots.as_step(moves)
        ends, intent = (step.from_id, step.to_id), encode_moves(moves)
        begun = await db.write(lambda tx: self._begin(tx, snapshot_id, ends, intent))
        try:
            if changed := await snapshots.apply(Path(self.folder), moves):
                raise Conflict(
                    f"{shown(changed[0])} changed during the rewind. Try again.", code="workspace_changed"
                )
            after_id = await self.workspaces.snapshot_id(self.db, self.session)
            return await db.write(
                lambda tx: self._finish(tx, *begun, after_id, position, result), is_vital=True
            )
        except Exception:
            await self.workspaces.undo_unfinished_rewinds(self.db, self.folder)
            raise

    def _begin(
        self,
        tx: Transaction,
        snapshot_id: int | None,
        ends: tuple[int | None, int | None] = (None, None),
        intent: bytes | None = None,
    ) -> tuple[int, int]:
        """Returns the ids of the rewind, and of the checkpoint that undoes it."""
        session = heads.require_unmoved(tx, self.session, "rewound")
        sessions.update(tx, session.id, snapshot_id=snapshot_id)
        undo_id = checkpoints.mark(tx, session.id, "rewind", session.head_id)
        span_id = self.target.span_id if self.folder else session.span_id
        return rewinds.begin(tx, session.id, undo_id, rewinds.RewindRow(span_id, *ends), intent), undo_id

    def _finish(
        self,
        tx: Transaction,
        rewind_id: int,
        undo_id: int,
        snapshot_id: int | None,
        position: str | None,
        result: Rewound,
    ) -> Rewound:
        session, target = heads.require_unmoved(tx, self.session, "rewound"), self.target
        if self.folder:
            sessions.update(tx, session.id, span_id=target.span_id, snapshot_id=snapshot_id)
        if self.request.scope != "files":
            heads.move(tx, session, target.entry_id, position=position)
            continuations.drop(tx, target.entry_id)
        rewinds.finish(tx, rewind_id)
        told = {"checkpoint_id": target.id, "undo_checkpoint_id": undo_id, "scope": self.request.scope}
        events.add(tx, session.id, "session.rewound", **told)
        result = replace(result, undo_checkpoint_id=undo_id)
        idempotency.remember(tx, self.request.key, result, session.id)
        return result
