"""Merging: bringing what a fork changed in its folder into its parent's.

In the parent it is a turn of its own, with a span, so it is listed, shown and taken back like any other.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from respool.errors import Conflict, InvalidRequest
from respool.history import pairing
from respool.history.entries import UserMessage
from respool.history.ids import now
from respool.history.parts import Text
from respool.history.runs import MERGED, Status, new_queued_run
from respool.history.sessions import Session
from respool.sessions.core.lineage import Lineage, lineage_of, outside_changes
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.lookups import require_folder_idle, require_here, session_named
from respool.sessions.core.plans import PlanChanged, plan_of
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.sessions.rewind.discarded import process_warnings
from respool.sessions.rewind.moving import Moved, OnConflict, move_files
from respool.sessions.rewind.report import Rewound, conflict_error, report, with_patches
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.external_agents import ExternalAgents
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, idempotency, open_steps, runs, sessions, spans
from respool.tasks import uninterrupted
from respool.text import clean
from respool.workspace import branches
from respool.workspace.branches import GitConflict, GitPlan
from respool.workspace.changes import Plan, Snapshot

MAX_TOLD_FILES = 100

_VERBS = {"create": "added", "restore": "changed", "delete": "deleted"}


@dataclass(frozen=True, slots=True)
class MergeRequest:
    """What to do about files that both sides changed in ways that collide. `overwrite` takes the fork's."""

    on_conflict: OnConflict = "fail"
    dry_run: bool = False
    key: idempotency.Key | None = None
    plan: str | None = None


@dataclass(frozen=True, slots=True)
class Merged:
    """A merge into the session `parent_uid`, told as a rewind of that session would be."""

    parent_uid: str
    result: Rewound


@dataclass(frozen=True, slots=True)
class Merger:
    """Merges a fork's files into its parent's, three ways: from where they parted, or were last merged."""

    locks: SessionLocks
    workspaces: Workspaces
    agents: ExternalAgents

    async def merge(self, db: Database, fork_uid: str, request: MergeRequest) -> Merged:
        async def lock_and_merge() -> Merged:
            async with self.locks.on(parent.id, parent.workspace):
                if earlier := await db.read(lambda tx: idempotency.recall(tx, request.key, Merged)):
                    return earlier
                return await self._merge(db, fork_uid, request)

        _, parent, _ = await db.read(lambda tx: _sides(tx, fork_uid))
        return await uninterrupted(lock_and_merge())

    async def _merge(self, db: Database, fork_uid: str, request: MergeRequest) -> Merged:
        workspaces, snapshots = self.workspaces, self.workspaces.snapshots
        fork, parent, lineage = await db.read(lambda tx: _idle_sides(tx, fork_uid))
        await workspaces.require_allowed(db.caller, fork)
        root = Path(await workspaces.require_allowed(db.caller, parent))
        await workspaces.undo_unfinished_rewinds(db, str(root))
        theirs = await workspaces.snapshot(db, fork)
        plan = await snapshots.plan_merge(root, lineage.base_id or 0, theirs.id)
        plan = replace(
            plan, uncovered=(*plan.uncovered, *await db.read(lambda tx: outside_changes(tx, fork)))
        )
        paths = _paths_of(plan)
        ours = await workspaces.snapshot(db, parent)
        in_parent = await self._git_conflicts(db, "parent", parent, ours, paths)
        in_fork = await self._git_conflicts(db, "fork", fork, theirs, paths)
        git = GitPlan(conflicts=[*in_parent, *in_fork])
        moves = plan.resolved("overwrite" if request.on_conflict == "overwrite" else "skip")
        if request.on_conflict == "skip":
            moves = tuple(move for move in moves if not _is_in(git.conflicts, move.path))
        ending = await self.agents.pool.background_commands(parent.id) if moves else []
        result = replace(report(plan, moves, git), warnings=process_warnings(ending))
        digest = await plan_of(db, fork.uid, parent.uid, moves, result)
        if request.dry_run or request.plan not in (None, digest):
            now_id = ours.id if result.conflicts and request.on_conflict == "overwrite" else None
            preview = await with_patches(snapshots, replace(result, plan=digest), moves, now_id)
            if request.dry_run:
                return Merged(parent.uid, preview)
            message = "The files have changed since the preview, so nothing was merged."
            raise PlanChanged(message, Merged(parent.uid, preview))
        if result.conflicts and request.on_conflict == "fail":
            raise _collision(result)
        if not moves:
            return Merged(parent.uid, result)
        await snapshots.check(root, moves)
        await self.agents.end(parent.id)
        # Aborting the parent's rebase wipes what was written into it, so that does not count as merged.
        settled = {move.path for move in moves if not _is_in(in_parent, move.path)}
        base_id = await snapshots.base_after_merge(lineage.base_id or 0, theirs.id, paths - settled)
        began_at = now()

        def finish(tx: Transaction, moved: Moved) -> Merged:
            span_id = _record_turn(tx, moved, _account(fork, result), began_at)
            spans.note_merge(tx, span_id, lineage.first.id, base_id)
            merged = Merged(parent.uid, replace(result, undo_checkpoint_id=moved.undo_checkpoint_id))
            idempotency.remember(tx, request.key, merged, parent.id)
            return merged

        return await move_files(db, workspaces, parent, moves, (), parent.span_id, finish)

    async def _git_conflicts(
        self, db: Database, side: str, session: Session, snapshot: Snapshot, paths: Collection[str]
    ) -> list[GitConflict]:
        """In the middle of a rebase or the like, files are git's: they hold its markers, and an abort resets them."""
        root = Path(session.workspace or "")
        async with self.workspaces.sandboxes.confining_git(db, session):
            unfinished = await self.workspaces.snapshots.unfinished_in_git(root, snapshot, paths)
        advice = "Finish it or abort it first."
        return [
            GitConflict(path, "git_in_progress", f"A {operation} is in progress in the {side}. {advice}")
            for path, operation in unfinished.items()
        ]


def _sides(tx: Transaction, fork_uid: str) -> tuple[Session, Session, Lineage]:
    fork = session_named(tx, fork_uid)
    lineage = lineage_of(tx, fork)
    parent = lineage.parent
    if parent and parent.deleted_at:
        raise Conflict("The session that this one was forked from has been deleted.", code="parent_deleted")
    if parent is None or not (fork.workspace and parent.workspace):
        message = "Only a fork that has a folder of its own can be merged. Make one with `worktree`."
        raise InvalidRequest(message, param="session_id", code="nothing_to_merge")
    require_here(fork, tx.node)
    require_here(parent, tx.node)
    return fork, session_named(tx, parent.uid), lineage


def _idle_sides(tx: Transaction, fork_uid: str) -> tuple[Session, Session, Lineage]:
    fork, parent, lineage = _sides(tx, fork_uid)
    for session, name in ((fork, "fork"), (parent, "parent")):
        if session.active_run_id:
            raise Conflict(f"The {name} has a run in progress. Wait for it, or stop it.", code="session_busy")
    require_folder_idle(tx, parent.id, parent.workspace)
    return fork, parent, lineage


def _paths_of(plan: Plan) -> set[str]:
    return {move.path for move in plan.moves} | {conflict.path for conflict in plan.conflicts}


def _is_in(repositories: list[GitConflict], path: str) -> bool:
    return any(branches.covers(each.path, path) for each in repositories)


def _collision(result: Rewound) -> Conflict:
    error = conflict_error(result, "merge_conflict")
    if in_git := result.conflicts[0].message:
        error.message = f"{in_git} To merge all the same, set `on_conflict` to `overwrite`."
        return error
    others = f" and {len(result.conflicts) - 1} more" if len(result.conflicts) > 1 else ""
    advice = "Set `on_conflict` to `skip` to keep the parent's, or to `overwrite` to take the fork's."
    error.message = f"Both sides changed {result.conflicts[0].path}{others}. {advice}"
    return error


def _account(fork: Session, result: Rewound) -> UserMessage:
    """What the parent's model is told. It names files, and shows none of their content."""
    title = f' "{fork.title}"' if fork.title else ""
    lines = [
        f"Merged the fork{title} (ses_{fork.uid}) into this folder. Read a file again before you change it."
    ]
    lines += [f"- {_VERBS[file.action]} {file.path}" for file in result.files[:MAX_TOLD_FILES]]
    if len(result.files) > MAX_TOLD_FILES:
        lines.append(f"- and {len(result.files) - MAX_TOLD_FILES} more")
    merged = {file.path for file in result.files}
    collided = [conflict.path for conflict in result.conflicts if conflict.reason != "git_in_progress"]
    left = [path for path in collided if path not in merged]
    lines += [f"- left {path} as it was, since both sides had changed it" for path in left[:MAX_TOLD_FILES]]
    return UserMessage((Text(clean("\n".join(lines))),))


def _record_turn(tx: Transaction, moved: Moved, account: UserMessage, began_at: int) -> int:
    """Store the merge as a finished run of the parent. Returns its span."""
    parent, step = moved.session, moved.step
    assert step
    run = runs.create(
        tx, replace(new_queued_run(parent.id, None), status=Status.RUNNING, start_id=parent.head_id)
    )
    spans.begin(tx, parent.id, run.id, step.from_id, began_at)
    span = spans.open_in(tx, run.id)
    assert span
    spans.end(tx, span, step.to_id, has_changes=True)
    # An external agent is told with its next input.
    place = AgentPosition.read(parent.position)
    place = place if place.lacks_after is not None else replace(place, lacks_after=parent.head_id or 0)
    sessions.update(tx, parent.id, snapshot_id=moved.snapshot_id, position=place.stored())
    added = heads.append(
        tx, parent, pairing.pair(open_steps.open_calls(tx, parent.head_id), [account]), run.id
    )
    checkpoint_id = checkpoints.mark(tx, parent.id, "turn", added[-1].id)
    runs.finish(tx, replace(run, checkpoint_id=checkpoint_id), added[-1].id, MERGED)
    return span.id
