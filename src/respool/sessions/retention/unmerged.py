"""What would be lost with a fork's worktree."""

import asyncio
from pathlib import Path

from respool.errors import Conflict
from respool.history.sessions import Session, Worktree
from respool.sessions.core.lineage import Lineage, lineage_of, outside_changes
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.workspace import nested_clones, surroundings
from respool.workspace.changes import Repositories, SkipReason, is_folder, join

_ANYTHING = "."


async def unmerged_paths(
    db: Database, workspaces: Workspaces, fork: Session, worktree: Worktree
) -> list[str]:
    """Sorted, and as seen from the fork's workspace."""
    if not await asyncio.to_thread(Path(worktree.path).exists):
        return []
    lineage = await db.read(lambda tx: lineage_of(tx, fork))
    paths = set(await db.read(lambda tx: outside_changes(tx, fork)))
    paths.update(await _in_workspace(db, workspaces, fork, lineage))
    if worktree.branch:
        # No snapshot covers the rest of the worktree, and `git status` would run the repository's filters.
        root, since = Path(fork.workspace or ""), lineage.first.created_at
        paths.update(await asyncio.to_thread(surroundings.changed_outside, workspaces.settings, root, since))
    return sorted(paths)


async def _in_workspace(db: Database, workspaces: Workspaces, fork: Session, lineage: Lineage) -> list[str]:
    if lineage.parent and lineage.parent.workspace == fork.workspace:
        return [_ANYTHING]  # a deleted session worked here before, and the base already has its changes
    try:
        now = await workspaces.snapshot(db, fork)
        delta = await workspaces.snapshots.changes(lineage.base_id or 0, now.id)
    except Conflict:  # one of the two snapshots is missing
        return [_ANYTHING]
    paths = [each.path for each in delta.changes if not is_folder(each.after or each.before)]
    paths += [
        each.path for each in delta.unheld if each.after and each.after.reason is not SkipReason.REBUILDABLE
    ]
    if base := await workspaces.snapshots.get(lineage.base_id or 0):
        paths += _changed_clones(base.repositories, now.repositories)
    return paths


def _changed_clones(base: Repositories, now: Repositories) -> list[str]:
    """The commits and stashes of a nested repository are nowhere but in its `.git`."""
    nested = filter(nested_clones.is_nested, base.keys() & now.keys())
    return [join(path, ".git") for path in nested if base[path] != now[path]]
