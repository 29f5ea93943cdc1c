"""Rewinding: plan the moves, check them, make them, and only then move the pointers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from respool import tracing
from respool.agents.external.driver import AgentError
from respool.agents.registry import starts_afresh
from respool.errors import Conflict
from respool.history.checkpoints import Checkpoint
from respool.history.entries import UserMessage
from respool.history.ids import now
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
from respool.sessions.core.plans import PlanChanged, plan_of
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.sessions.rewind import discarded
from respool.sessions.rewind.moving import Moved, OnConflict, move_files
from respool.sessions.rewind.report import Rewound, conflict_error, report, with_patches
from respool.sessions.rewind.steps import steps_to, undoing
from respool.sessions.runs.external_agents import ExternalAgents
from respool.sessions.runs.stop import Stopper
from respool.sessions.runs.submit import Submitter
from respool.store.ahead import written_ahead
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import (
    continuations,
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

_NO_FILES = Notice(
    "no_files_recorded", "No files were recorded at this point of the session, so none can be rewound."
)
_STARTS_AFRESH = Notice(
    "agent_starts_afresh",
    "This agent cannot cut its conversation short, so it starts a new one and is given the kept turns as a transcript.",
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
    plan: str | None = None
    message: UserMessage | None = None  # runs behind the rewind
    planning: bool = False  # that run only plans


@dataclass(frozen=True, slots=True)
class Rewinder:
    """Takes a session's conversation, its files or both to a checkpoint."""

    locks: SessionLocks
    stopper: Stopper
    workspaces: Workspaces
    processes: Processes
    agents: ExternalAgents
    submitter: Submitter

    async def rewind(self, db: Database, session_uid: str, request: RewindRequest) -> Rewound:
        def read(tx: Transaction) -> tuple[Session, Checkpoint]:
            session = session_named(tx, session_uid)
            return session, reachable_checkpoint(tx, session, request.checkpoint_id)

        async def lock_and_rewind() -> Rewound:
            async with self.locks.on(session.id, folder):
                if earlier := await db.read(lambda tx: idempotency.recall(tx, request.key, Rewound)):
                    return earlier
                await db.read(lambda tx: _require_quiet(tx, session.id, folder, request))
                if request.message:
                    await self.submitter.require_runnable(db, session, request.message)
                await self.stopper.stop_session(db, session.id)
                parts = self.workspaces, self.processes, self.agents, self.submitter
                to_send = [request.message] if request.message and not request.dry_run else []
                async with written_ahead(db, to_send):
                    return await _Rewind(db, *parts, *await db.read(read), folder, request).run()

        async def rewind_and_go_on() -> Rewound:
            done = await lock_and_rewind()
            if done.run_uid:
                tracing.current().queued(done.run_uid)
                await self.submitter.start_soon(session.id)
            return done

        session, _ = await db.read(read)
        require_here(session, db.node)
        folder = None if request.scope == "conversation" else session.workspace
        return await uninterrupted(rewind_and_go_on())


def _require_quiet(tx: Transaction, session_id: int, folder: str | None, request: RewindRequest) -> None:
    is_busy = sessions.get(tx, session_id).active_run_id is not None
    if is_busy and request.plan is not None and not request.dry_run:  # no dry run is made beside a run
        raise PlanChanged("A run has started since the preview. It goes on, and nothing was rewound.")
    if is_busy and (request.dry_run or not request.stop):
        raise Conflict(
            "The session has a run in progress. Stop it first, or set `stop`.", code="session_busy"
        )
    require_folder_idle(tx, session_id, folder)


@dataclass(frozen=True, slots=True)
class _Planned:
    """A plan with its conflicts settled as the request says."""

    moves: Sequence[Move]
    git_moves: Sequence[GitMove]
    result: Rewound
    prompts: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class _Rewind:
    """One rewind, with its session locked and at rest. `folder` is None if no files are to be moved."""

    db: Database
    workspaces: Workspaces
    processes: Processes
    agents: ExternalAgents
    submitter: Submitter
    session: Session
    target: Checkpoint
    folder: str | None
    request: RewindRequest

    async def run(self) -> Rewound:
        if self.folder:
            await self.workspaces.require_allowed(self.db.caller, self.session)
            await self.workspaces.undo_unfinished_rewinds(self.db, self.folder)
        running = await discarded.processes(self.db, self.processes, self.session.id, self.target.entry_id)
        commands = [each.command for each in running]
        commands += await self.agents.pool.background_commands(self.session.id)
        planned = await self._plan(commands)
        if self.request.dry_run:
            return await self._preview(planned)
        planned = await self._checked(planned)
        had_agent = await self.agents.end(self.session.id)
        position, warnings = await self._position_or_why_not()
        await self.processes.end_runs(each.run_id for each in running)
        if running or had_agent or position:
            planned = await self._checked(await self._plan(commands))  # they may have written until now
        span_id = self.target.span_id if self.folder else self.session.span_id
        result = replace(planned.result, warnings=[*planned.result.warnings, *warnings])
        finish = partial(self._finish, position=position, result=result)
        return await move_files(
            self.db, self.workspaces, self.session, planned.moves, planned.git_moves, span_id, finish
        )

    async def _position_or_why_not(self) -> tuple[str | None, list[Notice]]:
        """Respool need not be able to start an agent to record it, and the files go back all the same."""
        try:
            return await self._position(), []
        except AgentError as error:
            last = await self.db.read(lambda tx: runs.latest(tx, self.session.id))
            if not (last and last.is_recorded and error.code in ("agent_not_installed", "agent_too_old")):
                raise
            return None, [
                Notice("no_rewound_copy", f"The agent has no rewound copy to resume. {error.message}")
            ]

    @property
    def _moves_agent(self) -> bool:
        return self.request.scope != "files" and self.target.position != self.session.position

    async def _position(self) -> str | None:
        """Where an external agent goes on. That is a copy, so a rewind that fails later has not moved the agent."""
        if not self._moves_agent:
            return self.session.position
        owner = await self.db.read(lambda tx: sessions.get(tx, self.target.session_id))
        stored = self.target.position if owner.agent == self.session.agent else None
        return await self.agents.copy(self.db, self.session, stored)

    async def _plan(self, commands: Sequence[str]) -> _Planned:
        """`commands` are the background processes that would be ended."""
        session, target = self.session, self.target
        scope = self.request.scope
        turns = await self.db.read(lambda tx: discarded.turns(tx, session.head_id, target.entry_id, scope))
        planned = await self._plan_folder()
        warnings = [*planned.result.warnings, *turns.warnings, *discarded.process_warnings(commands)]
        if self._moves_agent and target.entry_id and starts_afresh(self.agents.settings, session.agent):
            warnings.append(_STARTS_AFRESH)
        result = replace(planned.result, warnings=warnings, discarded_turns=turns.count)
        return replace(planned, result=result, prompts=turns.prompts)

    async def _plan_folder(self) -> _Planned:
        if self.folder is None:
            return _Planned((), (), self._with_warnings(Rewound([], [], []), ()))
        root, policy = Path(self.folder), self.request.on_conflict
        steps = await steps_to(self.db, self.workspaces.snapshots, self.session, self.target)
        plan = await self._plan_files(root, steps)
        git = await self._plan_git(root, steps, plan)
        moves = plan.resolved("overwrite" if policy == "overwrite" else "skip")
        if policy == "skip":
            moves = _outside_of([conflict.path for conflict in git.conflicts], moves)
        return _Planned(moves, git.moves, self._with_warnings(report(plan, moves, git), steps))

    async def _digest(self, planned: _Planned) -> str:
        session = self.session
        where = session.uid, session.head_id, session.span_id, self.target.id, self.request.scope
        return await plan_of(self.db, where, planned)

    async def _preview(self, planned: _Planned) -> Rewound:
        result = planned.result
        overwrites = bool(result.conflicts) and self.request.on_conflict == "overwrite"
        now_id = await self.workspaces.snapshot_id(self.db, self.session) if overwrites else None
        result = await with_patches(self.workspaces.snapshots, result, planned.moves, now_id)
        return replace(result, discarded_prompts=[*planned.prompts], plan=await self._digest(planned))

    async def _checked(self, planned: _Planned) -> _Planned:
        """The plan, ready to be carried out. Raises unless it is the one that was confirmed, and can be."""
        if self.request.plan is not None and self.request.plan != await self._digest(planned):
            message = "The session or its files have changed since the preview, so nothing was rewound."
            raise PlanChanged(message, await self._preview(planned))
        if planned.result.conflicts and self.request.on_conflict == "fail":
            raise conflict_error(planned.result, "rewind_conflict")
        if self.folder is None:
            return planned
        snapshots, root = self.workspaces.snapshots, Path(self.folder)
        await snapshots.check(root, planned.moves)
        async with self.workspaces.sandboxes.confining_git(self.db, self.session):
            return replace(planned, git_moves=await snapshots.check_git(root, planned.git_moves))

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
        async with self.workspaces.sandboxes.confining_git(db, session):
            return await self.workspaces.snapshots.plan_git(
                root, steps, runs_undone, paths, restores=restores
            )

    def _with_warnings(self, result: Rewound, steps: Sequence[Step]) -> Rewound:
        """A session without a folder has no files to speak of, unless it worked in one elsewhere."""
        scope, session = self.request.scope, self.session
        has_none = not steps and self.target.snapshot_id is None
        is_expected = scope == "files" or (
            scope == "both" and bool(session.workspace or session.imported_from)
        )
        return replace(result, warnings=[*result.warnings, _NO_FILES]) if has_none and is_expected else result

    def _finish(self, tx: Transaction, moved: Moved, position: str | None, result: Rewound) -> Rewound:
        session, target, scope = moved.session, self.target, self.request.scope
        if self.folder:
            sessions.update(tx, session.id, span_id=target.span_id, snapshot_id=moved.snapshot_id)
        if scope != "files":
            heads.move(tx, session, target.entry_id, position=position)
            continuations.drop(tx, target.entry_id)
        heads.mark_if_apart(tx, sessions.get(tx, session.id))
        told = {"checkpoint_id": target.id, "undo_checkpoint_id": moved.undo_checkpoint_id, "scope": scope}
        effects = {"changed_files": len(result.files), "has_input": self.request.message is not None}
        events.add(tx, session.id, "session.rewound", created_at=now() // 1000, **told, **effects)
        result = replace(result, undo_checkpoint_id=moved.undo_checkpoint_id)
        if self.request.message:
            run = self.submitter.enqueue_alone(
                tx, session, self.request.message, is_planning=self.request.planning
            )
            result = replace(result, run_uid=run.uid)
        else:
            runs.hold_queue(tx, session.id, "rewound", only_attended=True)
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
