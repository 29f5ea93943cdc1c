"""Turns a transcript's rows into turns: mends the tree, closes dangling calls and places checkpoints."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from respool.context.excerpts import MAX_RESULT_BYTES, excerpted
from respool.history import pairing
from respool.history.entries import AssistantMessage, Body, Compaction, Outcome, ToolResult
from respool.history.parts import OutputPart, ToolCall
from respool.transcripts.builder import RowNode, TranscriptBuilder, TurnState, size_of
from respool.transcripts.records import (
    CheckpointRecord,
    EntryRecord,
    ParsedSession,
    RunRecord,
    TurnRecord,
    blobs_of,
)
from respool.transcripts.source import NeedsWholeFile

# The number of the entry that a file goes on from, if only what it gained is read.
EARLIER_HEAD = 1

_MAX_TURN_NODES = 100
_MAX_TURN_BYTES = 4 * 2**20


def session_of(transcript: TranscriptBuilder) -> ParsedSession:
    """The session that a transcript holds. Its header has a `head` once the turns have been read."""
    header = transcript.finished_header()

    def turns() -> Iterator[TurnRecord]:
        tree = _RowTree(transcript)
        yield from tree.turns()
        header.head = tree.end_of(tree.head)

    return ParsedSession(header, turns(), transcript.calls())


@dataclass(frozen=True, slots=True)
class HeadPath:
    """The turns from a transcript's root to its head, the number of the entry at each mark, and the last state."""

    turns: list[TurnRecord]
    marks: dict[str, int]
    state: TurnState


def path_of(transcript: TranscriptBuilder) -> HeadPath:
    return _RowTree(transcript).path()


class _RowTree:
    """A transcript's rows as a tree, which is cut into turns."""

    def __init__(self, transcript: TranscriptBuilder) -> None:
        self._transcript = transcript
        # Few rows have a second child, and a list for each would take much of the tree's memory.
        self._first_child: dict[RowNode | None, RowNode] = {}
        self._later_children: defaultdict[RowNode | None, list[RowNode]] = defaultdict(list)
        # For each row, the nearest one above it that has content.
        self._above: dict[RowNode, RowNode | None] = {}
        self._base = EARLIER_HEAD if transcript.earlier else None
        self._count = self._base or 0
        last = None
        for node in transcript.nodes.values():
            self._place(node, last)
            last = node
        self.head = self._content_at(transcript.nodes.get(transcript.head or ""))
        if transcript.earlier and not self._only_follows_earlier_rows():
            raise NeedsWholeFile

    def end_of(self, node: RowNode | None) -> int | None:
        return node.end if node else self._base

    def turns(self) -> Iterator[TurnRecord]:
        waiting = self._children_of(None)[::-1]
        while waiting:
            turn, last = self._turn_from(waiting.pop(), self._next_in_turn)
            waiting += self._children_of(last)[::-1]
            yield turn

    def path(self) -> HeadPath:
        """Only what leads to the head. A record ends where a turn did, and before each prompt."""
        nodes = self._nodes_to_head()
        on_path = {None, *nodes}
        rows = [row for row in self._transcript.nodes.values() if self._content_at(row) in on_path]
        states = {self._content_at(row): row.state for row in rows if row.state}
        following = dict(pairwise(nodes))

        def next_in_turn(node: RowNode) -> RowNode | None:
            child = following.get(node)
            has_ended = states.get(node, "working") != "working"
            return None if has_ended or (child and child.kind == "user") else child

        turns = []
        first = nodes[0] if nodes else None
        while first:
            turn, last = self._turn_from(first, next_in_turn)
            turns.append(turn)
            first = following.get(last)
        marks = {row.mark: self.end_of(self._content_at(row)) or 0 for row in rows if row.mark}
        state = next((states[node] for node in reversed(nodes) if node in states), None)
        return HeadPath(turns, marks, state or "answered")

    def _only_follows_earlier_rows(self) -> bool:
        """Whether the rows begin a new turn, and neither begin another tree nor name an earlier row."""
        transcript = self._transcript
        rows = [row for row in transcript.nodes.values() if row is not transcript.earlier]
        names_earlier_row = any(row.first_kept and row.first_kept not in transcript.nodes for row in rows)
        begins_turn = all(row.kind in ("user", "note") for row in self._children_of(None))
        return begins_turn and not names_earlier_row and all(row.parent for row in rows)

    def _nodes_to_head(self) -> list[RowNode]:
        nodes = []
        node = self.head
        while node:
            nodes.append(node)
            node = self._above[node]
        return nodes[::-1]

    def _place(self, node: RowNode, last: RowNode | None) -> None:
        """Link a row in. One whose parent is missing, or that closes a cycle, goes behind the `last` row."""
        nodes, problem = self._transcript.nodes, self._transcript.source.problem
        if last and nodes.get(node.parent or "") is last and node not in self._above:
            self._link(node, last)
            return
        chain: dict[RowNode, None] = {}
        parent: RowNode | None = node
        while parent and parent not in self._above and parent not in chain:
            chain[parent] = None
            parent = nodes.get(parent.parent or "")
        path = list(chain)
        if parent in chain:
            del path[path.index(parent) + 1 :]
            problem(parent.line, "its parents form a cycle, so it follows the entry before it")
            parent = last
        elif path and parent is None and path[-1].parent:
            problem(path[-1].line, "its parent is missing, so it follows the entry before it")
            parent = last
        for each in reversed(path):
            self._link(each, parent)
            parent = each

    def _link(self, node: RowNode, parent: RowNode | None) -> None:
        above = self._above[node] = self._content_at(parent)
        if node.pieces and self._first_child.setdefault(above, node) is not node:
            self._later_children[above].append(node)

    def _children_of(self, node: RowNode | None) -> list[RowNode]:
        first = self._first_child.get(node)
        return [first, *self._later_children.get(node, ())] if first else []

    def _content_at(self, node: RowNode | None) -> RowNode | None:
        return node if node is None or node.pieces else self._above[node]

    def _turn_from(
        self, node: RowNode, next_in_turn: Callable[[RowNode], RowNode | None]
    ) -> tuple[TurnRecord, RowNode]:
        parent = self.end_of(self._above[node])
        entries: list[EntryRecord] = []
        marks, size = [], 0
        for count in range(1, _MAX_TURN_NODES + 1):
            for at, body in self._bodies(node):
                self._count += 1
                entries.append(EntryRecord(self._count, at, body))
                size += size_of(body)
            node.end = self._count
            if node.kind == "compaction":
                before = self.end_of(self._above[node])
                marks.append(CheckpointRecord(before, "compaction", entries[-1].at, compaction=self._count))
            following = next_in_turn(node)
            if not following or count == _MAX_TURN_NODES or size > _MAX_TURN_BYTES:
                break
            node = following
        marks.append(CheckpointRecord(self._count, "turn", entries[-1].at))
        run = RunRecord("", entries[0].at, entries[-1].at)
        return TurnRecord(
            parent, tuple(entries), run, tuple(marks), blobs_of(each.body for each in entries)
        ), node

    def _next_in_turn(self, node: RowNode) -> RowNode | None:
        children = self._children_of(node)
        if len(children) != 1 or node is self.head:
            return None
        may_end = node.kind == "step" or node.state == "interrupted"
        is_new_input = may_end and children[0].kind in ("user", "compaction")
        return None if is_new_input else children[0]

    def _bodies(self, node: RowNode) -> list[tuple[int, Body]]:
        pieces = [self._transcript.load(piece) for piece in node.pieces]
        at, first = pieces[0]
        if isinstance(first, Compaction):
            through = self.end_of(self._last_covered(node)) or 0
            return [(at, replace(first, through_id=through, summarised_id=through or None))]
        return _closed_step(pieces) if isinstance(first, AssistantMessage) else pieces

    def _last_covered(self, node: RowNode) -> RowNode | None:
        if kept := self._transcript.nodes.get(node.first_kept or ""):
            wanted, above = self._above[kept], self._above[node]
            while above and above is not wanted:
                above = self._above[above]
            if above is wanted:
                return wanted
        return self._above[node]


def _closed_step(pieces: list[tuple[int, Body]]) -> list[tuple[int, Body]]:
    """One message, whose calls have ids of their own and exactly one result each."""
    steps = [(at, body) for at, body in pieces if isinstance(body, AssistantMessage)]
    results: defaultdict[str, list[tuple[int, ToolResult]]] = defaultdict(list)
    for at, body in pieces:
        if isinstance(body, ToolResult):
            results[body.call_id].append((at, body))
    parts: list[OutputPart] = []
    outcomes: dict[str, tuple[int, Body]] = {}
    for part in (part for _, step in steps for part in step.parts):
        if isinstance(part, ToolCall):
            given, call_id = results[part.call_id], part.call_id
            while not call_id or call_id in outcomes:
                call_id += f"call_{len(outcomes)}"
            at, result = given.pop(0) if given else (steps[-1][0], pairing.close(part, Outcome.UNANSWERED))
            if call_id != part.call_id:
                part, result = replace(part, call_id=call_id), replace(result, call_id=call_id)
            outcomes[call_id] = at, excerpted(result, MAX_RESULT_BYTES)
        parts.append(part)
    last = steps[-1][1]
    return [(steps[0][0], AssistantMessage(tuple(parts), last.route, last.stop)), *outcomes.values()]
