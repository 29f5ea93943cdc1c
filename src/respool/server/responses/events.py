"""The events of a streamed response. One item is open at a time, from `added` to `done`."""

import itertools
from dataclasses import dataclass

from respool.history.parts import OutputPart
from respool.models.draft import DraftPart
from respool.safe_json import JsonObject
from respool.server.responses.render import FIELD_AT_FAULT, render_item


@dataclass(frozen=True, slots=True)
class _Names:
    """What the events of one kind of item are called, and where in the item its text is."""

    event: str
    text: str
    parts: str | None = None
    part_event: str = ""
    part_index: str = ""


_NAMES = {
    "output_text": _Names("output_text", "text", "content", "content_part", "content_index"),
    "refusal": _Names("refusal", "refusal", "content", "content_part", "content_index"),
    "reasoning": _Names(
        "reasoning_summary_text", "text", "summary", "reasoning_summary_part", "summary_index"
    ),
    "function_call": _Names("function_call_arguments", "arguments"),
}


@dataclass(slots=True)
class _OpenItem:
    names: _Names
    place: JsonObject
    source: DraftPart | None
    sent: int = 0


class EventWriter:
    """Collects events until they are taken. The same sequence comes of a live response and a stored one."""

    def __init__(self) -> None:
        self._events: list[JsonObject] = []
        self._sequence = itertools.count()
        self._closed = 0
        self._open: _OpenItem | None = None

    def take(self) -> list[JsonObject]:
        events, self._events = self._events, []
        return events

    def start(self, response: JsonObject) -> None:
        self._emit("response.created", response=response)
        self._emit("response.in_progress", response=response)

    def delta(self, part: DraftPart, piece: str) -> None:
        current = self._open.source if self._open else None
        if current is not part:
            if current and current.kind == "call":
                # A client runs a call when it is done, so that waits for the commit, and so does all behind it.
                return
            if current:
                self._close(_item(current.finished()))
            self._begin(_item(part.finished()), part)
        self._add(piece)

    def finish(self, response: JsonObject) -> None:
        """Send what is still owed of the output, and the one event that ends a stream."""
        if response["status"] in ("completed", "incomplete"):
            for item in response["output"][self._closed :]:
                if self._open is None:
                    self._begin(item, None)
                self._close(item)
            self._emit(f"response.{response['status']}", response=response)
            return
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

    def _begin(self, item: JsonObject, source: DraftPart | None) -> None:
        names = _NAMES[item["content"][0]["type"] if item["type"] == "message" else item["type"]]
        place = {"item_id": item["id"], "output_index": self._closed}
        empty: JsonObject = {names.parts: []} if names.parts else {names.text: ""}
        self._emit(
            "response.output_item.added",
            output_index=self._closed,
            item=item | empty | {"status": "in_progress"},
        )
        if names.parts:
            place[names.part_index] = 0
            self._emit(
                f"response.{names.part_event}.added", **place, part=item[names.parts][0] | {names.text: ""}
            )
        self._open = _OpenItem(names, place, source)

    def _add(self, piece: str) -> None:
        assert self._open
        if piece:
            self._open.sent += len(piece)
            self._emit_text("delta", delta=piece)

    def _close(self, item: JsonObject) -> None:
        assert self._open
        names = self._open.names
        holder = item[names.parts][0] if names.parts else item
        self._add(holder[names.text][self._open.sent :])
        self._emit_text(
            "done", **{names.text: holder[names.text]}, **({} if names.parts else {"name": item["name"]})
        )
        if names.parts:
            self._emit(f"response.{names.part_event}.done", **self._open.place, part=holder)
        self._emit("response.output_item.done", output_index=self._closed, item=item)
        self._closed += 1
        self._open = None

    def _emit_text(self, stage: str, **fields: object) -> None:
        assert self._open
        if self._open.names.event == "output_text":
            fields["logprobs"] = ()
        self._emit(f"response.{self._open.names.event}.{stage}", **self._open.place, **fields)

    def _emit(self, type: str, /, **fields: object) -> None:
        self._events.append({"type": type, "sequence_number": next(self._sequence), **fields})


def _item(part: OutputPart) -> JsonObject:
    return render_item(part, "completed")
