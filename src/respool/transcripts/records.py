"""A session as records: the lines of an export, and what `respool import` sends to a server.

Entries go by numbers of their own here, which rise from parent to child. Times are epoch milliseconds.
"""

import base64
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, with_config

from respool.config.modes import SandboxMode
from respool.history.checkpoints import Reason
from respool.history.entries import Body, Compaction, Mask, Message, Tombstone, all_blobs
from respool.history.immutable import immutable
from respool.history.runs import Notice, Status
from respool.history.sessions import BUILTIN, Origin
from respool.history.usage import Purpose, Terms, Usage
from respool.transcripts.snapshot_records import ContentRecord, FilesRecord, SnapshotRecord

FORMAT = 1
NATIVE = "respool"
# What a turn or a request aims for. One entry may be larger.
CHUNK_BYTES = 2**20
# What one transaction stores. A run takes about as long as two entries do.
STEP_ROWS, _ROWS_OF_A_RUN = 400, 2
MAX_BOOKMARK_LENGTH = 10_000
# How many files' bookmarks one request may ask for.
MAX_FILES_ASKED = 1000

Time = Annotated[int, Field(ge=0, le=10**14)]
Name = Annotated[str, Field(max_length=1000)]
Uid = Annotated[str, Field(pattern="^[0-9a-f]{24}$")]


@dataclass(slots=True)
class Header:
    """A session's settings. `source` and `id` say which session it is, so that importing it again finds it."""

    source: Name
    id: Name
    created_at: Time = 0
    updated_at: Time = 0
    title: Name | None = None
    key: Name | None = None
    pinned: bool = False
    archived: bool = False
    agent: Name = BUILTIN
    model: Name | None = None
    workspace: Annotated[str, Field(max_length=4096)] | None = None
    instructions: str | None = None
    limits: str | None = None
    origin: Origin = "native"
    metadata: dict[str, str] | None = None
    imported_from: Name | None = None
    user: Name | None = None
    sandbox: SandboxMode | None = None
    reset: str | None = None
    head: int | None = None
    pins: tuple[int, ...] = ()
    format: int = FORMAT
    type: Literal["respool.session"] = "respool.session"


@immutable
class EntryRecord:
    id: int
    at: Time
    body: Annotated[Body, Field(discriminator="kind")]


@dataclass(frozen=True, slots=True)
class RunRecord:
    """The run that made a turn. `request` holds the instructions, tools and options of a stored Response."""

    model: Name
    created_at: Time
    finished_at: Time
    status: Status = Status.COMPLETED
    id: Uid | None = None
    code: Name | None = None
    message: str | None = None
    warnings: tuple[Notice, ...] = ()
    request: tuple[str | None, str | None, str] | None = None
    planning: bool = False
    own_command: bool = False


@dataclass(frozen=True, slots=True)
class CheckpointRecord:
    entry: int | None
    reason: Reason
    at: Time
    label: Name | None = None
    compaction: int | None = None


@dataclass(frozen=True, slots=True)
class TurnRecord:
    """Entries in a row below `parent`. `blobs` holds their images and large results, as base64 by hash."""

    parent: int | None = None
    entries: tuple[EntryRecord, ...] = ()
    run: RunRecord | None = None
    checkpoints: tuple[CheckpointRecord, ...] = ()
    blobs: dict[str, str] = field(default_factory=dict)
    type: Literal["turn"] = "turn"

    @property
    def rows(self) -> int:
        return len(self.entries) + len(self.checkpoints) + _ROWS_OF_A_RUN

    def references(self) -> set[int]:
        """The entries that it names."""
        named = {self.parent, *(each for mark in self.checkpoints for each in (mark.entry, mark.compaction))}
        edits = (entry.body for entry in self.entries if not isinstance(entry.body, Message))
        return {each for each in named.union(*map(referenced_entries, edits)) if each}


@immutable
class CallRecord:
    """A model call. It counts once among those with its `id`, unless two sessions each claim it as their `owner`.

    A call that a fork may have copied has no owner. `made_in` are the agent's own sessions that it belongs to.
    A `total` stands for all of a session's calls, or those of one model, and only its growth is added.

    A call that is written in pieces `began` with its first one, and is billed its growth when it comes again.
    One that is `part_of` another was billed in that one, if that was imported before amounts were kept.
    """

    id: str
    at: Time
    model: Name
    usage: Usage | None = None
    cost_usd: Decimal | None = None
    purpose: Purpose = "turn"
    calls: int | None = 1
    owner: str = ""
    made_in: tuple[str, ...] = ()
    total: Literal["session", "model"] | None = None
    agent: Name | None = None
    run: Uid | None = None
    terms: Terms | None = None
    user: Name | None = None
    began: Time | None = None
    part_of: str | None = None
    type: Literal["call"] = "call"


@dataclass(frozen=True, slots=True)
class ParsedSession:
    """One session, as a format gives it. Its turns and calls can be read once, and before the next session."""

    header: Header
    turns: Iterable[TurnRecord]
    calls: Iterable[CallRecord]
    files: "Callable[[], ParsedFiles] | None" = None  # reads them, if it comes with snapshots


@dataclass(frozen=True, slots=True)
class ParsedFiles:
    """The files of an export with snapshots. Each of the `records` comes after those that it names."""

    positions: FilesRecord
    records: Iterable[ContentRecord | SnapshotRecord]


@dataclass(frozen=True, slots=True)
class BookmarkRecord:
    """What the server is to keep for the next import of a `file`. It does not read `bookmark`, which is at `entry`."""

    file: Name
    bookmark: Annotated[str, Field(max_length=MAX_BOOKMARK_LENGTH)]
    entry: int | None = None


@with_config(defer_build=True)
@dataclass(frozen=True, slots=True)
class ImportBatch:
    """One import request. `known` gives the stored ids of the entries that it names and earlier batches held.

    `workspace` is the folder for a session that has no files here yet or, if it `moves`, for any. The last batch of
    a session that `has_files` brings them, with the stored ids of their `snapshots`. With `skips_deleted`, a session
    that was imported and then deleted is left out.
    """

    session: Header
    turns: tuple[TurnRecord, ...] = ()
    calls: tuple[CallRecord, ...] = ()
    known: dict[int, int] = field(default_factory=dict)
    is_last: bool = False
    workspace: str | None = None
    moves: bool = False
    has_files: bool = False
    files: FilesRecord | None = None
    snapshots: dict[int, int] = field(default_factory=dict)
    skips_deleted: bool = False
    bookmark: BookmarkRecord | None = None


@with_config(defer_build=True)
@dataclass(frozen=True, slots=True)
class ShortSessions:
    """One import request for several sessions, each whole in its batch, and without a workspace."""

    sessions: tuple[ImportBatch, ...]


Record = Header | TurnRecord | CallRecord | FilesRecord | ContentRecord | SnapshotRecord
RECORD: TypeAdapter[Record] = TypeAdapter(
    Annotated[Record, Field(discriminator="type")], config={"defer_build": True}
)
BATCH = TypeAdapter(ImportBatch)
SHORT_SESSIONS = TypeAdapter(ShortSessions)


def line_of(record: Record) -> bytes:
    return RECORD.dump_json(record) + b"\n"


def blobs_of(bodies: Iterable[Body]) -> dict[str, str]:
    return {blob.hash: base64.b64encode(blob.read()).decode() for body in bodies for blob in all_blobs(body)}


def referenced_entries(body: Body) -> list[int]:
    """The entries that `body` refers to."""
    named: list[int] = []
    renumbered(body, lambda entry_id: named.append(entry_id) or entry_id)  # type: ignore[func-returns-value]
    return named


def renumbered(body: Body, number: Callable[[int], int]) -> Body:
    """`body`, with another number for each entry that it names."""
    match body:
        case Compaction():
            return replace(
                body,
                through_id=body.through_id and number(body.through_id),
                summarised_id=body.summarised_id and number(body.summarised_id),
                instruction_ids=tuple(map(number, body.instruction_ids)),
                carried=tuple(replace(each, entry_id=number(each.entry_id)) for each in body.carried),
            )
        case Mask():
            return replace(body, result_ids=tuple(map(number, body.result_ids)))
        case Tombstone():
            return Tombstone(tuple(replace(each, entry_id=number(each.entry_id)) for each in body.items))
    return body
