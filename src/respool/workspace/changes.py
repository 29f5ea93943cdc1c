"""The values that snapshots deal in. Paths are relative, POSIX, and hold odd bytes as surrogate escapes."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
    def is_on_purpose(self) -> bool:
        """A snapshot that leaves out only such paths is whole."""
        return self in (SkipReason.IGNORED, SkipReason.GIT, SkipReason.OWN_DATA, SkipReason.SPECIAL)


class FileNode(NamedTuple):
    """What is at a path. Where nothing is, there is `None`."""

    kind: Kind
    mode: int = 0
    size: int = 0
    hash: bytes = b""  # of a file's bytes or a link's target; in a stored tree, also of a folder's listing
    reason: SkipReason | None = None


def unknown(reason: SkipReason) -> FileNode:
    return FileNode(Kind.UNKNOWN, reason=reason)


def is_folder(node: FileNode | None) -> bool:
    return node is not None and node.kind is Kind.FOLDER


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


class Change(NamedTuple):
    path: str
    before: FileNode | None
    after: FileNode | None


@dataclass(frozen=True, slots=True)
class Delta:
    """What differs between two snapshots, and the paths of which that is unknown."""

    changes: list[Change]
    uncovered: list[str]


@dataclass(frozen=True, slots=True)
class FilePatch:
    path: str
    status: Literal["added", "modified", "deleted"]
    is_binary: bool
    patch: str | None  # None if the file is binary or too large, or if git has no words for the change


@dataclass(frozen=True, slots=True)
class Step:
    """A way from one snapshot to another. `contested` paths may be someone else's work."""

    from_id: int
    to_id: int
    contested: frozenset[str] | bool = False


@dataclass(frozen=True, slots=True)
class Move:
    """A planned change to one path on disk."""

    path: str
    current: FileNode | None
    target: FileNode | None
    # The mode of the folder around the path, if that is read-only. It is unlocked for the move, and after a
    # crash only this remembers how to lock it again.
    locked_mode: int | None = None

    @property
    def action(self) -> Literal["create", "restore", "delete"]:
        if self.target is None:
            return "delete"
        return "create" if self.current is None else "restore"


ConflictReason = Literal["changed_since", "changed_between", "contested", "no_folder", "not_empty"]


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
    kind, mode, size, digest, reason = fields
    return FileNode(Kind(kind), mode, size, bytes.fromhex(digest), reason and SkipReason(reason))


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
