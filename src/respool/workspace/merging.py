"""Plans a three-way merge: what a fork has changed since some base, brought into a folder that has changed too."""

import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from respool.config.limits import SnapshotSettings
from respool.workspace import branches, capture, git, planning
from respool.workspace.blocking_store import BlockingStore, SnapshotWriter
from respool.workspace.changes import Delta, FileNode, Move, Plan, Repositories, Step, is_file, split
from respool.workspace.disk import Disk


def plan(disk: Disk, store: BlockingStore, step: Step, delta: Delta, caps: SnapshotSettings) -> Plan:
    """`delta` leads from the base to the fork's files. Merged contents are stored, and the folder stays as it is."""
    # Nothing of the fork's can be renamed into place here, so what is not held is only named.
    direct = planning.plan(disk, [(step, replace(delta, unheld=()))], caps)
    bases = {change.path: change.before for change in delta.changes}
    merged: dict[str, Move] = {}
    with store.writer() as writer:
        for conflict in direct.conflicts:
            move, base = conflict.move, bases.get(conflict.path)
            if (
                move
                and conflict.reason == "changed_since"
                and (node := _merged(disk, store, writer, move, base))
            ):
                merged[move.path] = replace(move, target=node)
        capture.record(writer, list(merged.values()))
    moves = [*direct.moves, *(move for move in merged.values() if move.target != move.current)]
    return replace(
        direct,
        moves=tuple(sorted(moves, key=lambda move: move.path)),
        conflicts=tuple(conflict for conflict in direct.conflicts if conflict.path not in merged),
    )


def unfinished(root: Path, repositories: Repositories, paths: Collection[str]) -> dict[str, str]:
    """The name of what is half done, such as a rebase, by each repository that has one of `paths`."""
    found = {}
    for path in sorted(repositories):
        if any(branches.covers(path, each) for each in paths):
            repository = git.repository_in(root, path)
            operation = repository.operation()
            if operation or repository.has_unmerged_paths():
                found[path] = operation or "merge"  # as after a `git stash pop` that met a conflict
    return found


def _merged(
    disk: Disk, store: BlockingStore, writer: SnapshotWriter, move: Move, base: FileNode | None
) -> FileNode | None:
    """The file with both sides' changes. None if they collide, or if one of the three is no file."""
    ours, theirs = move.current, move.target
    if not (base and ours and theirs and all(map(is_file, (base, ours, theirs)))):
        return None
    with disk.folder(split(move.path)[0]) as fd:
        found, our_bytes = disk.read(fd, move.path)
    if found != ours:
        return None
    data = _merged_bytes(
        our_bytes, store.content(move.path, base.hash), store.content(move.path, theirs.hash)
    )
    if data is None:
        return None
    writer.add(our_bytes, digest=ours.hash)
    mode = ours.mode if theirs.mode == base.mode else theirs.mode
    return ours._replace(mode=mode, size=len(data), hash=writer.add(data))


def _merged_bytes(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    with tempfile.TemporaryDirectory() as folder:
        versions = {"ours": ours, "base": base, "theirs": theirs}
        for name, data in versions.items():
            Path(folder, name).write_bytes(data)
        try:
            return git.run(Path(folder), "merge-file", "--stdout", *versions)
        except git.GitError:  # the changes collide, the file is binary, or there is no git
            return None
