"""Codex's rollout files. After a fork or a revert, a file holds only what follows its `history_base`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from respool.history.entries import UserMessage, text_of
from respool.history.parts import OutputPart, Reasoning
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text
from respool.transcripts.builder import RowNode, TranscriptBuilder, TurnState
from respool.transcripts.codex_calls import CodexCalls, Origin
from respool.transcripts.records import Header, ParsedSession
from respool.transcripts.source import NeedsWholeFile, Source
from respool.transcripts.turns import session_of
from respool.transcripts.values import call_of, input_of, name_of, output_of, time_of

# How the messages begin in which Codex tells its model about the machine and the project.
_CONTEXT = ("<environment_context>", "<user_instructions>", "<turn_aborted>", "# AGENTS.md instructions")
# How those begin that it writes in the user's name during a conversation. Newer versions also name their kind.
_NOTES = ("<user_shell_command>", "<subagent_notification>", "<hook_prompt", "<skill>", "<user_action>")
_BOOKKEEPING = ("session_meta", "world_state", "inter_agent_")
_SILENT_ITEMS = ("web_search_call", "tool_search_call", "tool_search_output", "ghost_snapshot", "compaction")
_UUID_LENGTH = 36
_MAX_BASES = 200


def recognises(source: Source) -> bool:
    return any(
        row.get("type") in ("session_meta", "response_item") and "payload" in row for row in source.first_rows
    )


def read(source: Source) -> Iterator[ParsedSession]:
    with transcript_of(source, _rollouts(source.root)) as transcript:
        yield session_of(transcript)


@contextmanager
def transcript_of(source: Source, rollouts: Mapping[str, Path]) -> Iterator[TranscriptBuilder]:
    """Read a file behind those that it goes on from, which are among `rollouts`."""
    meta = _meta_of(source)
    thread = name_of(meta.get("id")) or source.path.stem[-_UUID_LENGTH:]
    is_child = isinstance(meta.get("source"), dict) and "subagent" in meta["source"]
    header = Header("codex", thread, time_of(meta.get("timestamp")), archived=is_child)
    with TranscriptBuilder(source, header) as transcript:
        reader = _CodexReader(transcript)
        origin = _origin_of(source, meta, rollouts)
        calls = CodexCalls(transcript, origin)
        source.lacks_a_file = origin is not None and origin.file is None
        if earlier := transcript.go_on():
            calls.go_on(earlier)
        for base, end in reversed(list(_bases(source, rollouts))):
            for _, row in base.rows():
                if as_count(row.get("ordinal")) < end:
                    reader.take(1, row)
                    calls.take(row, is_inherited=True)
        own_start = as_count(meta.get("subagent_history_start_ordinal"))
        for line, row in source.rows():
            reader.take(line, row)
            calls.take(row, is_inherited="ordinal" in row and as_count(row["ordinal"]) < own_start)
        calls.finish()
        if reader.is_between_turns and not origin and not meta.get("history_base") and not own_start:
            transcript.rest(**calls.state())
        yield transcript


def by_rollout_id(paths: Iterable[Path]) -> dict[str, Path]:
    return {path.name.partition(".jsonl")[0][-_UUID_LENGTH:]: path for path in paths}


def parent_of(meta: JsonObject) -> str:
    """The thread whose child agent this one is, if any."""
    kind = as_object(as_object(meta.get("source")).get("subagent"))
    spawned_by = as_object(kind.get("thread_spawn")).get("parent_thread_id")
    is_child = isinstance(meta.get("source"), dict)
    return name_of(spawned_by or meta.get("parent_thread_id")) if is_child else ""


def _origin_of(source: Source, meta: JsonObject, rollouts: Mapping[str, Path]) -> Origin | None:
    parent = parent_of(meta)
    thread = parent or name_of(meta.get("forked_from_id"))
    if not thread:
        return None
    path = rollouts.get(thread)
    return Origin(thread, source.neighbour(path) if path and path != source.path else None, bool(parent))


def _meta_of(source: Source) -> JsonObject:
    return next(
        (as_object(row.get("payload")) for row in source.first_rows if row.get("type") == "session_meta"), {}
    )


def _bases(source: Source, rollouts: Mapping[str, Path]) -> Iterator[tuple[Source, int]]:
    """The files that come before, nearest first, each with the ordinal at which it stops counting."""
    current, end, seen = source, 2**62, {source.path}
    while (base := as_object(_meta_of(current).get("history_base"))) and len(seen) <= _MAX_BASES:
        wanted = name_of(base.get("thread_id"))
        path = rollouts.get(wanted)
        earlier = source.neighbour(path) if path and path not in seen else None
        if not earlier:
            source.lacks_a_file = True
            source.problem(
                1, f"it goes on from the rollout {wanted}, which is not in the folder being imported"
            )
            return
        current, end = earlier, min(end, as_count(base.get("end_ordinal_exclusive")))
        seen.add(earlier.path)
        yield current, end


@lru_cache(maxsize=1)
def _rollouts(root: Path) -> dict[str, Path]:
    return by_rollout_id(root.rglob("rollout-*.jsonl*"))


@dataclass(slots=True)
class _CodexReader:
    """Reads the rows of one Codex thread, in order."""

    transcript: TranscriptBuilder
    is_between_turns: bool = False
    _step: RowNode | None = None
    _turn: str | None = None
    _turn_has_rows: bool = False
    # The row before each of the user's messages.
    _before_inputs: list[str | None] = field(default_factory=list)

    def take(self, line: int, row: JsonObject) -> None:
        payload = as_object(row.get("payload"))
        match kind := as_text(row.get("type")):
            case "response_item":
                self._item(line, time_of(row.get("timestamp")), payload)
            case "turn_context":
                self._turn = name_of(payload.get("turn_id")) or self._turn
            case "compacted":
                at = time_of(row.get("timestamp"))
                self.transcript.compaction(self._row(line), at, as_text(payload.get("message")))
            case "token_usage_record":
                self._step = None
            case "event_msg":
                self._event(line, payload)
            case _ if not kind.startswith(_BOOKKEEPING):
                self.transcript.source.unknown(line, kind)

    def _item(self, line: int, at: int, item: JsonObject) -> None:
        transcript, kind = self.transcript, as_text(item.get("type"))
        if parts := _output_in(item):
            self._step = self._step or self._row(line)
            self._step.state = "working"
            transcript.step(self._step, at, parts)
        elif kind.endswith("_call_output"):
            output = as_object(item.get("output")).get("content") or item.get("output")
            transcript.result(self._row(line), at, name_of(item.get("call_id")), input_of(output), False)
        elif kind == "agent_message":
            transcript.user(self._row(line), at, input_of(item.get("content")), is_note=True)
        elif item.get("role") == "user":
            self._input(line, at, item)
        elif kind not in ("message", "reasoning", *_SILENT_ITEMS):
            transcript.source.unknown(line, f"response_item/{kind}")

    def _input(self, line: int, at: int, item: JsonObject) -> None:
        said = UserMessage(input_of(item.get("content")))
        if text_of(said).startswith(_CONTEXT):
            return
        is_note = text_of(said).startswith(_NOTES) or _is_by_codex(item)
        if not is_note:
            self._before_inputs.append(self.transcript.head)
        self.transcript.user(self._row(line), at, said.parts, is_note=is_note)

    def _row(self, line: int) -> RowNode:
        """A new row. A turn's id is a mark only from its first row on: hooks run before its prompt is written."""
        self._step = None
        self._turn_has_rows, self.is_between_turns = True, False
        node = self.transcript.next_row(line)
        node.mark = self._turn
        return node

    def _end_turn(self, line: int, event: JsonObject) -> None:
        node = self.transcript.next_row(line)
        node.mark = name_of(event.get("turn_id")) or self._turn
        node.state = _ending_of(event) if self._turn_has_rows else None
        self.is_between_turns = True

    def _event(self, line: int, event: JsonObject) -> None:
        if event.get("type") == "task_started":
            self._turn, self._turn_has_rows = name_of(event.get("turn_id")) or None, False
            self.is_between_turns = False
        elif event.get("type") in ("task_complete", "turn_aborted"):
            self._end_turn(line, event)
        elif event.get("type") == "thread_rolled_back" and (turns := as_count(event.get("num_turns"))):
            if self.transcript.earlier:
                raise NeedsWholeFile
            self.transcript.head = next(iter(self._before_inputs[-turns:]), self.transcript.head)
            del self._before_inputs[-turns:]


def _ending_of(event: JsonObject) -> TurnState:
    if event.get("type") == "turn_aborted":
        return "interrupted"
    return "failed" if event.get("error") else "answered"


def _is_by_codex(message: JsonObject) -> bool:
    details = as_object(message.get("internal_chat_message_metadata_passthrough"))
    origins = [as_object(each.get("provenance")) for each in as_objects(details.get("content_item_metadata"))]
    return bool(origins) and all(each.get("type") == "harness" for each in origins)


def _output_in(item: JsonObject) -> tuple[OutputPart, ...]:
    match item.get("type"):
        case "message" if item.get("role") == "assistant":
            return output_of(item.get("content"))
        case "reasoning":
            thoughts = as_objects(item.get("summary")) or as_objects(item.get("content"))
            texts = (as_text(each.get("text")) for each in thoughts)
            return tuple(Reasoning(text) for text in texts if text)
        case "function_call":
            return (call_of(item.get("call_id"), item.get("name"), item.get("arguments")),)
        case "custom_tool_call":
            return (call_of(item.get("call_id"), item.get("name"), {"input": item.get("input")}),)
        case "local_shell_call":
            return (call_of(item.get("call_id"), "shell", item.get("action")),)
    return ()
