"""Hermes's `state.db`. It keeps no usage for a call, only totals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

from respool import safe_json
from respool.history.parts import Reasoning
from respool.history.usage import Usage, usage_of
from respool.safe_json import JsonObject, as_cost, as_count, as_object, as_objects, as_text, parse_object
from respool.text import REPLACEMENT
from respool.transcripts import databases
from respool.transcripts.builder import RowNode, TranscriptBuilder
from respool.transcripts.databases import ForeignDatabase
from respool.transcripts.records import CallRecord, Header, ParsedSession
from respool.transcripts.source import Source
from respool.transcripts.turns import session_of
from respool.transcripts.values import call_of, input_of, name_of, output_of, time_of

_COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_SUMMARY = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:")
# It begins with NUL, which reading has replaced.
_STRUCTURED = f"{REPLACEMENT}json:"
_MOST_KEPT = 200


def recognises(source: Source) -> bool:
    return databases.has_tables(source, "sessions", "messages")


def read(source: Source) -> Iterator[ParsedSession]:
    with databases.opened(source.path) as database:
        for chain in _chains(list(database.rows("SELECT * FROM sessions ORDER BY started_at"))):
            first, last = chain[0], chain[-1]
            header = Header("hermes", name_of(first["id"]), time_of(first.get("started_at")))
            header.title = name_of(last.get("title")) or None
            header.archived = bool(last.get("archived"))
            with TranscriptBuilder(source, header) as transcript:
                sql = "SELECT * FROM messages WHERE session_id = ? ORDER BY id"
                _enter(transcript, [row for session in chain for row in database.rows(sql, session["id"])])
                for total in _totals(database, chain, header.updated_at):
                    transcript.bill(total)
                yield session_of(transcript)


def _chains(sessions: list[JsonObject]) -> list[list[JsonObject]]:
    """Group the sessions that are one here: a compaction may end a session and go on in a child."""
    chains: dict[object, list[JsonObject]] = {}
    for session in sessions:
        parent = session.get("parent_session_id")
        config = parse_object(as_text(session.get("model_config"))) or {}
        is_own = session.get("source") == "tool" or config.keys() & {"_branched_from", "_delegate_from"}
        goes_on = parent in chains and chains[parent][-1].get("end_reason") == "compression" and not is_own
        chains[session["id"]] = [*(chains.pop(parent) if goes_on else []), session]
    return list(chains.values())


def _enter(transcript: TranscriptBuilder, rows: list[JsonObject]) -> None:
    live, was_rewound = None, False
    for row, first_kept in _without_copies(rows):
        is_rewound = row.get("active") == 0 and not row.get("compacted")
        parent = transcript.head if is_rewound and was_rewound else live
        if node := transcript.row(as_count(row["id"]), name_of(row["id"]), parent):
            node.first_kept = first_kept
            _entry(transcript, node, row)
        if not is_rewound:
            live = transcript.head
        was_rewound = is_rewound
    transcript.head = live


def _without_copies(rows: list[JsonObject]) -> list[tuple[JsonObject, str | None]]:
    """Drop the rows that a compaction stores again: the opening ones before its summary, the latest behind it."""
    kept: list[tuple[JsonObject, str | None]] = []
    index = 0
    while index < len(rows):
        row = rows[index]
        first_kept = None
        index += 1
        if as_text(row.get("content")).startswith(_SUMMARY):
            earlier = [each for each, _ in kept]
            del kept[len(kept) - _overlap(earlier, earlier[: len(earlier) // 2]) :]
            if count := _overlap(earlier[: len(kept)], rows[index : index + _MOST_KEPT]):
                first_kept = name_of(kept[-count][0]["id"])
                index += count
        kept.append((row, first_kept))
    return kept


def _overlap(earlier: Sequence[JsonObject], later: Sequence[JsonObject]) -> int:
    """How many rows both end `earlier` and begin `later`. A copy of a tool's output may have been shortened."""
    ends, starts = (
        [(row.get("role"), row.get("tool_call_id") or row.get("content")) for row in some]
        for some in (earlier[-_MOST_KEPT:], later[:_MOST_KEPT])
    )
    return max((count for count in range(1, len(starts) + 1) if ends[-count:] == starts[:count]), default=0)


def _entry(transcript: TranscriptBuilder, node: RowNode, row: JsonObject) -> None:
    at, content = time_of(row.get("timestamp")), _content(row.get("content"))
    match row.get("role"):
        case _ if as_text(content).startswith(_SUMMARY):
            transcript.compaction(node, at, content)
        case "user" | "system":
            transcript.user(node, at, input_of(content), is_note=row["role"] == "system")
        case "assistant":
            thought = as_text(row.get("reasoning") or row.get("reasoning_content"))
            calls = [
                call_of(each.get("id"), called.get("name"), called.get("arguments"))
                for each in as_objects(_json(row.get("tool_calls")))
                for called in [as_object(each.get("function")) or each]
            ]
            reasoning = [Reasoning(thought)] if thought else []
            transcript.step(node, at, (*reasoning, *output_of(content), *calls))
        case "tool":
            transcript.result(node, at, name_of(row.get("tool_call_id")), input_of(content), False)
        case role if role != "session_meta":
            transcript.source.unknown(node.line, role)


def _content(value: Any) -> Any:
    return _json(value.removeprefix(_STRUCTURED)) if as_text(value).startswith(_STRUCTURED) else value


def _json(text: Any) -> Any:
    with suppress(safe_json.BadJson):
        return safe_json.loads(as_text(text).encode())
    return text


def _totals(database: ForeignDatabase, chain: list[JsonObject], at: int) -> Iterator[CallRecord]:
    """The usage totals: one for each model where Hermes has that, and otherwise one for the session."""
    by_model: defaultdict[str, list[JsonObject]] = defaultdict(list)
    for session in chain:
        rows = database.rows_if_any("session_model_usage", "session_id = ?", session["id"])
        for row in list(rows) or [session]:
            by_model[name_of(row.get("model")) or "unknown"].append(row)
    for model, parts in by_model.items():
        usage = sum((usage_of(row, *_COUNTS) or Usage() for row in parts), Usage())
        costs = [
            as_cost(row.get("actual_cost_usd")) or as_cost(row.get("estimated_cost_usd")) for row in parts
        ]
        cost = sum(filter(None, costs), Decimal()) or None
        calls = sum(as_count(row.get("api_call_count")) for row in parts) or None
        if usage != Usage():
            total: Literal["model", "session"] = "model" if len(by_model) > 1 else "session"
            yield CallRecord(model, at, model, usage, cost, calls=calls, total=total)
