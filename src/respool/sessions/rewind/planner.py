"""Works out what a rewind would do. It changes nothing, so it needs none of what runs or stops a turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from respool.history.checkpoints import Checkpoint
from respool.history.entries import UserMessage
from respool.history.runs import Notice
from respool.history.sessions import Session
from respool.sessions.core.lookups import (
    reachable_checkpoint,
    require_here,
    session_named,
)
from respool.sessions.core.plans import plan_of
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.rewind import discarded
from respool.sessions.rewind.moving import OnConflict
from respool.sessions.rewind.report import Rewound, report, with_patches
from respool.sessions.rewind.steps import steps_to, undoing
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import (
    idempotency,
    spans,
)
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
class Planned:
    """A plan with its conflicts settled as the request says."""

    moves: Sequence[Move]
    git_moves: Sequence[GitMove]
    result: Rewound
    prompts: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Planner:
    """Plans one rewind, of a session that is at rest."""

    db: Database
    workspaces: Workspaces
    session: Session
    target: Checkpoint
    request: RewindRequest

    @classmethod
    async def of(
        cls, db: Database, workspaces: Workspaces, session_uid: str, request: RewindRequest
    ) -> "Planner":
        def read(tx: Transaction) -> "Planner":
            session = session_named(tx, session_uid)
            return cls(
                db, workspaces, session, reachable_checkpoint(tx, session, request.checkpoint_id), request
            )

        planner = await db.read(read)
        require_here(planner.session, db.node)
        return planner

    @property
    def folder(self) -> str | None:
        """None if no files are to be moved."""
        return None if self.request.scope == "conversation" else self.session.workspace

    async def open_folder(self) -> None:
        """Refuse a folder that is not allowed, and put back what a crash left half rewound in it."""
        if self.folder:
            await self.workspaces.require_allowed(self.db.caller, self.session)
            await self.workspaces.undo_unfinished_rewinds(self.db, self.folder)

    @property
    def moves_agent(self) -> bool:
        return self.request.scope != "files" and self.target.position != self.session.position

    async def plan(self, commands: Sequence[str]) -> Planned:
        """`commands` are the background processes that would be ended."""
        session, target = self.session, self.target
        scope = self.request.scope
        turns = await self.db.read(lambda tx: discarded.turns(tx, session.head_id, target.entry_id, scope))
        planned = await self._plan_folder()
        warnings = [*planned.result.warnings, *turns.warnings, *discarded.process_warnings(commands)]
        if self.moves_agent and target.entry_id and self._agent_starts_afresh():
            warnings.append(_STARTS_AFRESH)
        result = replace(planned.result, warnings=warnings, discarded_turns=turns.count)
        return replace(planned, result=result, prompts=turns.prompts)

    async def _plan_folder(self) -> Planned:
        if self.folder is None:
            return Planned((), (), self._with_warnings(Rewound([], [], []), ()))
        root, policy = Path(self.folder), self.request.on_conflict
        steps = await steps_to(self.db, self.workspaces.snapshots, self.session, self.target)
        plan = await self._plan_files(root, steps)
        git = await self._plan_git(root, steps, plan)
        moves = plan.resolved("overwrite" if policy == "overwrite" else "skip")
        if policy == "skip":
            moves = _outside_of([conflict.path for conflict in git.conflicts], moves)
        return Planned(moves, git.moves, self._with_warnings(report(plan, moves, git), steps))

    async def digest(self, planned: Planned) -> str:
        session = self.session
        where = session.uid, session.head_id, session.span_id, self.target.id, self.request.scope
        return await plan_of(self.db, where, planned)

    async def preview(self, planned: Planned) -> Rewound:
        result = planned.result
        overwrites = bool(result.conflicts) and self.request.on_conflict == "overwrite"
        now_id = await self.workspaces.snapshot_id(self.db, self.session) if overwrites else None
        result = await with_patches(self.workspaces.snapshots, result, planned.moves, now_id)
        return replace(result, discarded_prompts=[*planned.prompts], plan=await self.digest(planned))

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

    def _agent_starts_afresh(self) -> bool:
        # Here, so that only an external agent's session loads the drivers.
        from respool.agents.registry import starts_afresh

        return starts_afresh(self.workspaces.settings, self.session.agent)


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
