"""The model calls in a rollout of Codex.

Newer versions write a record for each call. Older ones have only events with the last call's count and the
running total. They repeat those, and the file of a fork or a child agent may begin with a replay of its origin's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path

from respool.history.usage import Terms, Usage, usage_of
from respool.safe_json import JsonObject, as_object
from respool.transcripts.bookmarks import stamp_of
from respool.transcripts.builder import TranscriptBuilder
from respool.transcripts.records import CallRecord
from respool.transcripts.source import Source
from respool.transcripts.values import name_of, time_of

_COUNTS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
)
_STANDARD_TIERS = ("", "default", "auto", "standard")


@dataclass(frozen=True, slots=True)
class Origin:
    """The thread that this one is a fork or a child of, with its file if that is at hand."""

    thread: str
    file: Source | None
    is_parent: bool


@dataclass(slots=True)
class CodexCalls:
    """Bills the calls of one file. Rows that it has inherited give only the model, the tier and the totals."""

    transcript: TranscriptBuilder
    origin: Origin | None
    _model: str = "unknown"
    _tier: str = ""
    _searches: int = 0
    _last_call: CallRecord | None = None
    _has_records: bool = False
    # The calls that events tell of, by the running total. The first `_unrecorded` lie in turns before any record.
    _counted: dict[str, CallRecord] = field(default_factory=dict)
    _unrecorded: int = 0
    _inherited_totals: set[str] = field(default_factory=set)

    def go_on(self, state: JsonObject) -> None:
        self._model, self._tier, self._has_records = state["model"], state["tier"], state["has_records"]

    def state(self) -> JsonObject:
        """What `go_on` takes. A count that comes again is known by its id."""
        return {"model": self._model, "tier": self._tier, "has_records": self._has_records}

    def take(self, row: JsonObject, *, is_inherited: bool) -> None:
        payload = as_object(row.get("payload"))
        match row.get("type"), payload.get("type"):
            case "turn_context", _:
                self._model = name_of(payload.get("model")) or self._model
                self._tier = name_of(payload.get("service_tier")) or self._tier
                if not self._has_records:
                    self._unrecorded = len(self._counted)
            case "event_msg", "thread_settings_applied":
                self._tier = name_of(as_object(payload.get("thread_settings")).get("service_tier"))
            case _ if is_inherited:
                self._inherited_totals.add(_total_in(payload))
            case "event_msg", "task_started":
                self._last_call, self._searches = None, 0
            case "response_item", "web_search_call":
                self._searches += as_object(payload.get("action")).get("type") in ("search", None)
            case "compacted", _ if self._last_call:
                self.transcript.bill(replace(self._last_call, purpose="summary"))
            case "token_usage_record", _:
                self._record(time_of(row.get("timestamp")), payload)
            case "event_msg", _ if not self._has_records and payload.get("info"):
                self._count(time_of(row.get("timestamp")), payload)

    def finish(self) -> None:
        calls = list(self._counted.values())
        if self._has_records:
            # Without its origin's file, a copy's first events cannot be told from a repeat of that one's last.
            is_unsure = self.origin and not self.origin.file
            calls = [] if is_unsure else calls[: self._unrecorded]
        for call in self._without_replay(calls):
            self.transcript.bill(call)

    def _record(self, at: int, record: JsonObject) -> None:
        call_id = (
            name_of(record.get("response_id"))
            or f"{record.get('turn_id')} {record.get('thread_token_usage')}"
        )
        made_in = (
            name_of(record.get("thread_id")) or self.transcript.header.id,
            name_of(record.get("session_id")),
        )
        model = name_of(record.get("model")) or self._model
        usage, terms = _usage(record.get("usage")), self._take_terms(record)
        self._has_records = True
        self._last_call = CallRecord(call_id, at, model, usage, made_in=made_in, terms=terms)
        self.transcript.bill(self._last_call)

    def _count(self, at: int, event: JsonObject) -> None:
        call_id, thread = _total_in(event) or str(at), self.transcript.header.id
        if call_id in self._counted or call_id in self._inherited_totals:
            return
        if usage := _usage(as_object(event.get("info")).get("last_token_usage")):
            made_in = (thread, self.origin.thread) if self.origin and self.origin.is_parent else (thread,)
            terms = self._take_terms(event)
            call = CallRecord(call_id, at, self._model, usage, owner=thread, made_in=made_in, terms=terms)
            self._counted[call_id] = call

    def _take_terms(self, report: JsonObject) -> Terms:
        """The terms of the call that has just ended, with the searches since the one before."""
        tier = name_of(report.get("service_tier")) or self._tier
        searches, self._searches = self._searches, 0
        return Terms(web_searches=searches, service_tier=None if tier in _STANDARD_TIERS else tier)

    def _without_replay(self, calls: list[CallRecord]) -> Iterator[CallRecord]:
        """A replay may have new times. Without the origin's file, any call may be a copy, and so has no owner."""
        origin = self.origin
        if origin is None or not calls:
            return iter(calls)
        if origin.file:
            totals = _totals_in(origin.file.path, origin.file.root, stamp_of(origin.file.path))
            return dropwhile(lambda call: call.id in totals, calls)
        start = self.transcript.header.created_at if origin.is_parent else 0
        return (replace(call, owner="") for call in calls if call.at >= start)


@lru_cache(maxsize=8)
def _totals_in(path: Path, root: Path, stamp: tuple[int, ...]) -> frozenset[str]:
    """A long thread may have hundreds of children, and each of them asks."""
    rows = Source(path, root).rows_holding(b'_token_usage"')
    return frozenset(_total_in(as_object(row.get("payload"))) for _, row in rows)


def _total_in(payload: JsonObject) -> str:
    """The thread's running total, which names the call that brought it there. Empty if the row has none."""
    counts = as_object(payload.get("info")).get("total_token_usage") or payload.get("thread_token_usage")
    return str(_usage(counts) or "")


def _usage(counts: object) -> Usage | None:
    """Our usage from Codex's counts, whose input includes what was cached."""
    usage = usage_of(as_object(counts), *_COUNTS)
    if usage is None:
        return None
    whole, cache_read, cache_write, *output = usage.counts
    return Usage(max(whole - cache_read - cache_write, 0), cache_read, cache_write, *output)
