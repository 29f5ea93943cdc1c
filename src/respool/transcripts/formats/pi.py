"""Pi's session files, in every version. OpenClaw's transcripts have the same rows."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath

from respool.history.entries import Stop, Trigger
from respool.history.parts import Text
from respool.history.usage import Purpose, Terms, usage_of
from respool.safe_json import JsonObject, as_cost, as_count, as_object, as_text
from respool.transcripts.builder import RowNode, TranscriptBuilder, TurnState
from respool.transcripts.records import CallRecord, Header, ParsedSession
from respool.transcripts.source import Rows, Source
from respool.transcripts.turns import session_of
from respool.transcripts.values import input_of, name_of, output_of, time_of

_STOPS = {"length": Stop.LENGTH, "error": Stop.FAILED, "aborted": Stop.STOPPED}
_STATES: dict[str, TurnState] = {
    "stop": "answered",
    "length": "answered",
    "error": "failed",
    "aborted": "interrupted",
}
_SPOKEN = ("message", "custom_message", "compaction", "branch_summary")
_SILENT = ("custom", "thinking_level_change", "label", "usage")
_ROLES = ("user", "assistant", "toolResult")


def recognises(source: Source) -> bool:
    return any(
        (row.get("type") == "session" and "id" in row)
        or (row.get("type") == "message" and as_object(row.get("message")).get("role") in _ROLES)
        for row in source.first_rows
    )


def read(source: Source) -> Iterator[ParsedSession]:
    with transcript_of(source) as transcript:
        yield session_of(transcript)


@contextmanager
def transcript_of(source: Source) -> Iterator[TranscriptBuilder]:
    with TranscriptBuilder(source, Header("pi", "")) as transcript:
        PiReader(transcript).read(source.rows())
        yield transcript


@dataclass(slots=True)
class PiReader:
    """Reads Pi's rows. `compactions` holds what OpenClaw knows of each: its trigger and its tokens after, by id."""

    transcript: TranscriptBuilder
    is_fork: bool = False
    compactions: dict[str, tuple[Trigger, int]] = field(default_factory=dict)
    session: str = ""
    _parent_session: str = ""
    _model: str = "unknown"
    _at_once: Counter[int] = field(default_factory=Counter)

    def read(self, rows: Rows) -> None:
        transcript = self.transcript
        last = None
        for index, (line, row) in enumerate(rows):
            if row.get("type") == "session":
                self._header(row)
                continue
            # The first version has no tree, and names rows by their number.
            row_id = name_of(row.get("id")) or str(index)
            parent = (name_of(row["parentId"]) or None) if "parentId" in row else last
            # After a reset, OpenClaw may begin another transcript under the same id.
            transcript.header.id = transcript.header.id or name_of(f"{self.session} {row.get('timestamp')}")
            if node := transcript.row(line, row_id, parent):
                self._entry(node, row_id, row)
            last = row_id

    def _header(self, row: JsonObject) -> None:
        self.session = name_of(row.get("id"))
        self.transcript.header.created_at = time_of(row.get("timestamp"))
        if parent := as_text(row.get("parentSession") or row.get("branchedFrom")):
            self.is_fork = True
            self._parent_session = PurePath(parent).stem.rpartition("_")[2]

    def _entry(self, node: RowNode, row_id: str, row: JsonObject) -> None:
        transcript, message = self.transcript, as_object(row.get("message"))
        at = time_of(row.get("timestamp")) or time_of(message.get("timestamp"))
        if row.get("type") in _SPOKEN and message.get("role") != "system":
            node.mark = row_id
        match kind := row.get("type"):
            case "message":
                self._message(node, at, message)
            case "compaction" | "reset":
                node.first_kept = name_of(row.get("firstKeptEntryId") or row.get("firstKeptEntryIndex"))
                usual: Trigger = "manual" if kind == "reset" else "threshold"
                trigger, after = self.compactions.get(row_id, (usual, 0))
                tokens = as_count(row.get("tokensBefore")), after
                transcript.compaction(node, at, as_text(row.get("summary")), trigger, tokens)
            case "branch_summary" | "custom_message":
                transcript.user(node, at, input_of(row.get("summary") or row.get("content")), is_note=True)
            case "leaf":
                node.parent = name_of(row.get("targetId")) or None
            case "model_change":
                self._model = name_of(row.get("modelId")) or self._model
            case "session_info":
                transcript.header.title = name_of(row.get("name")) or transcript.header.title
            case _ if kind not in _SILENT:
                transcript.source.unknown(node.line, kind)
        if usage := as_object(row.get("usage")):
            # A row of the type `usage` is a call outside the conversation, such as one that keeps a cache warm.
            self._bill(at, usage, "turn" if kind == "usage" else "summary", name_of(row.get("model")))

    def _message(self, node: RowNode, at: int, message: JsonObject) -> None:
        transcript, content = self.transcript, message.get("content")
        match role := message.get("role"):
            case "user":
                transcript.user(node, at, input_of(content))
            case "assistant":
                stop = _STOPS.get(as_text(message.get("stopReason")), Stop.DONE)
                transcript.step(node, at, output_of(content), stop)
                node.state = _STATES.get(as_text(message.get("stopReason")), "working")
                self._model = name_of(message.get("model")) or self._model
            case "toolResult":
                call_id = name_of(message.get("toolCallId"))
                transcript.result(node, at, call_id, input_of(content), bool(message.get("isError")))
            case "bashExecution":
                ran = f"$ {as_text(message.get('command'))}\n{as_text(message.get('output'))}"
                if not message.get("excludeFromContext"):
                    transcript.user(node, at, (Text(ran),), is_note=True)
            case "custom" | "hookMessage":
                transcript.user(node, at, input_of(content), is_note=True)
            case _ if role != "system":
                transcript.source.unknown(node.line, f"message/{role}")
        usage = as_object(message.get("usage"))
        # OpenClaw mirrors what it delivers to a chat as messages that no model wrote.
        is_answer = role == "assistant" and content and message.get("provider") != "openclaw"
        if is_answer or usage_of(usage, "input", "cacheRead", "output"):
            self._bill(at, usage, "turn")

    def _bill(self, at: int, usage: JsonObject, purpose: Purpose, model: str = "") -> None:
        counts = usage_of(usage, "input", "cacheRead", "cacheWrite", "output", "reasoning")
        is_copy = self.is_fork and at <= self.transcript.header.created_at
        # Pi gives an old file's rows ids when it opens that, so a call goes by its time and its place in that instant.
        self._at_once[at] += 1
        call_id = f"{at} {counts} {self._at_once[at]}"
        cost = as_cost(as_object(usage.get("cost")).get("total"))
        owner = "" if self.is_fork else self.session
        made_in = (self.session, self._parent_session) if is_copy else (self.session,)
        terms = Terms(cache_write_1h=as_count(usage.get("cacheWrite1h")))
        model = model or self._model
        self.transcript.bill(
            CallRecord(call_id, at, model, counts, cost, purpose, owner=owner, made_in=made_in, terms=terms)
        )
