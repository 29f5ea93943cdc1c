"""The model calls in a file of Claude Code: those of its steps, and those that only a running total shows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal

from respool.history import anthropic_usage
from respool.history.claude_totals import totals_in, unexplained, usage_in
from respool.history.usage import Inference
from respool.safe_json import JsonObject, as_cost, as_object
from respool.transcripts.builder import TranscriptBuilder
from respool.transcripts.records import CallRecord
from respool.transcripts.source import NeedsWholeFile, Source
from respool.transcripts.values import name_of, time_of

_END_OF_TIME = 2**62


@dataclass(slots=True)
class _Request:
    """A request's inferences, its own first, and the times of its first and its last row."""

    began: int
    at: int
    inferences: list[Inference]
    is_copy: bool = False


@dataclass(slots=True)
class ClaudeCalls:
    """Bills a file's calls. Each row of a step repeats its usage, and the earlier ones may lack most of the output."""

    transcript: TranscriptBuilder
    children: Iterable[Source]
    session: str = ""
    has_compacted: bool = False
    _requests: dict[str, _Request] = field(default_factory=dict)
    _of_children: dict[str, _Request] | None = None
    _waiting_totals: list[JsonObject] = field(default_factory=list)
    _side_calls: dict[str, CallRecord] = field(default_factory=dict)
    _last_time: int = 0
    _latest_time: int = 0
    # The latest time in the rows that an earlier import read, and this one does not.
    _unread_until: int | None = None
    _last_report: tuple[JsonObject, str] | None = None
    _last_inferences: list[Inference] = field(default_factory=list)

    def go_on(self, state: JsonObject) -> None:
        self.session, self.has_compacted = state["session"], state["has_compacted"]
        self._last_time, self._unread_until = state["last_time"], state["latest_time"]
        self._latest_time = self._unread_until

    def state(self) -> JsonObject:
        """What `go_on` takes."""
        times = {"last_time": self._last_time, "latest_time": self._latest_time}
        return {"session": self.session, "has_compacted": self.has_compacted, **times}

    def add_step(self, step_id: str, at: int, row: JsonObject) -> None:
        copied_from = name_of(as_object(row.get("forkedFrom")).get("sessionId"))
        request = self._requests[step_id] = self._fullest(self._requests.get(step_id), at, row)
        request.is_copy = bool(copied_from)
        own, *others = request.inferences
        made_in = (self.session, copied_from)
        self.transcript.bill(_record(step_id, at, own, made_in, as_cost(row.get("costUSD")), request.began))
        for number, other in enumerate(others, start=1):
            call = _record(f"{step_id} {number}", at, other, made_in)
            self.transcript.bill(call)
            self._side_calls[call.id] = call

    def add_total(self, state: JsonObject) -> None:
        """It waits for the next row's time: it holds what child agents did after their parent's last row."""
        self._waiting_totals.append(state)

    def reach(self, time: int) -> None:
        """Take note of a row's time, before the row itself."""
        if time:
            self._bill_totals(time)
            self._last_time, self._latest_time = time, max(time, self._latest_time)

    def finish(self) -> None:
        self._bill_totals(_END_OF_TIME)

    def _bill_totals(self, until: int) -> None:
        while self._waiting_totals:
            self._bill_the_rest(self._waiting_totals.pop(0), max(until, self._last_time))

    def _bill_the_rest(self, state: JsonObject, until: int) -> None:
        """Bill what a running total holds beyond the calls that have a row, such as a compaction's call."""
        totals, since = totals_in(as_object(state.get("modelUsage"))), time_of(state.get("startTime"))
        if self._unread_until is not None and since <= self._unread_until:
            raise NeedsWholeFile
        if self._of_children is None:
            self._of_children = self._requests_in(self.children)
        requests = (self._of_children | self._requests).values()
        counted = [each for each in requests if since <= each.at <= until and not each.is_copy]
        rests = unexplained(totals, [inference for each in counted for inference in each.inferences])
        total, at = usage_in(totals), self._last_time
        total_id = f"{since} {total.prompt} {total.output}"
        if usage_in(rests).prompt:
            self._requests[total_id] = _Request(at, at, rests)
            self._bill_rests(total_id, rests)
        for call in self._side_calls.values():
            if call.at >= since:
                self.transcript.bill(replace(call, part_of=total_id))
        self._side_calls, self.has_compacted = {}, False

    def _bill_rests(self, total_id: str, rests: list[Inference]) -> None:
        largest, *others = (_record(total_id, self._last_time, each, (self.session,)) for each in rests)
        self.transcript.bill(
            replace(largest, purpose="summary") if self.has_compacted else replace(largest, calls=None)
        )
        for call in others:
            calls = None if call.usage and call.usage.prompt else 0
            self.transcript.bill(replace(call, id=f"{total_id} {call.model}", calls=calls, part_of=total_id))

    def _fullest(self, known: _Request | None, at: int, row: JsonObject) -> _Request:
        """A request with one more of its rows, whose report counts unless an earlier one had more output."""
        message = as_object(row.get("message"))
        report = as_object(message.get("usage")), name_of(message.get("model"))
        if report != self._last_report:
            self._last_report, self._last_inferences = report, anthropic_usage.inferences_in(*report)
        inferences = self._last_inferences
        if known is None:
            return _Request(at, at, inferences)
        is_other = inferences is not known.inferences
        is_behind = is_other and usage_in(inferences).output < usage_in(known.inferences).output
        return _Request(known.began, at, known.inferences if is_behind else inferences)

    def _requests_in(self, files: Iterable[Source]) -> dict[str, _Request]:
        requests: dict[str, _Request] = {}
        for file in files:
            for _, row in file.rows_holding(b'"assistant"'):
                if row.get("type") == "assistant":
                    step_id = name_of(as_object(row.get("message")).get("id") or row.get("uuid"))
                    requests[step_id] = self._fullest(
                        requests.get(step_id), time_of(row.get("timestamp")), row
                    )
        return requests


def _record(
    call_id: str,
    at: int,
    inference: Inference,
    made_in: tuple[str, ...],
    cost_usd: Decimal | None = None,
    began: int | None = None,
) -> CallRecord:
    model = name_of(inference.model) or "unknown"
    usage, purpose, terms = inference.usage, inference.purpose, inference.terms
    return CallRecord(call_id, at, model, usage, cost_usd, purpose, made_in=made_in, terms=terms, began=began)
