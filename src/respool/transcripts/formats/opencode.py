"""OpenCode's database, and what `opencode export` prints."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from respool.history.entries import Stop
from respool.history.parts import InputPart, OutputPart, Reasoning, Text
from respool.history.usage import Purpose, Usage
from respool.safe_json import JsonObject, as_cost, as_count, as_object, as_objects, as_text, parse_object
from respool.transcripts import databases
from respool.transcripts.builder import RowNode, TranscriptBuilder, TurnState
from respool.transcripts.databases import ForeignDatabase
from respool.transcripts.records import CallRecord, Header, ParsedSession
from respool.transcripts.source import Source
from respool.transcripts.turns import session_of
from respool.transcripts.values import REWIND_NOTE, call_of, image_in, name_of, time_of

_EXPORT = re.compile(rb'[^{]{0,200}\{\s*"(?:info"\s*:\s*\{|messages"\s*:\s*\[\s*\{\s*"(?:info|parts)")')
# A session's title until a model has given it one, which is after a recording has begun.
_UNNAMED = re.compile(r"^New session - [\d-]+T[\d:.]+Z$")

Message = tuple[JsonObject, list[JsonObject]]


def recognises(source: Source) -> bool:
    if _EXPORT.match(source.start):
        return b'"ses_' in source.start or b'"parts"' in source.start
    return databases.has_tables(source, "session", "message", "part")


def read(source: Source) -> Iterator[ParsedSession]:
    if _EXPORT.match(source.start):
        export = source.document()
        messages = (
            (as_object(each.get("info")), as_objects(each.get("parts")))
            for each in as_objects(export.get("messages"))
        )
        with _transcript(source, as_object(export.get("info")), messages, ()) as transcript:
            yield session_of(transcript)
        return
    with databases.opened(source.path) as database:
        for row in database.rows("SELECT * FROM session ORDER BY time_created, id"):
            with transcript_of(source, database, row) as transcript:
                yield session_of(transcript)


def transcript_of(
    source: Source, database: ForeignDatabase, row: JsonObject
) -> AbstractContextManager[TranscriptBuilder]:
    """Read the session that a row of the table `session` stands for."""
    times = {"created": row.get("time_created"), "archived": row.get("time_archived")}
    info = row | {"parentID": row.get("parent_id"), "time": times, "revert": _json(row, "revert")}
    events = database.rows_if_any(
        "event", "aggregate_id = ? AND type LIKE 'message.updated%' ORDER BY seq", row["id"]
    )
    reported = (as_object(_json(event).get("info")) for event in events)
    return _transcript(source, info, _messages(source, database, row["id"]), reported)


def _json(row: JsonObject, column: str = "data") -> JsonObject:
    return parse_object(as_text(row.get(column))) or {}


def _messages(source: Source, database: ForeignDatabase, session: str) -> Iterator[Message]:
    for row in database.rows("SELECT * FROM message WHERE session_id = ? ORDER BY time_created, id", session):
        rows = database.rows("SELECT id, data FROM part WHERE message_id = ? ORDER BY id", row["id"])
        parts = {part["id"]: _json(part) for part in rows}
        if not (_json(row) and all(parts.values())):
            source.problem(None, f"the message {row['id']} is not all valid JSON")
        yield _json(row) | {"id": row["id"]}, [part | {"id": part_id} for part_id, part in parts.items()]


@contextmanager
def _transcript(
    source: Source, info: JsonObject, messages: Iterable[Message], reported: Iterable[JsonObject]
) -> Iterator[TranscriptBuilder]:
    """Read one session. `reported` is every state that a message has had, with the calls of reverted turns."""
    times = as_object(info.get("time"))
    header = Header("opencode", name_of(info.get("id")), time_of(times.get("created")))
    header.title = _UNNAMED.sub("", name_of(info.get("title"))) or None
    header.archived = bool(times.get("archived") or info.get("parentID"))
    with TranscriptBuilder(source, header) as transcript:
        asked: JsonObject = {}
        unfinished = None
        for number, (message, parts) in enumerate(messages, start=1):
            if node := transcript.row(number, name_of(message.get("id")) or str(number), transcript.head):
                asked = next((part for part in parts if part.get("type") == "compaction"), asked)
                _entry(transcript, node, message, parts, asked)
                _bill(transcript, info, message)
                # A copy that ended at a request for a compaction would carry that out with its next prompt.
                node.mark = None if asked and asked in parts else transcript.head
                if message.get("role") == "assistant":
                    unfinished = None if "completed" in as_object(message.get("time")) else transcript.head
        transcript.unfinished = unfinished
        for message in reported:
            _bill(transcript, info, message)
        if reverted := transcript.nodes.get(name_of(as_object(info.get("revert")).get("messageID"))):
            transcript.head, transcript.unfinished = reverted.parent, None
        yield transcript


def _entry(
    transcript: TranscriptBuilder,
    node: RowNode,
    message: JsonObject,
    parts: list[JsonObject],
    asked: JsonObject,
) -> None:
    """Enter one message. `asked` is the last request for a compaction."""
    at = time_of(as_object(message.get("time")).get("created"))
    if message.get("role") == "user":
        _input(transcript, node, at, parts)
    elif message.get("summary") is not True:
        error = as_object(message.get("error")).get("name")
        stop = Stop.FAILED if error else Stop.DONE
        if error == "MessageAbortedError":
            stop = Stop.STOPPED
        transcript.step(node, at, tuple(filter(None, map(_output_part, parts))), stop)
        _results(transcript, node, at, parts)
        node.state = _state_after(message, parts)
    elif not message.get("error"):
        node.first_kept = name_of(asked.get("tail_start_id"))
        summary = "".join(as_text(part.get("text")) for part in parts if part.get("type") == "text")
        transcript.compaction(node, at, summary, "threshold" if asked.get("auto") else "manual")


def _input(transcript: TranscriptBuilder, node: RowNode, at: int, parts: list[JsonObject]) -> None:
    """Our plugin adds its note to a prompt as a part. Only its words tell it, since a fork gives it a new id."""
    added = [part for part in parts if part.get("synthetic")]
    ours = [part for part in added if as_text(part.get("text")).startswith(REWIND_NOTE)]
    said = [part for part in parts if part not in ours]
    is_note = all(part.get("synthetic") for part in said if part.get("type") in ("text", "file"))
    transcript.user(node, at, tuple(filter(None, map(_input_part, said))), is_note=is_note)
    transcript.user(node, at, tuple(filter(None, map(_input_part, ours))), is_note=True)


def _state_after(message: JsonObject, parts: list[JsonObject]) -> TurnState:
    if error := as_object(message.get("error")):
        return "interrupted" if error.get("name") == "MessageAbortedError" else "failed"
    has_calls = any(part.get("type") == "tool" for part in parts)
    goes_on = has_calls or message.get("finish") in ("tool-calls", "unknown")
    return "working" if goes_on or "completed" not in as_object(message.get("time")) else "answered"


def _results(transcript: TranscriptBuilder, node: RowNode, at: int, parts: list[JsonObject]) -> None:
    for part in parts:
        state = as_object(part.get("state"))
        if part.get("type") == "tool" and state.get("status") in ("completed", "error"):
            attached = filter(None, map(_input_part, as_objects(state.get("attachments"))))
            said = (Text(as_text(state.get("output") or state.get("error"))), *attached)
            ended_at = time_of(as_object(state.get("time")).get("end")) or at
            transcript.result(node, ended_at, name_of(part.get("callID")), said, state["status"] == "error")


def _input_part(part: JsonObject) -> InputPart | None:
    if as_text(part.get("mime")).startswith("image/"):
        return image_in(as_text(part.get("url")))
    return Text(as_text(part.get("text"))) if part.get("type") == "text" else None


def _output_part(part: JsonObject) -> OutputPart | None:
    if part.get("type") == "tool":
        return call_of(part.get("callID"), part.get("tool"), as_object(part.get("state")).get("input"))
    text = as_text(part.get("text"))
    if not text:
        return None
    return Reasoning(text) if part.get("type") == "reasoning" else Text(text)


def _bill(transcript: TranscriptBuilder, session: JsonObject, message: JsonObject) -> None:
    """Bill a message's call. A fork's copy has a new id and the old time, which lies before the fork's own."""
    tokens, at = as_object(message.get("tokens")), time_of(as_object(message.get("time")).get("created"))
    cache, reasoning = as_object(tokens.get("cache")), as_count(tokens.get("reasoning"))
    read = as_count(tokens.get("input")), as_count(cache.get("read")), as_count(cache.get("write"))
    usage = Usage(*read, as_count(tokens.get("output")) + reasoning, reasoning)
    if usage == Usage():
        return
    header = transcript.header
    model = name_of(f"{message.get('providerID')}/{message.get('modelID')}")
    cost = as_cost(message.get("cost"))
    purpose: Purpose = "summary" if message.get("summary") is True else "turn"
    owner = "" if at < header.created_at else header.id
    made_in = (header.id, name_of(session.get("parentID")))
    transcript.bill(
        CallRecord(f"{at} {usage}", at, model, usage, cost, purpose, owner=owner, made_in=made_in)
    )
