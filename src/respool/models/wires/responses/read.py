"""Reads a reply of OpenAI's Responses, streamed or whole."""

from abc import ABC, abstractmethod
from collections import defaultdict

from respool.history.entries import Stop
from respool.history.usage import Usage
from respool.models.draft import Draft, DraftPart, PartKind
from respool.models.errors import classify
from respool.models.wires.base import cost_of, is_repeat, namesakes, other_fields, terms_of
from respool.models.wires.finish import failure, stop_for
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text

_SECTION_BREAK = "\n\n"
# For each delta event: the type of item that it adds to, and the kind of text.
_DELTAS: dict[str, tuple[str, PartKind]] = {
    "response.output_text.delta": ("message", "text"),
    "response.refusal.delta": ("message", "refusal"),
    "response.function_call_arguments.delta": ("function_call", "call"),
    "response.reasoning_summary_text.delta": ("reasoning", "reasoning"),
    "response.reasoning_text.delta": ("reasoning", "reasoning"),
    "response.reasoning.delta": ("reasoning", "reasoning"),
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ItemReader(ABC):
    """Writes one output item into the draft, from its deltas and its final form."""

    def __init__(self, draft: Draft, opening: JsonObject) -> None:
        self.id = opening.get("id")
        self.is_done = False
        self._draft = draft
        self._streamed: defaultdict[PartKind, list[str]] = defaultdict(list)
        self._begin(opening)

    def add(self, kind: PartKind, piece: str, section: object = None) -> None:
        if piece:
            self._streamed[kind].append(piece)
            self._write(kind, piece)

    def finish(self, final: JsonObject) -> None:
        if not self.is_done:
            self.is_done = True
            self._finish(final)

    def amend(self, final: JsonObject) -> None:
        """The response is over, and this is the item as its last event lists it."""
        self.finish(final)

    def _complete(self, kind: PartKind, whole: str) -> None:
        """Add what the deltas left out. Some servers send none."""
        streamed = "".join(self._streamed[kind])
        if whole.startswith(streamed) and (rest := whole[len(streamed) :]):
            self._write(kind, rest)

    @abstractmethod
    def _begin(self, opening: JsonObject) -> None: ...

    @abstractmethod
    def _write(self, kind: PartKind, piece: str) -> None: ...

    @abstractmethod
    def _finish(self, final: JsonObject) -> None: ...


def _reader_for(draft: Draft, opening: JsonObject) -> ItemReader:
    match opening.get("type"):
        case "message":
            return _MessageReader(draft, opening)
        case "function_call":
            return _CallReader(draft, opening)
        case _:
            return _OpaqueReader(draft, opening)


class _MessageReader(ItemReader):
    def _begin(self, opening: JsonObject) -> None:
        self._parts: dict[PartKind, DraftPart] = {}
        self._extra: JsonObject = {}
        self._keep(opening)

    def _write(self, kind: PartKind, piece: str) -> None:
        if kind not in self._parts:
            self._parts[kind] = self._draft.begin(kind)
            self._parts[kind].extra = self._extra
        self._draft.append(self._parts[kind], piece)

    def _finish(self, final: JsonObject) -> None:
        self._keep(final)
        content = as_objects(final.get("content"))
        self._complete("text", "".join(as_text(part.get("text")) for part in content))
        self._complete("refusal", "".join(as_text(part.get("refusal")) for part in content))
        if text := self._parts.get("text"):
            text.annotations = [each for part in content for each in as_objects(part.get("annotations"))]

    def _keep(self, fields: JsonObject) -> None:
        self._extra.update(other_fields(fields, "type", "role", "status", "content"))


class _CallReader(ItemReader):
    """Reads a tool call. It joins the draft once it has a name, which some servers give only at the end.

    One with the id and name of an earlier call waits until its arguments show that it is not a repeat.
    """

    def _begin(self, opening: JsonObject) -> None:
        self._part: DraftPart | None = None
        self._opening = opening
        name = as_text(opening.get("name"))
        if name and not namesakes(self._draft, as_text(opening.get("call_id")), name):
            self._keep(name, opening)

    def settle(self) -> None:
        """The response is over. A call that still waits will get no final form."""
        if self._part is None and self._opening.get("name"):
            self.finish(self._opening | {"status": None})

    def _write(self, kind: PartKind, piece: str) -> None:
        if self._part:
            self._draft.append(self._part, piece)

    def _finish(self, final: JsonObject) -> None:
        name, arguments = as_text(final.get("name")) or "unnamed", as_text(final.get("arguments"))
        whole = arguments or "".join(self._streamed["call"])
        if self._part is None and is_repeat(self._draft, as_text(final.get("call_id")), name, whole):
            return
        part = self._keep(name, final)
        if final.get("status") in ("completed", "incomplete"):
            part.extra["status"] = final["status"]
        self._complete("call", arguments)

    def _keep(self, name: str, fields: JsonObject) -> DraftPart:
        if self._part is None:
            self._part = self._draft.begin_call(name, as_text(fields.get("call_id")) or None)
            self._draft.append(self._part, "".join(self._streamed["call"]))
        self._part.extra |= other_fields(fields, "type", "status", "call_id", "name", "arguments")
        return self._part


class _OpaqueReader(ItemReader):
    """Reads reasoning, or an item of an unknown type. It is kept whole, and only in its final form."""

    def _begin(self, opening: JsonObject) -> None:
        self._part = self._draft.begin("reasoning")
        self._section: object = None

    def add(self, kind: PartKind, piece: str, section: object = None) -> None:
        if piece:
            opens_section = self._streamed[kind] and section != self._section
            self._section = section
            super().add(kind, _SECTION_BREAK + piece if opens_section else piece)

    def amend(self, final: JsonObject) -> None:
        """Azure gives `encrypted_content` only here. It is bound to the id that it comes with."""
        self.finish(final)
        if final.get("encrypted_content") and not self._part.extra.get("encrypted_content"):
            self._part.extra = self._part.extra | final

    def _write(self, kind: PartKind, piece: str) -> None:
        self._draft.append(self._part, piece)

    def _finish(self, final: JsonObject) -> None:
        self._part.extra = final if final.get("type") else {}
        if final.get("type") == "reasoning":
            sections = as_objects(final.get("content")) + as_objects(final.get("summary"))
            texts = filter(None, (as_text(section.get("text")) for section in sections))
            self._complete("reasoning", _SECTION_BREAK.join(texts))


class ResponsesReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        # By type as well as position, since some servers give every item the same position.
        self._items: dict[tuple[str, int], ItemReader] = {}

    def read(self, frame: JsonObject) -> None:
        event = as_text(frame.get("type"))
        item = as_object(frame.get("item"))
        if event in _DELTAS:
            self._read_delta(event, frame)
        elif event == "response.output_item.added":
            self._items[self._place(item, frame)] = _reader_for(self._draft, item)
        elif event == "response.output_item.done":
            self._item(item, frame).finish(item)
        elif event in _ENDINGS:
            self._read_ending({"status": event.removeprefix("response.")} | as_object(frame.get("response")))
        elif frame.get("object") == "response":
            self._read_ending(frame)
        elif event == "error" or frame.get("error"):
            raise classify(None, frame)

    def end(self, *, saw_done: bool) -> None:
        """Only a final status finishes a response."""

    def _item(self, fields: JsonObject, frame: JsonObject) -> ItemReader:
        """The item that a frame is about. It begins here if it was never announced."""
        place = self._place(fields, frame)
        known = self._items.get(place)
        if known is None or (known.is_done and known.id != fields.get("id")):
            self._items[place] = _reader_for(self._draft, fields)
        return self._items[place]

    def _place(self, item: JsonObject, frame: JsonObject) -> tuple[str, int]:
        """A frame that names no position is about the newest item of its type."""
        item_type = as_text(item.get("type"))
        if "output_index" in frame:
            return item_type, as_count(frame["output_index"])
        return next((place for place in reversed(self._items) if place[0] == item_type), (item_type, 0))

    def _read_delta(self, event: str, frame: JsonObject) -> None:
        item_type, kind = _DELTAS[event]
        section = event, frame.get("summary_index"), frame.get("content_index")
        item = self._item({"type": item_type, "id": frame.get("item_id")}, frame)
        item.add(kind, as_text(frame.get("delta")), section)

    def _read_ending(self, response: JsonObject) -> None:
        self._draft.terms = terms_of(response, self._draft.terms)
        self._read_usage(as_object(response.get("usage")))
        if response.get("error") or response.get("status") == "failed":
            raise classify(None, {"error": response.get("error") or "it gave no reason"})
        self._read_output(as_objects(response.get("output")))
        if response.get("status") == "completed":
            self._draft.stop = Stop.DONE
        elif response.get("status") == "incomplete":
            reason = as_text(as_object(response.get("incomplete_details")).get("reason")) or "length"
            stop = stop_for([reason], self._draft)
            if stop is None:
                raise failure([reason])
            self._draft.stop = Stop.FILTERED if stop is Stop.FILTERED else Stop.LENGTH

    def _read_output(self, output: list[JsonObject]) -> None:
        """The final list repeats the stream, not always under the same ids. It adds only what is missing."""
        streamed_types = {item_type for item_type, _ in self._items}
        reasoning = {as_text(item.id): item for place, item in self._items.items() if place[0] == "reasoning"}
        for position, final in enumerate(output):
            item_type = as_text(final.get("type"))
            if item_type not in streamed_types:
                _reader_for(self._draft, final).finish(final)
            elif item_type == "reasoning" and final.get("id") and as_text(final["id"]) in reasoning:
                reasoning[as_text(final["id"])].amend(final)
            elif item := self._items.get((item_type, position)):
                item.amend(final)
        for item in self._items.values():
            if isinstance(item, _CallReader):
                item.settle()

    def _read_usage(self, usage: JsonObject) -> None:
        prompt, output = as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens"))
        if not prompt and not output:
            return
        details = as_object(usage.get("input_tokens_details"))
        read, written = as_count(details.get("cached_tokens")), as_count(details.get("cache_write_tokens"))
        reasoning = as_count(as_object(usage.get("output_tokens_details")).get("reasoning_tokens"))
        self._draft.cost_usd = cost_of(usage)
        self._draft.usage = Usage(max(0, prompt - read - written), read, written, output, reasoning)
