"""What a format's reader fills, row by row. Whatever it is given, the result is a valid history.

Content waits in a temporary file, so memory grows with the number of rows and not with their size.
"""

import os
import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from respool.history.entries import (
    AssistantMessage,
    Compaction,
    Outcome,
    Stop,
    ToolResult,
    Trigger,
    UserMessage,
)
from respool.history.parts import InputPart, OutputPart, Text, ToolCall
from respool.history.sessions import title_from
from respool.transcripts.records import CallRecord, Header
from respool.transcripts.source import Source

_IN_MEMORY_BYTES = 8 * 2**20
_SIZE_BYTES = 4

TurnState = Literal["working", "answered", "interrupted", "failed"]


@dataclass(slots=True, eq=False)
class RowNode:
    """A row with its place in the tree. `pieces` are places in the spool: a row without any only links others.

    A step also holds its calls' results, so no branch can part the two. `end` is the number of its last
    entry, once it has been read into a turn. `mark` is what the agent's driver calls this place, and `state`
    is how the turn stands behind the row, if the row tells.
    """

    line: int
    parent: str | None
    kind: str = ""
    pieces: tuple[int, ...] = ()
    first_kept: str | None = None
    end: int | None = None
    mark: str | None = None
    state: TurnState | None = None


@dataclass(slots=True)
class TranscriptBuilder:
    """Collects one session's rows and calls. `head` is the id of the row that it ends at: by default the last.

    `unfinished` is a step that is still being written, although input that waits for it may follow it.
    """

    source: Source
    header: Header
    head: str | None = None
    unfinished: str | None = None
    nodes: dict[str, RowNode] = field(default_factory=dict)
    _open_calls: dict[str, list[RowNode]] = field(default_factory=dict)
    _calls: dict[str, int] = field(default_factory=dict)
    _default_title: str | None = None
    _spool: "tempfile.SpooledTemporaryFile[bytes]" = field(init=False)

    def __enter__(self) -> Self:
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)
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
        node = self.row(line, f"#{len(self.nodes)}", self.head)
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
        self._calls[call.id] = self._put(replace(call, at=call.at or self.header.created_at))

    def calls(self) -> Iterator[CallRecord]:
        """The model calls. They can be read once: their index is large, and the tree needs the room."""
        places, self._calls = self._calls, {}
        yield from map(self.load, places.values())

    def load(self, place: int) -> Any:
        return pickle.loads(self._spool.read(self.size_at(place)))

    def size_at(self, place: int) -> int:
        self._spool.seek(place)
        return int.from_bytes(self._spool.read(_SIZE_BYTES))

    def finished_header(self) -> Header:
        return replace(self.header, title=self.header.title or self._default_title)

    def _fill(self, node: RowNode, kind: str, at: int, body: object) -> None:
        header = self.header
        header.created_at = header.created_at or at
        at = at or header.created_at
        header.updated_at = max(header.updated_at, header.created_at, at)
        node.kind = node.kind or kind
        node.pieces = (*node.pieces, self._put((at, body)))

    def _put(self, value: object) -> int:
        place = self._spool.seek(0, os.SEEK_END)
        data = pickle.dumps(value)
        self._spool.writelines([len(data).to_bytes(_SIZE_BYTES), data])
        return place
