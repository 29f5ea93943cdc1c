"""The events of a streamed response. One item is open at a time, from `added` to `done`.

They follow from the response and from where its deltas were cut, so a stream can be replayed without its text
being stored twice. A server that resumes a response cannot know how much was sent of the step that was cut, so it
numbers its events from far beyond any of those.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from respool.safe_json import JsonObject
from respool.server.responses.render import FIELD_AT_FAULT


@dataclass(frozen=True, slots=True)
class _EventNames:
    """What the events of one kind of item are called, and where in the item its text is."""

    event: str
    text: str
    parts: str | None = None
    part_event: str = ""
    part_index: str = ""


_EVENT_NAMES = {
    "output_text": _EventNames("output_text", "text", "content", "content_part", "content_index"),
    "refusal": _EventNames("refusal", "refusal", "content", "content_part", "content_index"),
    "reasoning": _EventNames(
        "reasoning_summary_text", "text", "summary", "reasoning_summary_part", "summary_index"
    ),
    "function_call": _EventNames("function_call_arguments", "arguments"),
    "custom_tool_call": _EventNames("custom_tool_call_input", "input"),
    "mcp_call": _EventNames("mcp_call_arguments", "arguments"),
}
# What an item has only once it is done.
_FIELDS_WHEN_DONE = ("encrypted_content", "output", "error", "phase")
_NUMBERS_PER_SERVER = 10**7


@dataclass(slots=True)
class _OpenItem:
    """The item that is being streamed. One without `names` has no text to stream."""

    names: _EventNames | None
    place: JsonObject
    sent: int = 0


class EventWriter:
    """Builds a response's numbered events in `events`. `closed` counts the items that are done."""

    def __init__(self) -> None:
        self.events: list[JsonObject] = []
        self.closed = 0
        self._number = 0
        self._open: _OpenItem | None = None
        # The lengths of the deltas that each item was written in, by its index.
        self._delta_lengths: dict[str, list[int]] = {}
        # Where the numbers jump, as a count of events and the number of the next.
        self._jumps: dict[int, int] = {}

    def start(self, response: JsonObject) -> None:
        if response["background"]:
            queued = response | {"status": "queued"}
            self._emit("response.created", response=queued)
            self._emit("response.queued", response=queued)
        else:
            self._emit("response.created", response=response)
        self._emit("response.in_progress", response=response)

    def begin(self, item: JsonObject) -> None:
        kind = item["content"][0]["type"] if item["type"] == "message" else item["type"]
        names = None if item.get("summary") == [] else _EVENT_NAMES.get(kind)
        place = {"item_id": item["id"], "output_index": self.closed}
        shown: JsonObject = item
        if names:
            shown = {name: value for name, value in item.items() if name not in _FIELDS_WHEN_DONE}
            shown["status"] = "in_progress"
            shown[names.parts or names.text] = [] if names.parts else ""
        self._emit("response.output_item.added", output_index=self.closed, item=shown)
        if names and names.parts:
            place[names.part_index] = 0
            empty: JsonObject = {"text": "", "annotations": []} if kind == "output_text" else {names.text: ""}
            self._emit(f"response.{names.part_event}.added", **place, part=item[names.parts][0] | empty)
        self._open = _OpenItem(names, place)

    def write(self, piece: str) -> None:
        """More of the open item's text, as it arrives."""
        lengths = self._delta_lengths.setdefault(str(self.closed), [])
        if piece:
            lengths.append(len(piece))
        self._add(piece)

    def catch_up(self, items: Sequence[JsonObject]) -> None:
        """Finish the items that are not done yet."""
        for item in items[self.closed :]:
            if self._open is None:
                self.begin(item)
            self._close(item)

    def finish(self, response: JsonObject) -> None:
        """Send what is still owed of the output, and the one event that ends a stream."""
        if response["status"] in ("completed", "incomplete"):
            self.catch_up(response["output"])
            self._emit(f"response.{response['status']}", response=response)
            return
        self.skip_to(max(self._jumps.values(), default=0))
        # Calls stay open here: some clients run any call that is done, whatever its status.
        failure = response["error"] or {"type": "cancelled", "message": "The response was cancelled."}
        error = {
            "code": failure["type"],
            "message": failure["message"],
            "param": FIELD_AT_FAULT.get(failure["type"]),
        }
        # The specification nests the error, and the SDK's type has it flat.
        self._emit("error", error=error | {"type": "server_error"}, **error)
        self._emit("response.failed", response=response)

    def delta_lengths(self) -> bytes:
        return orjson.dumps([self.closed, self._delta_lengths, *self._jumps.items()])

    def replay(self, output: Sequence[JsonObject], delta_lengths: bytes) -> None:
        """Write again the events that a writer with these `delta_lengths` wrote."""
        closed, lengths, *jumps = orjson.loads(delta_lengths)
        self._delta_lengths, self._jumps = lengths, dict(jumps)
        for index, item in enumerate(output[: closed + 1]):
            if str(index) in lengths:
                self.begin(item)
                _, text = self._text_holder(item)
                start = 0
                for length in lengths[str(index)]:
                    self._add(text[start : start + length])
                    start += length
            if index < closed:
                self.catch_up(output[: index + 1])

    def resume(self, resumes: int) -> None:
        """What has been written stands, and what follows is the work of a response's next server."""
        self._jumps = {count: number for count, number in self._jumps.items() if count < len(self.events)}
        self._jumps[len(self.events)] = resumes * _NUMBERS_PER_SERVER

    def since(self, start: int) -> list[JsonObject]:
        """The events from the number `start` on. Whoever got there by events that no longer stand is told so first."""
        index = bisect_left(self.events, start, key=lambda event: event["sequence_number"])
        events = self.events[index:]
        if not (index and events):
            return events
        last_kept, first = self.events[index - 1]["sequence_number"], events[0]["sequence_number"]
        if start in (last_kept + 1, first):
            return events
        message = f"The server stopped, and a step is begun afresh. Discard the events that you got after {last_kept}."
        # Only flat: the SDK raises at a nested error, and its caller would never get past this one.
        notice = {"type": "error", "code": "step_restarted", "message": message, "param": "starting_after"}
        return [notice | {"sequence_number": first - 1}, *events]

    def skip_to(self, number: int) -> None:
        self._number = max(self._number, number)

    def _text_holder(self, item: JsonObject) -> tuple[JsonObject, str]:
        assert self._open and self._open.names
        names = self._open.names
        holder = item[names.parts][0] if names.parts else item
        return holder, holder[names.text]

    def _add(self, piece: str) -> None:
        assert self._open
        if piece:
            self._open.sent += len(piece)
            self._emit_text("delta", delta=piece)

    def _close(self, item: JsonObject) -> None:
        assert self._open
        if names := self._open.names:
            holder, text = self._text_holder(item)
            self._add(text[self._open.sent :])
            named = {"name": item["name"]} if item["type"] == "function_call" else {}
            self._emit_text("done", **{names.text: text}, **named)
            if names.parts:
                self._emit(f"response.{names.part_event}.done", **self._open.place, part=holder)
        if item["type"] == "mcp_call":
            self._emit(f"response.mcp_call.{'failed' if item['error'] else 'completed'}", **self._open.place)
        self._emit("response.output_item.done", output_index=self.closed, item=item)
        self.closed += 1
        self._open = None

    def _emit_text(self, stage: str, **fields: object) -> None:
        assert self._open and self._open.names
        if self._open.names.event == "output_text":
            fields["logprobs"] = ()
        self._emit(f"response.{self._open.names.event}.{stage}", **self._open.place, **fields)

    def _emit(self, type: str, /, **fields: object) -> None:
        if self._jumps:
            self.skip_to(self._jumps.get(len(self.events), 0))
        self.events.append({"type": type, "sequence_number": self._number, **fields})
        self._number += 1
