"""What a format's reader fills, row by row. Whatever it is given, the result is a valid history.

Beyond some megabytes, content waits in a temporary file, so memory grows only with the number of rows.
"""

import os
import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeVar

from respool.history.entries import (
    AssistantMessage,
    Body,
    Compaction,
    Message,
    Outcome,
    Stop,
    ToolResult,
    Trigger,
    UserMessage,
)
from respool.history.parts import Image, InputPart, OutputPart, Text, ToolCall
from respool.history.sessions import title_from
from respool.safe_json import JsonObject, as_object
from respool.transcripts.records import CallRecord, Header
from respool.transcripts.source import Source

T = TypeVar("T")

_IN_MEMORY_BYTES = 32 * 2**20
_BYTES_OF_A_PART = 200
_BYTES_OF_A_CALL = 500
_MAX_ROWS_BEHIND_HEAD = 100

TurnState = Literal["working", "answered", "interrupted", "failed"]
# A body with its time, or their place in the spool.
Piece = tuple[int, Body] | int


@dataclass(slots=True, eq=False)
class RowNode:
    """A row with its place in the tree. A row without `pieces` only links others.

    A step also holds its calls' results, so no branch can part the two. `end` is the number of its last
    entry, once it has been read into a turn. `mark` is what the agent's driver calls this place, and `state`
    is how the turn stands behind the row, if the row tells.
    """

    line: int
    parent: str | None
    kind: str = ""
    pieces: tuple[Piece, ...] = ()
    first_kept: str | None = None
    end: int | None = None
    mark: str | None = None
    state: TurnState | None = None


@dataclass(slots=True)
class TranscriptBuilder:
    """Collects one session's rows and calls. `head` is the id of the row that it ends at: by default the last.

    `unfinished` is a step that is still being written, although input that waits for it may follow it.
    `earlier` stands for all the rows that were not read, since an earlier import has them.
    """

    source: Source
    header: Header
    head: str | None = None
    unfinished: str | None = None
    earlier: RowNode | None = None
    nodes: dict[str, RowNode] = field(default_factory=dict)
    _open_calls: dict[str, list[RowNode]] = field(default_factory=dict)
    _calls: dict[str, CallRecord | int] = field(default_factory=dict)
    _default_title: str | None = None
    _size: int = 0
    _spool: "tempfile.SpooledTemporaryFile[bytes]" = field(init=False)

    def __enter__(self) -> Self:
        self._spool = tempfile.SpooledTemporaryFile(1)  # no file is made until it is needed
        return self

    def __exit__(self, *exception: object) -> None:
        self._spool.close()

    def row(self, line: int, row_id: str, parent: str | None) -> RowNode | None:
        """Enter a row, for one of the other methods to fill. None if it was there already."""
        if row_id in self.nodes:
            return None
        if parent == self.head:
            parent = self.head  # one string for both, where a session may have a million rows
        self.head = row_id
        self.nodes[row_id] = RowNode(line, parent)
        return self.nodes[row_id]

    def next_row(self, line: int) -> RowNode:
        """For a format that has no tree: a row behind the last."""
        node = self.row(line, f"#{line} {len(self.nodes)}", self.head)
        assert node
        return node

    def user(self, node: RowNode, at: int, parts: tuple[InputPart, ...], *, is_note: bool = False) -> None:
        """Add input. A note is what the agent itself put into the conversation."""
        if parts:
            message = UserMessage(parts, "developer" if is_note else "user")
            node.state = node.state if is_note else "working"
            self._default_title = self._default_title or title_from([message])
            self._fill(node, "note" if is_note else "user", at, message)

    def step(self, node: RowNode, at: int, parts: tuple[OutputPart, ...], stop: Stop = Stop.DONE) -> None:
        """Add a model's answer, or more of it."""
        if parts:
            self._fill(node, "step", at, AssistantMessage(parts, self.header.source, stop))
        for part in parts:
            if isinstance(part, ToolCall):
                self._open_calls.setdefault(part.call_id, []).append(node)

    def result(
        self, node: RowNode, at: int, call_id: str, parts: tuple[InputPart, ...], is_error: bool
    ) -> None:
        """Add a tool's result, to the last call with this id that has none."""
        if steps := self._open_calls.pop(call_id, None):
            result = ToolResult(call_id, parts, Outcome.ERROR if is_error else Outcome.OK)
            self._fill(steps.pop(), "step", at, result)
            self._open_calls.update({call_id: steps} if steps else {})
        else:
            self.source.problem(node.line, "a tool's result has no call, and is kept as a note")
            self.user(node, at, (Text("The result of a tool call that is missing:"), *parts), is_note=True)

    def compaction(
        self,
        node: RowNode,
        at: int,
        summary: str,
        trigger: Trigger = "threshold",
        tokens: tuple[int, int] = (0, 0),
    ) -> None:
        """Add a compaction. It covers all before it, or all before the node's `first_kept`."""
        made = Compaction(trigger, "summary" if summary else "cut", 0, None, summary)
        self._fill(node, "compaction", at, replace(made, tokens_before=tokens[0], tokens_after=tokens[1]))

    def bill(self, call: CallRecord) -> None:
        """Add a model call. A later report of it replaces the earlier."""
        timed = call if call.at else replace(call, at=self.header.created_at)
        self._calls[call.id] = self._kept(timed, _BYTES_OF_A_CALL)

    def calls(self) -> Iterator[CallRecord]:
        """The model calls. They can be read once: their index is large, and the tree needs the room."""
        calls, self._calls = self._calls, {}
        yield from map(self.load, calls.values())

    def load(self, kept: T | int) -> T:
        if not isinstance(kept, int):
            return kept
        self._spool.seek(kept)
        loaded: T = pickle.load(self._spool)
        return loaded

    def go_on(self) -> JsonObject:
        """Take up where an earlier import left the file, if one did. Returns what its reader gave to `rest`."""
        state = self.source.begin.state if self.source.begin else None
        if state is None:
            return {}
        header = self.header
        header.id, header.created_at, header.updated_at = state["header"]
        self.source.unknown_types.update(state["unknown_types"])
        self.earlier = self.row(0, state["row"], None)
        return as_object(state["reader"])

    def rest(self, **reader: object) -> None:
        """Call this at the file's end, between two turns. The next import can go on if its last row is at the head."""
        last = row_id = next(reversed(self.nodes), None)
        for _ in range(_MAX_ROWS_BEHIND_HEAD):
            node = self.nodes.get(row_id or "")
            if row_id == self.head or node is None or node.pieces:
                break
            row_id = node.parent
        if last and row_id == self.head:
            self.source.state_at_end = {
                "header": [self.header.id, self.header.created_at, self.header.updated_at],
                "unknown_types": sorted(self.source.unknown_types),
                "row": last,
                "reader": reader,
            }

    def finished_header(self) -> Header:
        return replace(self.header, title=self.header.title or self._default_title)

    def _fill(self, node: RowNode, kind: str, at: int, body: Body) -> None:
        header = self.header
        header.created_at = header.created_at or at
        at = at or header.created_at
        header.updated_at = max(header.updated_at, header.created_at, at)
        node.kind = node.kind or kind
        node.pieces = (*node.pieces, self._kept((at, body), size_of(body)))

    def _kept(self, value: T, size: int) -> T | int:
        """The value itself while there is room, and else its place in the spool."""
        self._size += size
        if self._size <= _IN_MEMORY_BYTES:
            return value
        place = self._spool.seek(0, os.SEEK_END)
        self._spool.write(pickle.dumps(value))
        return place


def size_of(body: Body) -> int:
    """Roughly what it takes in memory."""
    size = _BYTES_OF_A_PART
    for part in body.parts if isinstance(body, Message) else ():
        if isinstance(part, Image):
            size += part.blob.size if part.blob else 0
        else:
            size += len(part.arguments if isinstance(part, ToolCall) else part.text)
        size += _BYTES_OF_A_PART
    if isinstance(body, ToolResult) and body.whole:
        size += body.whole.size
    return size + len(body.summary) if isinstance(body, Compaction) else size
