"""Following a project whose folder has been renamed or moved."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from respool.errors import Conflict
from respool.history.schedules import Schedule
from respool.history.sessions import Session, Worktree
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.manage.finding import former_paths
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables import events, schedules, sessions, spans
from respool.workspace import worktrees
from respool.workspace.identity import folder_id


@dataclass(frozen=True, slots=True)
class Relocated:
    """What has followed a folder."""

    sessions: list[Session]
    schedules: list[Schedule]


async def relocate(db: Database, workspaces: Workspaces, path: str, old: str | None = None) -> Relocated:
    """Point the sessions and schedules of a folder that was at `old` to `path`.

    Without `old`, the folder itself says whose it is. That holds within one file system.
    """
    if old is None:
        olds = await former_paths(db, path)
    elif await asyncio.to_thread(Path(old).exists):
        raise Conflict(
            f"{old} is still there. To work in a copy of it, fork.", param="from", code="workspace_exists"
        )
    else:
        olds = {old.rstrip("/")}
    moved = Relocated([], [])
    for each in sorted(olds):
        new = await workspaces.allowed(db.caller, path)
        moved.schedules.extend(await _move_schedules(db, each, new))
        moved.sessions.extend(await _move(db, each, new, is_checked=old is None))
    return moved


async def identify_folders(db: Database) -> None:
    """Note which folder each session from format 6 works in, while that is still where it was."""
    found = await db.read(sessions.without_folder_id)
    ids = await asyncio.to_thread(
        lambda: {each: folder_id(Path(each)) for each in {one.workspace or "" for one in found}}
    )

    def write(tx: Transaction) -> None:
        for session in found:
            sessions.amend(tx, session.id, folder_id=ids[session.workspace or ""])

    found = [session for session in found if ids[session.workspace or ""]]
    if found:
        with suppress(StorageUnavailable):  # each session's next run does it too
            await db.write(write)


async def _move_schedules(db: Database, old: str, new: str) -> list[Schedule]:
    """A schedule names a path and no particular folder, so it stays if another has taken the place."""

    def under_old(tx: Transaction) -> dict[int, str]:
        folders = {each.id: each.workspace for each in schedules.with_fresh_sessions(tx)}
        return {id: folder for id, folder in folders.items() if folder and Path(folder).is_relative_to(old)}

    def write(tx: Transaction) -> list[Schedule]:
        moved = []
        for schedule_id, was in gone.items():
            schedule = schedules.with_id(tx, schedule_id)
            if schedule and schedule.workspace == was:
                moved.append(schedule.working_in(new + was.removeprefix(old)))
                schedules.save(tx, moved[-1])
        return moved

    found = await db.read_slowly(under_old)
    gone = await asyncio.to_thread(lambda: {id: was for id, was in found.items() if not os.path.lexists(was)})
    return await db.write(write) if gone else []


async def _move(db: Database, old: str, new: str, *, is_checked: bool) -> list[Session]:
    """With `is_checked`, a session whose folder is not the one at its new path stays: a new one has taken its place."""

    def write(tx: Transaction) -> list[Session]:
        for session in going:
            was = session.workspace or ""
            sessions.amend(tx, session.id, workspace=moved(was), folder_id=ids[was])
            spans.relocate(
                tx, [each.id for each in (session, *sessions.ancestors(tx, session))], was, moved(was)
            )
            events.add(tx, session.id, "session.updated")
        for fork_id, worktree in forks.items():
            sessions.amend(tx, fork_id, worktree=worktree.stored())
        return [sessions.get(tx, session.id) for session in going]

    def moved(path: str) -> str:
        return new + path.removeprefix(old)

    found, with_worktrees = await db.read(
        lambda tx: (sessions.working_under(tx, old), sessions.with_worktrees(tx))
    )
    folders = {session.workspace or "" for session in found}
    ids = await asyncio.to_thread(lambda: {each: folder_id(Path(moved(each))) for each in folders})
    going = [each for each in found if not is_checked or each.folder_id in (None, ids[each.workspace or ""])]
    origins = {session.workspace for session in going}
    forks = {
        fork.id: replace(worktree, origin=moved(worktree.origin))
        for fork in with_worktrees
        if (worktree := Worktree.of(fork)) and worktree.origin in origins
    }
    for worktree in forks.values():
        await asyncio.to_thread(worktrees.repair, worktree)
    return await db.write(write)
