"""A session's files as records: the lines that an export with snapshots adds, and what is valid in them.

Snapshots and spans go by numbers of their own. Paths and branch names are percent-encoded, as they need not be UTF-8.
"""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from typing import Annotated, Literal
from urllib.parse import quote, unquote_to_bytes

from pydantic import AfterValidator, Field

from respool.history.checkpoints import Reason
from respool.workspace.changes import SkipReason

FILE_MODES = 0o777
FOLDER_MODES = 0o3777  # a shared folder is often setgid or sticky

_MAX_NAME_BYTES = 1024
# What `git check-ref-format` refuses, and what git could take for an option.
_BAD_BRANCH = re.compile(r"^$|^[-/.]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|/[/.]|\.lock(/|$)|[/.]$")


def encoded(name: str) -> str:
    return quote(os.fsencode(name), safe="/ @+=,()[]")


def decoded(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))


def _inside(text: str) -> str:
    for name in decoded(text).split("/"):
        if name in ("", ".", "..") or "\0" in name or len(os.fsencode(name)) > _MAX_NAME_BYTES:
            raise ValueError(f"{text[:200]!r} is not a path inside a workspace")
    return text


def _outside_git(text: str) -> str:
    # Some file systems take no notice of invisible characters in a name.
    path = decoded(text)
    visible = path if path.isascii() else "".join(each for each in path if unicodedata.category(each) != "Cf")
    if ".git" in visible.lower().split("/"):
        raise ValueError(f"{text[:200]!r} is in git's own folder")
    return text


def _repository(text: str) -> str:
    is_top_or_around = not text or set(text.split("/")) == {".."}
    return text if is_top_or_around else _outside_git(_inside(text))


def _branch(text: str) -> str:
    if _BAD_BRANCH.search(decoded(text)):
        raise ValueError(f"{text[:200]!r} is not the name of a branch")
    return text


def _commit(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", text):
        raise ValueError(f"{text[:200]!r} is not the id of a commit")
    return text


def _mode_within(allowed: int) -> AfterValidator:
    def check(mode: int) -> int:
        if mode & ~allowed:
            raise ValueError(f"the mode {mode:o} has more than permissions, such as setuid")
        return mode

    return AfterValidator(check)


_Number = Annotated[int, Field(ge=0, lt=2**62)]
_Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
_Path = Annotated[str, AfterValidator(_inside)]
_WrittenPath = Annotated[_Path, AfterValidator(_outside_git)]
_Branch = Annotated[str, Field(max_length=4096), AfterValidator(_branch)]
_Commit = Annotated[str, AfterValidator(_commit)]


@dataclass(frozen=True, slots=True)
class ContentRecord:
    """The bytes with a SHA-256 hash: as base64 or, if they are many, as the earlier contents that make them up."""

    hash: _Hash
    data: str = ""
    parts: tuple[_Hash, ...] = ()
    type: Literal["content"] = "content"


@dataclass(frozen=True, slots=True)
class File:
    path: _WrittenPath
    mode: Annotated[int, _mode_within(FILE_MODES)]
    hash: _Hash
    kind: Literal["file"] = "file"


@dataclass(frozen=True, slots=True)
class Link:
    path: _WrittenPath
    hash: _Hash
    kind: Literal["link"] = "link"


@dataclass(frozen=True, slots=True)
class Folder:
    path: _WrittenPath
    mode: Annotated[int, _mode_within(FOLDER_MODES)]
    kind: Literal["folder"] = "folder"


@dataclass(frozen=True, slots=True)
class Uncovered:
    """Something that is there, and is not carried. `version` only tells its states apart, and is 0 if unknown."""

    path: _Path
    reason: SkipReason
    version: _Number = 0
    kind: Literal["uncovered"] = "uncovered"


@dataclass(frozen=True, slots=True)
class Removed:
    path: _Path
    kind: Literal["removed"] = "removed"


PathRecord = File | Link | Folder | Uncovered | Removed


@dataclass(frozen=True, slots=True)
class GitRecord:
    """Where a repository stands."""

    branch: _Branch | None
    commit: _Commit | None
    tips: dict[_Branch, _Commit | None] = field(default_factory=dict)
    stashes: tuple[_Commit, ...] = ()
    staged: _Commit | None = None


@dataclass(frozen=True, slots=True)
class SnapshotRecord:
    """The files of the earlier snapshot `base`, or none, with some changes. One with an `error` has failed."""

    id: _Number
    base: _Number | None = None
    changes: tuple[Annotated[PathRecord, Field(discriminator="kind")], ...] = ()
    lacks: tuple[tuple[str, SkipReason], ...] = ()
    git: dict[Annotated[str, AfterValidator(_repository)], GitRecord] = field(default_factory=dict)
    error: Annotated[str, Field(max_length=10_000)] | None = None
    type: Literal["snapshot"] = "snapshot"


@dataclass(frozen=True, slots=True)
class SpanRecord:
    """A stretch of the run that made `entry`. It has no snapshots if clean-up dropped them.

    One that a fork inherited from another folder is not `here`.
    """

    id: _Number
    parent: _Number | None = None
    entry: int | None = None
    before: _Number | None = None
    after: _Number | None = None
    opened_at: _Number = 0
    closed_at: _Number = 0
    here: bool = False
    outside: tuple[str, ...] = ()
    doubtful: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class RewindRecord:
    """A rewind that left the files at `span`. Its snapshots hold just the paths that it moved."""

    span: _Number | None
    before: _Number | None
    after: _Number | None
    moved_git: bool = False


@dataclass(frozen=True, slots=True)
class CheckpointFiles:
    """Where the files of one of the turns' checkpoints are, and the last rewind that took them from there."""

    entry: int | None
    reason: Reason
    at: _Number
    span: _Number | None
    snapshot: _Number | None
    rewind: RewindRecord | None = None


@dataclass(frozen=True, slots=True)
class FilesRecord:
    """Where the session's files are, where each checkpoint's were, and the spans between. Parents come first."""

    span: _Number | None
    snapshot: _Number | None
    spans: tuple[SpanRecord, ...]
    checkpoints: tuple[CheckpointFiles, ...]
    type: Literal["files"] = "files"

    def __post_init__(self) -> None:
        given: set[int | None] = {None}
        for span in self.spans:
            if span.id in given or span.parent not in given:
                raise ValueError(f"the span {span.id} is given twice, or before its parent")
            given.add(span.id)
        named = {self.span, *(each.span for each in self.checkpoints)}
        named.update(each.span for each in self._rewinds())
        if missing := named - given:
            raise ValueError(f"the span {missing.pop()} is missing")

    def snapshots(self) -> set[int]:
        """The snapshots that it names."""
        steps: list[SpanRecord | RewindRecord] = [*self.spans, *self._rewinds()]
        named = {self.snapshot, *(each.snapshot for each in self.checkpoints)}
        named.update(end for step in steps for end in (step.before, step.after))
        return {each for each in named if each is not None}

    def entries(self) -> set[int]:
        """The entries that it names."""
        named = {each.entry for each in self.spans} | {each.entry for each in self.checkpoints}
        return set(filter(None, named))

    def _rewinds(self) -> list[RewindRecord]:
        return [each.rewind for each in self.checkpoints if each.rewind]


@dataclass(frozen=True, slots=True)
class StoredSnapshot:
    """A snapshot that an import has stored, with how many paths and bytes it holds."""

    id: int
    paths: int = 0
    size: int = 0


@dataclass(frozen=True, slots=True)
class SnapshotBatch:
    """One request with contents and snapshots. `holder` keeps them from clean-up, until the one that `is_last`."""

    holder: Annotated[_Number, Field(gt=0)]
    records: tuple[Annotated[ContentRecord | SnapshotRecord, Field(discriminator="type")], ...] = ()
    known: dict[int, StoredSnapshot] = field(default_factory=dict)
    workspace: str | None = None
    is_last: bool = False
