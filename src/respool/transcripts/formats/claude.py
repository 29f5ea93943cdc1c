"""Claude Code's files under `projects`: one for each conversation, and one for each child agent."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from respool.history.entries import Stop, UserMessage, text_of
from respool.history.usage import Usage, usage_of
from respool.safe_json import JsonObject, as_cost, as_count, as_object, as_objects, as_text
from respool.transcripts.builder import RowNode, TranscriptBuilder
from respool.transcripts.records import CallRecord, Header, ParsedSession
from respool.transcripts.source import Source
from respool.transcripts.turns import session_of
from respool.transcripts.values import input_of, name_of, output_of, time_of

_OF_A_CALL = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_OF_A_TOTAL = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
_STOPS = {"max_tokens": Stop.LENGTH, "refusal": Stop.FILTERED}
_TITLES = ("customTitle", "aiTitle", "summary")
_BOOKKEEPING = (
    *("api-", "queue-", "last-", "file-history", "call-", "tools-", "atis-", "agent-", "permission-", "pr-"),
    *("attachment", "progress", "mode", "tag", "system", "summary", "custom-title", "ai-title"),
)


def recognises(source: Source) -> bool:
    kinds = ("user", "assistant", "queue-operation", "summary", "file-history-snapshot")
    return any(
        row.get("type") in kinds and row.keys() & {"sessionId", "leafUuid", "messageId", "parentUuid"}
        for row in source.first_rows
    )


def read(source: Source) -> Iterator[ParsedSession]:
    with TranscriptBuilder(source, Header("claude", "")) as transcript:
        _ClaudeReader(transcript).read()
        yield session_of(transcript)


@dataclass(slots=True)
class _ClaudeReader:
    """Reads one Claude Code file. A step has a row for each of its blocks, and every one repeats its usage."""

    transcript: TranscriptBuilder
    _session: str = ""
    _is_child: bool | None = None
    _steps: dict[str, RowNode] = field(default_factory=dict)
    _boundary: JsonObject = field(default_factory=dict)
    # Rows behind a compaction may name the last row that it kept as their parent.
    _redirects: dict[str, str] = field(default_factory=dict)
    _own_calls: dict[str, tuple[int, Usage]] = field(default_factory=dict)
    _of_children: dict[str, tuple[int, Usage]] | None = None
    _last_time: int = 0
    _has_compacted: bool = False

    def read(self) -> None:
        transcript = self.transcript
        head = None
        for line, row in transcript.source.rows():
            self._update_header(row)
            if row.get("type") == "cost-state":
                self._bill_the_rest(row)
            elif node := self._node(line, row):
                self._entry(node, row)
                is_message = row.get("type") in ("user", "assistant")
                if is_message and bool(row.get("isSidechain")) == self._is_child:
                    head = transcript.head
            if not as_text(row.get("type")).startswith((*_BOOKKEEPING, "user", "assistant", "cost-state")):
                transcript.source.unknown(line, row.get("type"))
        transcript.head = head

    def _update_header(self, row: JsonObject) -> None:
        header = self.transcript.header
        header.title = next((name_of(row[name]) for name in _TITLES if row.get(name)), header.title)
        self._last_time = time_of(row.get("timestamp")) or self._last_time
        if self._is_child is None and row.get("type") in ("user", "assistant"):
            self._session = name_of(row.get("sessionId")) or self.transcript.source.path.stem
            self._is_child = bool(row.get("isSidechain"))
            header.id = name_of(f"{self._session} {row.get('agentId')}") if self._is_child else self._session
            header.archived = self._is_child

    def _node(self, line: int, row: JsonObject) -> RowNode | None:
        row_id = name_of(row.get("uuid"))
        if not row_id or "parentUuid" not in row:
            return None
        parent = name_of(row.get("parentUuid") or row.get("logicalParentUuid"))
        return self.transcript.row(line, row_id, self._redirects.get(parent, parent) or None)

    def _entry(self, node: RowNode, row: JsonObject) -> None:
        at, message = time_of(row.get("timestamp")), as_object(row.get("message"))
        if row.get("subtype") == "compact_boundary":
            self._boundary = as_object(row.get("compactMetadata"))
            self._has_compacted = True
        elif row.get("isCompactSummary"):
            self._compaction(node, at, row["uuid"], message.get("content"))
        elif row.get("type") == "assistant" and message.get("model") != "<synthetic>":
            step_id = name_of(message.get("id") or row["uuid"])
            stop = _STOPS.get(as_text(message.get("stop_reason")), Stop.DONE)
            self.transcript.step(
                self._steps.setdefault(step_id, node), at, output_of(message.get("content")), stop
            )
            self._bill(step_id, at, row, message)
        elif row.get("type") == "user" and not row.get("isMeta"):
            self._user(node, at, message.get("content"))

    def _user(self, node: RowNode, at: int, content: object) -> None:
        blocks = as_objects(content)
        for block in blocks:
            if block.get("type") == "tool_result":
                call_id, parts = name_of(block.get("tool_use_id")), input_of(block.get("content"))
                self.transcript.result(node, at, call_id, parts, bool(block.get("is_error")))
        said = [block for block in blocks if block.get("type") != "tool_result"] if blocks else content
        is_note = as_text(content).startswith(("<command-", "<local-command-"))
        self.transcript.user(node, at, input_of(said), is_note=is_note)

    def _compaction(self, node: RowNode, at: int, row_id: str, content: object) -> None:
        details, kept = self._boundary, as_object(self._boundary.get("preservedSegment"))
        node.first_kept = name_of(kept.get("headUuid"))
        if tail := name_of(kept.get("tailUuid")):
            self._redirects[tail] = name_of(row_id)
        summary = text_of(UserMessage(input_of(content)))
        tokens = as_count(details.get("preTokens")), as_count(details.get("postTokens"))
        is_manual = details.get("trigger") == "manual"
        self.transcript.compaction(node, at, summary, "manual" if is_manual else "threshold", tokens)

    def _bill(self, step_id: str, at: int, row: JsonObject, message: JsonObject) -> None:
        usage = usage_of(as_object(message.get("usage")), *_OF_A_CALL)
        source = name_of(as_object(row.get("forkedFrom")).get("sessionId"))
        model = name_of(message.get("model")) or "unknown"
        made_in = (self._session, source)
        self.transcript.bill(
            CallRecord(step_id, at, model, usage, as_cost(row.get("costUSD")), made_in=made_in)
        )
        if usage and not source:
            self._own_calls[step_id] = at, usage

    def _bill_the_rest(self, state: JsonObject) -> None:
        """Bill what a running total holds beyond the calls that have a row, such as a compaction's call."""
        totals = {name: as_object(each) for name, each in as_object(state.get("modelUsage")).items()}
        total = sum((usage_of(each, *_OF_A_TOTAL) or Usage() for each in totals.values()), Usage())
        since, at = time_of(state.get("startTime")), self._last_time
        if self._of_children is None:
            self._of_children = _calls_of_children(self.transcript.source)
        calls = (self._own_calls | self._of_children).values()
        seen = sum((usage for made_at, usage in calls if since <= made_at <= at), Usage())
        rest = total.beyond(seen)
        if rest.prompt:
            call_id = f"{since} {total.prompt} {total.output}"
            model = name_of(max(totals, key=lambda name: as_count(totals[name].get("inputTokens"))))
            call = CallRecord(
                call_id, at, model.partition("[")[0], rest, calls=None, made_in=(self._session,)
            )
            self.transcript.bill(replace(call, purpose="summary", calls=1) if self._has_compacted else call)
            self._own_calls[call_id] = at, rest
        self._has_compacted = False


def _calls_of_children(source: Source) -> dict[str, tuple[int, Usage]]:
    calls = {}
    for path in (source.path.with_suffix("") / "subagents").rglob("*.jsonl"):
        child = source.neighbour(path)
        for _, row in child.rows() if child else ():
            message = as_object(row.get("message"))
            if usage := usage_of(as_object(message.get("usage")), *_OF_A_CALL):
                calls[name_of(message.get("id"))] = time_of(row.get("timestamp")), usage
    return calls
