"""A reply of Anthropic's Messages: written from a model's step, or passed on from a provider that speaks it too."""

from collections.abc import Iterator

from respool.errors import RespoolError
from respool.history.entries import AssistantMessage, Stop
from respool.history.parts import OutputPart, Reasoning, Refusal, ToolCall
from respool.history.usage import Usage
from respool.models.draft import Draft, DraftPart
from respool.models.errors import Fault
from respool.models.wires.anthropic.thinking import NO_SIGNATURE
from respool.safe_json import JsonObject, as_object, as_text, parse_object
from respool.server.http.answering import Answer, Door, StreamWriter, dumps
from respool.server.http.errors import anthropic_error
from respool.sessions.responses.stored import ResponseView

_BLOCK_EDGES = ("content_block_start", "content_block_stop")
# Clients know an overflow by these words.
_TOO_LONG = "prompt is too long"
_STOP_REASONS = {Stop.LENGTH: "max_tokens", Stop.FILTERED: "refusal"}
_DELTAS = {
    "text": ("text_delta", "text"),
    "refusal": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


class MessagesDoor(Door):
    """A client that did not ask for thinking takes the first block for the text, so it is not shown any."""

    def __init__(self, *, may_relay: bool, shows_thinking: bool) -> None:
        self.may_relay = may_relay
        self._shows_thinking = shows_thinking

    def is_whole(self, frame: JsonObject) -> bool:
        return frame.get("type") == "message"

    def shows(self, part: DraftPart) -> bool:
        return self._shows_thinking or part.kind != "reasoning"

    def body(self, answer: Answer, received: JsonObject | None) -> JsonObject:
        if received:
            return received
        shown = (part for part in answer.step.parts if _is_shown(part, self._shows_thinking))
        return _message(answer.view) | {"content": [*map(_block, shown)]} | _ending(answer.step)

    def writer(self, opening: ResponseView, *, relays: bool) -> StreamWriter:
        return _Relay() if relays else _Writer(opening, self._shows_thinking)

    def error_event(self, error: RespoolError) -> bytes:
        return _event(anthropic_error(error))

    @classmethod
    def reworded(cls, error: RespoolError) -> RespoolError:
        if error.code == Fault.OVERFLOW and _TOO_LONG not in error.message:
            error.message = f"{_TOO_LONG}. {error.message}"
        error.message = error.message.replace("`instructions`", "`system`")
        return super().reworded(error)


class _Writer:
    """Writes a draft's parts as blocks, one after another.

    A client runs a call once its block has ended, so that waits for the commit, and so does all behind it.
    """

    def __init__(self, opening: ResponseView, shows_thinking: bool) -> None:
        self._start: JsonObject | None = {"type": "message_start", "message": _message(opening)}
        self._shows_thinking = shows_thinking
        self._part = 0  # the one that is being written
        self._block = 0
        self._pieces: int | None = None  # how many of them were written, once its block has begun

    def progress(self, draft: Draft) -> bytes:
        return b"".join(map(_event, self._events(draft, is_over=False)))

    def finish(self, draft: Draft, answer: Answer) -> bytes:
        ending = {"type": "message_delta", "delta": _ending(answer.step), "usage": _usage(answer.view.usage)}
        events = [*self._events(draft, is_over=True), ending | answer.warnings, {"type": "message_stop"}]
        return b"".join(map(_event, events))

    def _events(self, draft: Draft, *, is_over: bool) -> Iterator[JsonObject]:
        if self._start:
            yield self._start
            self._start = None
        for part in draft.parts[self._part :]:
            is_hidden = part.kind == "reasoning" and not self._shows_thinking
            if (part.pieces and not is_hidden) or (is_over and part.kind == "call"):
                yield from self._write(part)
            if not is_over and (part.kind == "call" or part is draft.parts[-1]):
                return
            yield from self._close(part)

    def _write(self, part: DraftPart) -> Iterator[JsonObject]:
        if self._pieces is None:
            yield {"type": "content_block_start", "index": self._block, "content_block": _empty_block(part)}
        kind, field = _DELTAS[part.kind]
        if text := "".join(part.pieces[self._pieces :]):
            yield self._delta({"type": kind, field: text})
        self._pieces = len(part.pieces)

    def _close(self, part: DraftPart) -> Iterator[JsonObject]:
        if self._pieces is not None:
            if part.kind == "reasoning":
                yield self._delta({"type": "signature_delta", "signature": NO_SIGNATURE})
            yield {"type": "content_block_stop", "index": self._block}
            self._block += 1
        self._part, self._pieces = self._part + 1, None

    def _delta(self, delta: JsonObject) -> JsonObject:
        return {"type": "content_block_delta", "index": self._block, "delta": delta}


class _Relay:
    """Passes on a provider's events. The end of a call, and of the message, waits for the commit."""

    def __init__(self) -> None:
        self._written = 0
        self._is_in_call = False
        self._last_edge: list[JsonObject] = []  # the last start or stop of a block that was written

    def progress(self, draft: Draft) -> bytes:
        events = []
        for frame in draft.frames[self._written :]:
            kind = frame.get("type")
            if kind in ("message_delta", "message_stop") or (
                kind == "content_block_stop" and self._is_in_call
            ):
                break
            self._is_in_call |= as_object(frame.get("content_block")).get("type") == "tool_use"
            events.append(_event(frame))
            if kind in _BLOCK_EDGES:
                self._last_edge = [frame]
        self._written = draft.forget_frames(self._written + len(events))
        return b"".join(events)

    def finish(self, draft: Draft, answer: Answer) -> bytes:
        frames = [frame for frame in draft.frames[self._written :] if frame.get("type") != "message_stop"]
        if draft.cut_at:
            frames += _closing([*self._last_edge, *frames], answer)
        told = (
            frame | answer.warnings if frame.get("type") == "message_delta" else frame for frame in frames
        )
        stop = next((frame for frame in draft.frames[-1:] if frame.get("type") == "message_stop"), None)
        return b"".join(map(_event, [*told, stop or {"type": "message_stop"}]))


def _closing(frames: list[JsonObject], answer: Answer) -> Iterator[JsonObject]:
    """The events that a stream lacks because we cut it."""
    blocks = [each for each in frames if each.get("type") in _BLOCK_EDGES]
    if blocks and blocks[-1]["type"] == "content_block_start":
        yield {"type": "content_block_stop", "index": blocks[-1].get("index")}
    yield {"type": "message_delta", "delta": _ending(answer.step), "usage": _usage(answer.view.usage)}


def _message(view: ResponseView) -> JsonObject:
    return {
        "id": f"msg_{view.run.uid}",
        "type": "message",
        "role": "assistant",
        "model": view.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(view.usage),
    }


def _is_shown(part: OutputPart, shows_thinking: bool) -> bool:
    return isinstance(part, ToolCall) or (
        bool(part.text) and (shows_thinking or not isinstance(part, Reasoning))
    )


def _block(part: OutputPart) -> JsonObject:
    if isinstance(part, ToolCall):
        arguments = parse_object(part.arguments) or {}
        return {"type": "tool_use", "id": part.call_id, "name": part.name, "input": arguments}
    if isinstance(part, Reasoning):
        return {"type": "thinking", "thinking": part.text, "signature": NO_SIGNATURE}
    return {"type": "text", "text": part.text}


def _empty_block(part: DraftPart) -> JsonObject:
    if part.kind == "call":
        return {"type": "tool_use", "id": part.call_id, "name": part.name, "input": {}}
    if part.kind == "reasoning":
        return {"type": "thinking", "thinking": "", "signature": ""}
    return {"type": "text", "text": ""}


def _ending(step: AssistantMessage) -> JsonObject:
    usual = "tool_use" if step.calls else "end_turn"
    if any(isinstance(part, Refusal) for part in step.parts):
        usual = "refusal"
    return {"stop_reason": _STOP_REASONS.get(step.stop, usual), "stop_sequence": None}


def _usage(usage: Usage | None) -> JsonObject:
    """This protocol has no way to say that a count is unknown."""
    usage = usage or Usage()
    return {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }


def _event(data: JsonObject) -> bytes:
    name = "".join(as_text(data.get("type")).split())
    return b"event: %s\ndata: %s\n\n" % (name.encode(errors="replace"), dumps(data))
