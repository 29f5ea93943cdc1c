"""Reads a reply of Anthropic's Messages, streamed or whole."""

from dataclasses import dataclass

import orjson

from respool.history import anthropic_usage
from respool.models.draft import Draft, DraftPart
from respool.models.errors import Fault, ModelError, classify
from respool.models.request import Request
from respool.models.wires.anthropic.thinking import sealed, stamp_of
from respool.models.wires.base import cost_of, is_repeat, namesakes, other_fields
from respool.models.wires.finish import WINDOW_FULL, failure, stop_for
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text, cleaned, parse_object
from respool.text import clean


@dataclass(slots=True)
class _Block:
    """An open block. One of a type that we do not know is kept as reasoning without text."""

    fields: JsonObject
    part: DraftPart
    hidden_input: str = ""


class AnthropicReader:
    def __init__(self, draft: Draft, request: Request) -> None:
        self._draft = draft
        self._stamp = stamp_of(request)
        self._open: dict[int, _Block] = {}
        # Calls that may repeat an earlier one, and their arguments so far. A client that gets the frames sees both.
        self._held: dict[int, tuple[JsonObject, list[str]]] = {}
        self._drops_repeats = request.setup.verbatim_on("anthropic") is None
        self._usage: JsonObject = {}

    def read(self, frame: JsonObject) -> None:
        if frame.get("error") or frame.get("type") == "error":
            raise classify(None, frame)
        index = as_count(frame.get("index"))
        match frame.get("type"):
            case "message":
                self._read_message(frame)
            case "message_start":
                self._read_message(as_object(frame.get("message")))
            case "content_block_start" if self._may_repeat(as_object(frame.get("content_block"))):
                self._held[index] = frame["content_block"], []
            case "content_block_delta" | "content_block_stop" if index in self._held:
                self._read_held(index, frame)
            case "content_block_start":
                self._open[index] = self._begin(as_object(frame.get("content_block")))
            case "content_block_delta" if index in self._open:
                self._extend(self._open[index], as_object(frame.get("delta")))
            case "content_block_stop" if index in self._open:
                self._close(self._open.pop(index))
            case "message_delta":
                self._read_usage(as_object(frame.get("usage")))
                self._read_stop(as_object(frame.get("delta")))

    def end(self, *, saw_done: bool) -> None:
        """Only a stop reason finishes a message."""

    def _read_message(self, message: JsonObject) -> None:
        self._read_usage(as_object(message.get("usage")))
        for fields in as_objects(message.get("content")):
            self._add_whole(fields)
        self._read_stop(message)

    def _read_held(self, index: int, frame: JsonObject) -> None:
        fields, pieces = self._held[index]
        pieces.append(as_text(as_object(frame.get("delta")).get("partial_json")))
        if frame["type"] == "content_block_stop":
            del self._held[index]
            self._add_whole(fields, "".join(pieces))

    def _may_repeat(self, fields: JsonObject) -> bool:
        is_call = fields.get("type") == "tool_use"
        return self._drops_repeats and is_call and bool(namesakes(self._draft, *_label(fields)))

    def _add_whole(self, fields: JsonObject, arguments: str = "") -> None:
        if self._may_repeat(fields) and is_repeat(
            self._draft, *_label(fields), arguments or _input_of(fields)
        ):
            return
        block = self._begin(fields)
        self._draft.append(block.part, arguments)
        self._close(block)

    def _begin(self, fields: JsonObject) -> _Block:
        match fields.get("type"):
            case "text":
                part = self._draft.begin("text")
                part.extra = other_fields(fields, "type", "text")
                self._draft.append(part, as_text(fields.get("text")))
            case "tool_use":
                name = as_text(fields.get("name")) or "unnamed"
                part = self._draft.begin_call(name, as_text(fields.get("id")) or None)
                part.extra = other_fields(fields, "type", "id", "name", "input")
            case _:
                part = self._draft.begin("reasoning")
                self._draft.append(part, as_text(fields.get("thinking")))
        return _Block(fields.copy(), part)  # the frame may yet be passed on

    def _extend(self, block: _Block, delta: JsonObject) -> None:
        match delta.get("type"), block.part.kind:
            case "text_delta", "text":
                self._draft.append(block.part, as_text(delta.get("text")))
            case "thinking_delta", "reasoning":
                self._draft.append(block.part, as_text(delta.get("thinking")))
            case "signature_delta", "reasoning":
                block.fields["signature"] = as_text(delta.get("signature"))
            case "input_json_delta", "call":
                self._draft.append(block.part, as_text(delta.get("partial_json")))
            case "input_json_delta", "reasoning":
                block.hidden_input += as_text(delta.get("partial_json"))

    def _close(self, block: _Block) -> None:
        part, fields = block.part, block.fields
        if part.kind == "call" and not part.pieces:
            self._draft.append(part, _input_of(fields))
        elif part.kind == "reasoning" and fields.get("type"):
            if block.hidden_input:
                fields["input"] = parse_object(clean(block.hidden_input)) or {}
            part.extra = sealed(fields, self._stamp)

    def _read_stop(self, holder: JsonObject) -> None:
        reason = as_text(holder.get("stop_reason"))
        if reason == "schema_enforcement_failed":
            raise ModelError(Fault.UNAVAILABLE, "the model's answer did not match the schema")
        if reason == WINDOW_FULL and not self._draft.has_output:
            raise ModelError(Fault.OVERFLOW, "the input leaves no room for an answer")
        if reason:
            self._draft.stop = stop_for([reason], self._draft)
            if self._draft.stop is None:
                raise failure([reason])

    def _read_usage(self, usage: JsonObject) -> None:
        self._usage = anthropic_usage.updated(self._usage, cleaned(usage))
        own, *self._draft.side_calls = anthropic_usage.inferences_in(self._usage, "")
        self._draft.usage, self._draft.terms = own.usage, own.terms
        if (
            "cost" in usage and not self._draft.side_calls
        ):  # those are billed apart, and the cost includes them
            self._draft.cost_usd = cost_of(usage)


def _label(call: JsonObject) -> tuple[str, str]:
    return as_text(call.get("id")), as_text(call.get("name"))


def _input_of(call: JsonObject) -> str:
    return orjson.dumps(cleaned(as_object(call.get("input")))).decode()
