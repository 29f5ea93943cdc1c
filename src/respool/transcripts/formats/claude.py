"""Claude Code's files under `projects`: one for each conversation, and one for each child agent."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from respool.history.entries import Stop, UserMessage, text_of
from respool.history.parts import InputPart, Text
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text
from respool.transcripts.builder import RowNode, TranscriptBuilder, TurnState
from respool.transcripts.claude_calls import ClaudeCalls
from respool.transcripts.records import Header, ParsedSession
from respool.transcripts.source import Source
from respool.transcripts.turns import session_of
from respool.transcripts.values import input_of, name_of, output_of, time_of

_STOPS = {"max_tokens": Stop.LENGTH, "refusal": Stop.FILTERED}
_TITLES = ("customTitle", "aiTitle", "summary")
_BOOKKEEPING = (
    *("api-", "queue-", "last-", "file-history", "call-", "tools-", "atis-", "agent-", "permission-", "pr-"),
    *("attachment", "progress", "mode", "tag", "system", "summary", "custom-title", "ai-title"),
)
_MESSAGES = ("user", "assistant")
_KNOWN = (*_BOOKKEEPING, *_MESSAGES, "cost-state")
_LINKED_ROWS = ("user", "assistant", "attachment", "system")
_LAST_STOPS = ("end_turn", "stop_sequence", "max_tokens", "refusal")
# How the texts begin that Claude Code writes in the user's name. Some of them set the model to work.
_INTERRUPTED = "[Request interrupted by user"
_STARTING_NOTES = ("<command-message>", "<task-notification>", "<teammate-message", "<tick>")
_NOTES = (
    *(_INTERRUPTED, *_STARTING_NOTES, "<command-", "<local-command-"),
    *("<bash-input>", "<bash-stdout>", "<bash-stderr>", "<session-start-hook>", "<user-prompt-submit-hook>"),
)


def recognises(source: Source) -> bool:
    kinds = ("user", "assistant", "queue-operation", "summary", "file-history-snapshot")
    return any(
        row.get("type") in kinds and row.keys() & {"sessionId", "leafUuid", "messageId", "parentUuid"}
        for row in source.first_rows
    )


def read(source: Source) -> Iterator[ParsedSession]:
    with transcript_of(source) as transcript:
        yield session_of(transcript)


@contextmanager
def transcript_of(source: Source) -> Iterator[TranscriptBuilder]:
    with TranscriptBuilder(source, Header("claude", "")) as transcript:
        _ClaudeReader(transcript, ClaudeCalls(transcript, children_of(source))).read()
        yield transcript


def children_of(source: Source) -> Iterator[Source]:
    """The files of a conversation's child agents."""
    paths = sorted((source.path.with_suffix("") / "subagents").rglob("*.jsonl"))
    return filter(None, map(source.neighbour, paths))


@dataclass(slots=True)
class _ClaudeReader:
    """Reads one Claude Code file. A step has a row for each of its blocks, and every one repeats its usage."""

    transcript: TranscriptBuilder
    calls: ClaudeCalls
    _is_child: bool | None = None
    _steps: dict[str, RowNode] = field(default_factory=dict)
    _boundary: JsonObject = field(default_factory=dict)
    # Rows behind a compaction may name the last row that it kept as their parent.
    _redirects: dict[str, str] = field(default_factory=dict)
    _moved: dict[str, str] = field(default_factory=dict)  # a row's parent, where it names another
    _state: TurnState | None = None

    def read(self) -> None:
        transcript = self.transcript
        self._go_on(transcript.go_on())
        head = transcript.head
        for line, row in transcript.source.rows():
            kind, at = as_text(row.get("type")), time_of(row.get("timestamp"))
            self._update_header(row)
            self.calls.reach(at)
            if kind == "cost-state":
                self.calls.add_total(row)
            elif node := self._node(line, row):
                self._entry(node, at, row)
                self._state = node.state or self._state
                if kind in _MESSAGES and bool(row.get("isSidechain")) == self._is_child:
                    head = transcript.head
            if kind not in _MESSAGES and not kind.startswith(_KNOWN):
                transcript.source.unknown(line, row.get("type"))
        transcript.head = head
        self.calls.finish()
        self._rest()

    def _go_on(self, earlier: JsonObject) -> None:
        if earlier:
            self._is_child, self._state = earlier["is_child"], earlier["state"]
            self.calls.go_on(earlier["calls"])

    def _rest(self) -> None:
        is_redirected = next(reversed(self.transcript.nodes), None) in self._redirects
        if self._state not in (None, "working") and not is_redirected:
            self.transcript.rest(is_child=self._is_child, state=self._state, calls=self.calls.state())

    def _update_header(self, row: JsonObject) -> None:
        header = self.transcript.header
        if not row.keys().isdisjoint(_TITLES):
            header.title = next((name_of(row[name]) for name in _TITLES if row.get(name)), header.title)
        if self._is_child is None and row.get("type") in _MESSAGES:
            session = self.calls.session = name_of(row.get("sessionId")) or self.transcript.source.path.stem
            self._is_child = bool(row.get("isSidechain"))
            header.id = name_of(f"{session} {row.get('agentId')}") if self._is_child else session
            header.archived = self._is_child

    def _node(self, line: int, row: JsonObject) -> RowNode | None:
        row_id = name_of(row.get("uuid"))
        if not row_id or "parentUuid" not in row:
            return None
        if "compactMetadata" in row:
            self._put_kept_rows_back(row_id, row)
        parent = self._moved.get(row_id) or name_of(row.get("parentUuid") or row.get("logicalParentUuid"))
        node = self.transcript.row(line, row_id, self._redirects.get(parent, parent) or None)
        # A copy that ended at a compaction's boundary would have lost its history, and lack the summary.
        is_mark = row.get("type") in _LINKED_ROWS and row.get("subtype") != "compact_boundary"
        if node and is_mark and not row.get("isSidechain"):
            node.mark = row_id
        return node

    def _put_kept_rows_back(self, row_id: str, row: JsonObject) -> None:
        """`/branch` copies the rows that a compaction kept to behind its summary. They were said before it."""
        kept = as_object(as_object(row.get("compactMetadata")).get("preservedSegment"))
        parent, tail = name_of(row.get("parentUuid")), name_of(kept.get("tailUuid"))
        if parent and tail == row.get("logicalParentUuid") and tail not in self.transcript.nodes:
            self._moved |= {row_id: tail, name_of(kept.get("headUuid")): parent}

    def _entry(self, node: RowNode, at: int, row: JsonObject) -> None:
        message = as_object(row.get("message"))
        if row.get("subtype") == "compact_boundary":
            self._boundary = as_object(row.get("compactMetadata"))
            self.calls.has_compacted = True
        elif row.get("isCompactSummary"):
            self._compaction(node, at, row["uuid"], message.get("content"))
        elif row.get("type") == "assistant" and message.get("model") != "<synthetic>":
            step_id = name_of(message.get("id") or row["uuid"])
            stop = _STOPS.get(as_text(message.get("stop_reason")), Stop.DONE)
            self.transcript.step(
                self._steps.setdefault(step_id, node), at, output_of(message.get("content")), stop
            )
            self.calls.add_step(step_id, at, row)
            node.state = "answered" if _is_answer(message) else "working"
        elif row.get("isApiErrorMessage"):
            node.state = "failed"
        elif row.get("subtype") == "turn_duration" and self._state == "working":
            node.state = "answered"
        elif row.get("type") == "user" and not row.get("isMeta"):
            self._user(node, at, message.get("content"))

    def _user(self, node: RowNode, at: int, content: object) -> None:
        blocks = as_objects(content)
        for block in blocks:
            if block.get("type") == "tool_result":
                call_id, parts = name_of(block.get("tool_use_id")), input_of(block.get("content"))
                self.transcript.result(node, at, call_id, parts, bool(block.get("is_error")))
        said = [block for block in blocks if block.get("type") != "tool_result"] if blocks else content
        parts = input_of(said)
        has_results = len(parts) < len(blocks)
        self.transcript.user(node, at, parts, is_note=has_results or _all_begin_with(parts, _NOTES))
        if _all_begin_with(parts, (_INTERRUPTED,)):
            node.state = "interrupted"
        elif _all_begin_with(parts, _STARTING_NOTES):
            node.state = "working"

    def _compaction(self, node: RowNode, at: int, row_id: str, content: object) -> None:
        details, kept = self._boundary, as_object(self._boundary.get("preservedSegment"))
        node.first_kept = name_of(kept.get("headUuid"))
        if tail := name_of(kept.get("tailUuid")):
            self._redirects[tail] = name_of(row_id)
        summary = text_of(UserMessage(input_of(content)))
        tokens = as_count(details.get("preTokens")), as_count(details.get("postTokens"))
        is_manual = details.get("trigger") == "manual"
        self.transcript.compaction(node, at, summary, "manual" if is_manual else "threshold", tokens)


def _is_answer(message: JsonObject) -> bool:
    """Whether a row ends its turn. The row of a thought has the stop reason of the text that follows it."""
    if message.get("stop_reason") not in _LAST_STOPS:
        return False
    blocks = as_objects(message.get("content"))
    is_thought = bool(blocks) and all("thinking" in as_text(block.get("type")) for block in blocks)
    return not is_thought


def _all_begin_with(parts: tuple[InputPart, ...], openings: tuple[str, ...]) -> bool:
    return bool(parts) and all(isinstance(part, Text) and part.text.startswith(openings) for part in parts)
