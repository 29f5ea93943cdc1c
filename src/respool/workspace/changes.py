"""The values that snapshots deal in. Paths are relative, POSIX, and hold odd bytes as surrogate escapes."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple


class Kind(StrEnum):
    FILE = "file"
    LINK = "link"
    FOLDER = "folder"
    UNKNOWN = "unknown"  # something is there, and it is not covered


class SkipReason(StrEnum):
    """Why a path is not covered."""

    IGNORED = "ignored"
    REBUILDABLE = "rebuildable"
    GIT = "git"
    OWN_DATA = "own_data"
    SPECIAL = "special_file"
    TOO_LARGE = "too_large"
    TOO_MANY_BYTES = "too_many_bytes"
    TOO_MANY_FILES = "too_many_files"
    TOO_DEEP = "too_deep"
    OUT_OF_TIME = "out_of_time"
    UNREADABLE = "unreadable"
    UNREADABLE_RULES = "unreadable_ignore_file"
    CHANGING = "still_changing"
    BEHIND_LINK = "behind_symlink"

    @property
    def is_ignored(self) -> bool:
        return self in (SkipReason.IGNORED, SkipReason.REBUILDABLE)

    @property
    def is_on_purpose(self) -> bool:
        """A snapshot that leaves out only such paths is whole."""
        return self.is_ignored or self in (SkipReason.GIT, SkipReason.OWN_DATA, SkipReason.SPECIAL)


class FileNode(NamedTuple):
    """What is at a path. Where nothing is, there is `None`."""

    kind: Kind
    mode: int = 0
    size: int = 0
    hash: bytes = b""  # of a file's bytes or a link's target; in a stored tree, also of a folder's listing
    reason: SkipReason | None = None
    # Of what is not covered: `identity` follows it through a rename, and `version` changes when it is written.
    identity: bytes = b""
    version: bytes = b""
    # A file that git ignores may hold secrets. Only a stored tree says so: see `Delta.secret`.
    is_secret: bool = False


def unknown(reason: SkipReason) -> FileNode:
    return FileNode(Kind.UNKNOWN, reason=reason)


def is_folder(node: FileNode | None) -> bool:
    return node is not None and node.kind is Kind.FOLDER


def is_file(node: FileNode | None) -> bool:
    return node is not None and node.kind is Kind.FILE


def is_unknown(node: FileNode | None) -> bool:
    return node is not None and node.kind is Kind.UNKNOWN


# The index entries that differ from HEAD, by path: a mode and an object id, which are all zeros for a removal.
StagedChanges = Mapping[str, str]


class GitState(NamedTuple):
    """Where a repository stands. `branch` is None while HEAD is detached, and `commit` before the first one."""

    branch: str | None
    commit: str | None
    tips: Mapping[str, str | None] = {}
    stashes: Sequence[str] = ()
    staged: str | None = None  # the tree in the index, which only a rewind records
    staged_changes: StagedChanges | None = None  # None if they are unknown, or too many


# By each repository's top folder, as seen from the workspace: "", "lib" or "..".
Repositories = Mapping[str, GitState]


class GitMove(NamedTuple):
    """A planned change to a repository's HEAD, its index, and the branches in `tips`.

    The `stashes` of `current` go, and those of `target` come.
    """

    path: str
    current: GitState
    target: GitState


class MissingPath(NamedTuple):
    """A path that a snapshot should cover, and does not."""

    path: str
    reason: SkipReason


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A stored state of a workspace. A partial one lists what it lacks."""

    id: int
    status: Literal["whole", "partial", "failed"]
    lacks: tuple[MissingPath, ...] = ()
    error: str | None = None
    repositories: Repositories = field(default_factory=dict, hash=False)
    folder_id: str | None = field(default=None, compare=False)  # of the folder, if it was taken just now


class Change(NamedTuple):
    path: str
    before: FileNode | None
    after: FileNode | None


@dataclass(frozen=True, slots=True)
class Delta:
    """What differs between two snapshots, and the paths of which that is unknown."""

    changes: list[Change]
    uncovered: list[str]
    # The differences in which one side is not covered, and the changed paths whose content must not be shown.
    unheld: Sequence[Change] = ()
    secret: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class FilePatch:
    path: str
    status: Literal["added", "modified", "deleted"]
    is_binary: bool
    patch: str | None  # None if the file is binary or too large, or if git has no words for the change
    is_secret: bool = False
    notes: tuple[str, ...] = ()  # what its lines do not show
    readable_patch: str | None = None  # without any changes of line ends and byte order mark


@dataclass(frozen=True, slots=True)
class Step:
    """A way from one snapshot to another. `contested` paths may be someone else's work."""

    from_id: int
    to_id: int
    contested: frozenset[str] | bool = False
    # If its server died in it, the paths that may have changed afterwards.
    doubtful: frozenset[str] | None = None
    outside: tuple[str, ...] = ()  # what it changed beyond the workspace
    began_at: int | None = None  # if it takes back a run's work, when that began
    # What its snapshots say of git: what a run left, what a rewind did, or nothing that concerns this folder.
    git: Literal["run", "rewind", "none"] = "run"


@dataclass(frozen=True, slots=True)
class Move:
    """A planned change to one path on disk. What is not covered is moved by a pair, with its identity in both."""

    path: str
    current: FileNode | None
    target: FileNode | None
    # The mode of the folder around the path, if that is read-only. It is unlocked for the move, and after a
    # crash only this remembers how to lock it again.
    locked_mode: int | None = None
    is_secret: bool = field(default=False, compare=False)

    @property
    def action(self) -> Literal["create", "restore", "delete"]:
        if self.target is None:
            return "delete"
        return "create" if self.current is None else "restore"


ConflictReason = Literal[
    "changed_since",
    "changed_between",
    "contested",
    "no_folder",
    "not_empty",
    "after_crash",
    "not_held",
    "may_be_last_copy",
    "git_branch",
    "git_in_progress",
    "git_pushed",
    "git_not_ours",
    "git_blocked",
]


@dataclass(frozen=True, slots=True)
class PathConflict:
    """A path that a restore cannot change without the user's decision."""

    path: str
    reason: ConflictReason
    move: Move | None  # what overwriting does; None where even that leaves the path alone


@dataclass(frozen=True, slots=True)
class Plan:
    """The moves that a restore can safely make, and the conflicts that need a decision."""

    moves: tuple[Move, ...]
    conflicts: tuple[PathConflict, ...]
    uncovered: tuple[str, ...]
    followers: tuple[Move, ...] = ()  # folders that come or go only if the conflicts in them are overwritten
    hard_linked: tuple[str, ...] = ()  # restored files whose other names keep the change

    def resolved(self, policy: Literal["skip", "overwrite"]) -> tuple[Move, ...]:
        if policy == "skip":
            return self.moves
        overwrites = (conflict.move for conflict in self.conflicts if conflict.move)
        return tuple(sorted((*self.moves, *overwrites, *self.followers), key=lambda move: move.path))


def inverse(moves: Iterable[Move]) -> tuple[Move, ...]:
    return tuple(replace(move, current=move.target, target=move.current) for move in moves)


def encode_moves(moves: Iterable[Move]) -> bytes:
    rows = [(move.path, move.current, move.target, move.locked_mode) for move in moves]
    return json.dumps(rows, separators=(",", ":"), default=bytes.hex).encode()


def decode_moves(data: bytes) -> tuple[Move, ...]:
    return tuple(
        Move(path, _decode_node(current), _decode_node(target), locked_mode)
        for path, current, target, locked_mode in json.loads(data)
    )


def _decode_node(fields: list[Any] | None) -> FileNode | None:
    if fields is None:
        return None
    kind, mode, size, digest, reason = fields[:5]
    identity_and_version = map(bytes.fromhex, fields[5:7])
    node = FileNode(Kind(kind), mode, size, bytes.fromhex(digest), reason and SkipReason(reason))
    return node._replace(identity=next(identity_and_version, b""), version=next(identity_and_version, b""))


def decode_git_moves(text: str | None) -> tuple[GitMove, ...]:
    rows = json.loads(text or "[]")
    return tuple(GitMove(path, GitState(*current), GitState(*target)) for path, current, target in rows)


def shown(path: str) -> str:
    r"""The path as valid text: a byte that is not UTF-8 reads `\xff`."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def split(path: str) -> tuple[str, str]:
    """The folder and the name. The top folder is the empty path."""
    folder, _, name = path.rpartition("/")
    return folder, name


def ancestors(path: str) -> Iterator[str]:
    """The folders around a path, nearest first, without the top one."""
    while path := split(path)[0]:
        yield path


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder`, or below it."""
    return not folder or path == folder or path.startswith(f"{folder}/")
