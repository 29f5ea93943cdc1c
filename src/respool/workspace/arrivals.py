"""Where a file came from that one snapshot lacks and a later state has: another name, or an ignored file."""

import os
from collections.abc import Callable
from typing import NamedTuple

from respool.store.db.transaction import Transaction
from respool.workspace import trees
from respool.workspace.blame import lines_of
from respool.workspace.blocking_store import load
from respool.workspace.changes import FileNode, is_file, split

# Of the files that went meanwhile, those whose lines are compared. The same name, then a like size, comes first.
MAX_CANDIDATES = 20

# A file's bytes, or None if it is no text or there is no budget left for it.
ReadText = Callable[[FileNode], bytes | None]


class Arrival(NamedTuple):
    """`old_path` and `old_node` are set if the file was renamed. It `is_secret` if it copies an ignored file."""

    old_path: str | None = None
    old_node: FileNode | None = None
    is_secret: bool = False


def between(tx: Transaction, from_id: int, to_id: int, path: str, node: FileNode, read: ReadText) -> Arrival:
    delta = trees.compare(tx, from_id, to_id)
    gone = {each.path: each.before for each in delta.changes if each.before and each.after is None}
    source = _source(gone, path, node, read)
    return Arrival(source, gone.get(source or ""), bool({path, source} & delta.secret))


def on_disk(tx: Transaction, from_id: int, root: str, path: str, node: FileNode, read: ReadText) -> Arrival:
    """For a file that no later snapshot of the folder has."""
    held = {each.path: each.after for each in trees.differences(tx, None, load(tx, from_id)[1]) if each.after}
    gone = {name: each for name, each in held.items() if not os.path.lexists(f"{root}/{name}")}
    source = _source(gone, path, node, read)
    is_copy = any(each.is_secret and each.size and each.hash == node.hash for each in held.values())
    return Arrival(source, gone.get(source or ""), is_copy or bool(source and gone[source].is_secret))


def _source(gone: dict[str, FileNode], path: str, node: FileNode, read: ReadText) -> str | None:
    """The file that has the same bytes or, as git has it, at least half of the same lines."""

    def distance(name: str) -> tuple[bool, bool, int, str]:
        old = gone[name]
        return old.hash != node.hash, split(name)[1] != split(path)[1], abs(old.size - node.size), name

    names = sorted((name for name, each in gone.items() if is_file(each) and each.size), key=distance)
    if not names or gone[names[0]].hash == node.hash:
        return names[0] if names else None
    wanted = _worded_lines(read(node))
    if not wanted:
        return None

    def likeness(name: str) -> float:
        lines = _worded_lines(read(gone[name]))
        return len(lines & wanted) / max(len(lines), len(wanted))

    scores = {name: likeness(name) for name in names[:MAX_CANDIDATES]}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= 0.5 else None


def _worded_lines(data: bytes | None) -> set[str]:
    return {line for line in lines_of(data or b"") if any(map(str.isalnum, line))}
