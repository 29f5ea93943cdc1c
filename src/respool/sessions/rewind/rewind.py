"""Rewinding: plan the moves, check them, make them, and only then move the pointers."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from respool import tracing
from respool.agents.external.driver import AgentError
from respool.errors import Conflict
from respool.history.ids import now
from respool.history.runs import Notice
from respool.processes.registry import Processes
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.lookups import (
    require_folder_idle,
)
from respool.sessions.core.plans import PlanChanged
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.sessions.rewind import discarded
from respool.sessions.rewind.moving import Moved, move_files
from respool.sessions.rewind.planner import Planned, Planner, RewindRequest
from respool.sessions.rewind.report import Rewound, conflict_error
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
)
from respool.tasks import uninterrupted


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
        async def lock_and_rewind() -> Rewound:
            async with self.locks.on(session.id, folder):
                if earlier := await db.read(lambda tx: idempotency.recall(tx, request.key, Rewound)):
                    return earlier
                await db.read(lambda tx: _require_quiet(tx, session.id, folder, request))
                if request.message:
                    await self.submitter.require_runnable(db, session, request.message)
                await self.stopper.stop_session(db, session.id)
                to_send = [request.message] if request.message and not request.dry_run else []
                async with written_ahead(db, to_send):
                    planner = await Planner.of(db, self.workspaces, session_uid, request)
                    return await _Rewind(planner, self.processes, self.agents, self.submitter).run()

        async def rewind_and_go_on() -> Rewound:
            done = await lock_and_rewind()
            if done.run_uid:
                tracing.current().queued(done.run_uid)
                await self.submitter.start_soon(session.id)
            return done

        seen = await Planner.of(db, self.workspaces, session_uid, request)
        session, folder = seen.session, seen.folder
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


class _Rewind:
    """One rewind, with its session locked and at rest."""

    def __init__(
        self, planner: Planner, processes: Processes, agents: ExternalAgents, submitter: Submitter
    ) -> None:
        self.planner, self.processes, self.agents, self.submitter = planner, processes, agents, submitter
        self.db, self.workspaces, self.request = planner.db, planner.workspaces, planner.request
        self.session, self.target, self.folder = planner.session, planner.target, planner.folder

    async def run(self) -> Rewound:
        await self.planner.open_folder()
        running = await discarded.processes(self.db, self.processes, self.session.id, self.target.entry_id)
        commands = [each.command for each in running]
        commands += await self.agents.pool.background_commands(self.session.id)
        planned = await self.planner.plan(commands)
        if self.request.dry_run:
            return await self.planner.preview(planned)
        planned = await self._checked(planned)
        had_agent = await self.agents.end(self.session.id)
        position, warnings = await self._position_or_why_not()
        await self.processes.end_runs(each.run_id for each in running)
        if running or had_agent or position:
            planned = await self._checked(
                await self.planner.plan(commands)
            )  # they may have written until now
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

    async def _position(self) -> str | None:
        """Where an external agent goes on. That is a copy, so a rewind that fails later has not moved the agent."""
        if not self.planner.moves_agent:
            return self.session.position
        owner = await self.db.read(lambda tx: sessions.get(tx, self.target.session_id))
        stored = self.target.position if owner.agent == self.session.agent else None
        return await self.agents.copy(self.db, self.session, stored)

    async def _checked(self, planned: Planned) -> Planned:
        """The plan, ready to be carried out. Raises unless it is the one that was confirmed, and can be."""
        if self.request.plan is not None and self.request.plan != await self.planner.digest(planned):
            message = "The session or its files have changed since the preview, so nothing was rewound."
            raise PlanChanged(message, await self.planner.preview(planned))
        if planned.result.conflicts and self.request.on_conflict == "fail":
            raise conflict_error(planned.result, "rewind_conflict")
        if self.folder is None:
            return planned
        snapshots, root = self.workspaces.snapshots, Path(self.folder)
        await snapshots.check(root, planned.moves)
        async with self.workspaces.sandboxes.confining_git(self.db, self.session):
            return replace(planned, git_moves=await snapshots.check_git(root, planned.git_moves))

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
