"""Rewinding: plan the moves, check them, make them, and only then move the pointers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from respool.errors import Conflict
from respool.history.checkpoints import Checkpoint
from respool.history.runs import Notice
from respool.history.sessions import Session
from respool.processes.registry import Processes
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.lookups import (
    reachable_checkpoint,
    require_folder_idle,
    require_here,
    session_named,
)
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.sessions.rewind.moving import Moved, OnConflict, move_files
from respool.sessions.rewind.report import Rewound, conflict_error, report, with_patches
from respool.sessions.rewind.steps import steps_to, undoing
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
    runs,
    sessions,
    spans,
)
from respool.tasks import uninterrupted
from respool.workspace import branches
from respool.workspace.branches import GitPlan
from respool.workspace.changes import GitMove, Move, Plan, Step

Scope = Literal["both", "conversation", "files"]
GitMode = Literal["keep", "restore"]

_NOTHING = Plan((), (), ())
_NO_FILES = Notice(
    "no_files_recorded", "No files were recorded at this point of the session, so none can be rewound."
)


@dataclass(frozen=True, slots=True)
class RewindRequest:
    """Where to go, what goes there, and what to do about what is in the way."""

    checkpoint_id: int
    scope: Scope = "both"
    on_conflict: OnConflict = "fail"
    dry_run: bool = False
    stop: bool = False
    key: idempotency.Key | None = None
    git: GitMode = "keep"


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
    require_folder_idle(tx, session_id, folder)


@dataclass(frozen=True, slots=True)
class _Planned:
    """A plan with its conflicts settled as the request says."""

    plan: Plan
    moves: Sequence[Move]
    git_moves: Sequence[GitMove]
    result: Rewound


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
            await self.workspaces.require_allowed(self.db.caller, self.session)
            await self.workspaces.undo_unfinished_rewinds(self.db, self.folder)
        planned = await self._plan()
        if self.request.dry_run:
            return await with_patches(self.workspaces.snapshots, planned.result, planned.plan)
        had_agent = await self.agents.end(self.session.id)
        position = await self._position()
        if await self._end_discarded_processes() or had_agent or position:
            planned = await self._plan()  # they may have written until now
        span_id = self.target.span_id if self.folder else self.session.span_id
        finish = partial(self._finish, position=position, result=planned.result)
        return await move_files(
            self.db, self.workspaces, self.session, planned.moves, planned.git_moves, span_id, finish
        )

    async def _position(self) -> str | None:
        """Where an external agent goes on. That is a copy, so a rewind that fails later has not moved the agent."""
        if self.request.scope == "files" or self.target.position == self.session.position:
            return self.session.position
        owner = await self.db.read(lambda tx: sessions.get(tx, self.target.session_id))
        stored = self.target.position if owner.agent == self.session.agent else None
        return await self.agents.copy(self.db, self.session, stored)

    async def _plan(self) -> _Planned:
        if self.folder is None:
            return _Planned(_NOTHING, (), (), self._with_warnings(Rewound([], [], []), ()))
        snapshots, root, policy = self.workspaces.snapshots, Path(self.folder), self.request.on_conflict
        steps = await steps_to(self.db, snapshots, self.session, self.target)
        plan = await self._plan_files(root, steps)
        git = await self._plan_git(root, steps, plan)
        moves = plan.resolved("overwrite" if policy == "overwrite" else "skip")
        if policy == "skip":
            moves = _outside_of([conflict.path for conflict in git.conflicts], moves)
        result = self._with_warnings(report(plan, moves, git), steps)
        if self.request.dry_run:
            return _Planned(plan, moves, git.moves, result)
        if result.conflicts and policy == "fail":
            raise conflict_error(result, "rewind_conflict")
        await snapshots.check(root, moves)
        return _Planned(plan, moves, await snapshots.check_git(root, git.moves), result)

    async def _plan_files(self, root: Path, steps: list[Step]) -> Plan:
        snapshots, target = self.workspaces.snapshots, self.target
        if target.snapshot_id is None:
            return await snapshots.plan(root, steps)
        later = [step.from_id for step in reversed(steps) if step.git != "rewind"]
        later.append(self.session.snapshot_id or target.snapshot_id)
        return await snapshots.plan(
            root, steps, await snapshots.left_out(target.snapshot_id, later, target.created_at)
        )

    async def _plan_git(self, root: Path, steps: list[Step], plan: Plan) -> GitPlan:
        db, session = self.db, self.session
        restores = self.request.git == "restore"
        runs_here = await db.read(lambda tx: spans.with_commits(tx, session.id)) if restores else []
        if restores and not steps and self.target.snapshot_id and self.target.session_id == session.id:
            # The files are there already, as after a rewind that kept the commits. Nothing says who moved git since.
            now_id = (await self.workspaces.snapshot(db, session)).id
            steps = [Step(now_id, self.target.snapshot_id, doubtful=frozenset())]
        paths = [move.path for move in plan.moves] + [conflict.path for conflict in plan.conflicts]
        runs_undone = [undoing(session, span) for span in runs_here]
        return await self.workspaces.snapshots.plan_git(root, steps, runs_undone, paths, restores=restores)

    def _with_warnings(self, result: Rewound, steps: Sequence[Step]) -> Rewound:
        """A session without a folder has no files to speak of, unless it worked in one elsewhere."""
        scope, session = self.request.scope, self.session
        has_none = not steps and self.target.snapshot_id is None
        is_expected = scope == "files" or (
            scope == "both" and bool(session.workspace or session.imported_from)
        )
        return replace(result, warnings=[*result.warnings, _NO_FILES]) if has_none and is_expected else result

    async def _end_discarded_processes(self) -> bool:
        def discarded(tx: Transaction) -> list[int]:
            kept = entries.ancestry(tx, self.target.entry_id)
            return [run.id for run in runs.by_id(tx, owners).values() if not kept.holds(tx, run.end_id)]

        owners = [process.run_id for process in await self.processes.of_session(self.session.id)]
        run_ids = await self.db.read(discarded)
        await self.processes.end_runs(run_ids)
        return bool(run_ids)

    def _finish(self, tx: Transaction, moved: Moved, position: str | None, result: Rewound) -> Rewound:
        session, target, scope = moved.session, self.target, self.request.scope
        if self.folder:
            sessions.update(tx, session.id, span_id=target.span_id, snapshot_id=moved.snapshot_id)
        if scope != "files":
            heads.move(tx, session, target.entry_id, position=position)
            continuations.drop(tx, target.entry_id)
        _mark_if_apart(tx, sessions.get(tx, session.id))
        told = {"checkpoint_id": target.id, "undo_checkpoint_id": moved.undo_checkpoint_id, "scope": scope}
        events.add(tx, session.id, "session.rewound", **told)
        result = replace(result, undo_checkpoint_id=moved.undo_checkpoint_id)
        idempotency.remember(tx, self.request.key, result, session.id)
        return result


def _outside_of(repositories: Sequence[str], moves: Sequence[Move]) -> tuple[Move, ...]:
    """Skipping a conflict in git skips that repository's files: they belong to another branch, or to a merge."""
    skipped = [move for move in moves if any(branches.covers(each, move.path) for each in repositories)]
    # A rename has two ends, and needs both.
    renamed = {
        node.identity for move in skipped for node in (move.current, move.target) if node and node.identity
    }
    paths = {move.path for move in skipped}
    return tuple(
        move
        for move in moves
        if move.path not in paths
        and not any(node and node.identity in renamed for node in (move.current, move.target))
    )


def _mark_if_apart(tx: Transaction, session: Session) -> None:
    """The last checkpoint at the head is where taking back the next turn leads, so it must have today's files."""
    standing = checkpoints.last_at(tx, session.id, session.head_id)
    if session.workspace and (standing is None or standing.span_id != session.span_id):
        checkpoints.label(tx, checkpoints.mark(tx, session.id, "rewind", session.head_id), "After a rewind")
