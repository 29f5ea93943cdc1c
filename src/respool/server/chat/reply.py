"""A reply of Chat Completions: written from a model's step, or passed on from a provider that speaks it too."""

from collections.abc import Iterator
from itertools import takewhile

from respool.errors import RespoolError
from respool.history.entries import AssistantMessage, Stop
from respool.history.ids import new_uid
from respool.history.parts import Reasoning, Refusal, Text
from respool.history.usage import Usage
from respool.models.draft import Draft, DraftPart
from respool.safe_json import JsonObject, as_object, as_objects, as_text
from respool.server.http.answering import Answer, Door, StreamWriter, dumps
from respool.server.http.errors import error_fields
from respool.sessions.responses.stored import ResponseView

_DONE = b"data: [DONE]\n\n"
_TEXT_FIELDS = {"text": "content", "refusal": "refusal", "reasoning": "reasoning_content"}
_FINISH_REASONS = {Stop.LENGTH: "length", Stop.FILTERED: "content_filter"}


class ChatDoor(Door):
    def __init__(self, *, may_relay: bool, streams_usage: bool) -> None:
        self.may_relay = may_relay
        self._streams_usage = streams_usage

    def is_whole(self, frame: JsonObject) -> bool:
        return any(
            "message" in choice and "delta" not in choice for choice in as_objects(frame.get("choices"))
        )

    def body(self, answer: Answer, received: JsonObject | None) -> JsonObject:
        if received:
            _CallMender().mend(received, "message")
            return received
        choice = {"index": 0, "message": _message(answer.step), "logprobs": None}
        choices = [choice | {"finish_reason": _finish_reason(answer.step)}]
        usage = answer.view.usage and _usage(answer.view.usage)
        return _envelope(answer.view, "chat.completion") | {"choices": choices, "usage": usage}

    def writer(self, opening: ResponseView, *, relays: bool) -> StreamWriter:
        return _Relay(self._streams_usage) if relays else _Writer(opening, self._streams_usage)

    def error_event(self, error: RespoolError) -> bytes:
        return _event({"error": error_fields(error)})


class _Writer:
    """Writes a draft's new pieces as chunks."""

    def __init__(self, opening: ResponseView, streams_usage: bool) -> None:
        self._envelope = _envelope(opening, "chat.completion.chunk")
        self._streams_usage = streams_usage
        self._has_begun = False
        self._written: dict[int, int] = {}  # how many pieces of each part

    def progress(self, draft: Draft) -> bytes:
        return self._chunks(draft, is_over=False)

    def finish(self, draft: Draft, answer: Answer) -> bytes:
        events = self._chunks(draft, is_over=True)
        events += _event(self._chunk({}, _finish_reason(answer.step)) | answer.warnings)
        if self._streams_usage and answer.view.usage:
            events += _event(self._envelope | {"choices": [], "usage": _usage(answer.view.usage)})
        return events + _DONE

    def _chunks(self, draft: Draft, *, is_over: bool) -> bytes:
        return b"".join(_event(self._chunk(delta)) for delta in self._deltas(draft, is_over=is_over))

    def _deltas(self, draft: Draft, *, is_over: bool) -> Iterator[JsonObject]:
        if not self._has_begun:
            self._has_begun = True
            yield {"role": "assistant", "content": ""}
        calls = 0
        for index, part in enumerate(draft.parts):
            is_new = index not in self._written
            text = "".join(part.pieces[self._written.get(index, 0) :])
            # A call waits for its arguments, since until then its name may still grow.
            if part.kind == "call" and (text or (is_new and is_over)):
                yield {"tool_calls": [{"index": calls} | _fragment(part, text or "{}", is_new=is_new)]}
            elif text:
                yield {_TEXT_FIELDS[part.kind]: text}
            if text:
                self._written[index] = len(part.pieces)
            calls += part.kind == "call"

    def _chunk(self, delta: JsonObject, finish_reason: str | None = None) -> JsonObject:
        return self._envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


class _Relay:
    """Passes on a provider's chunks. The usage is among them for our ledger, whether or not the client asked."""

    def __init__(self, streams_usage: bool) -> None:
        self._streams_usage = streams_usage
        self._mender = _CallMender()
        self._written = 0

    def progress(self, draft: Draft) -> bytes:
        events = self._pass_on(list(takewhile(_goes_on, draft.frames[self._written :])))
        self._written = draft.forget_frames(self._written)
        return events

    def finish(self, draft: Draft, answer: Answer) -> bytes:
        frames = draft.frames[self._written :]
        if all(map(_goes_on, frames)):  # some servers end without a reason, which clients take for a cut
            choice = {"index": 0, "delta": {}, "finish_reason": _finish_reason(answer.step)}
            frames.append(_envelope(answer.view, "chat.completion.chunk") | {"choices": [choice]})
        next(frame for frame in frames if not _goes_on(frame)).update(answer.warnings)
        return self._pass_on(frames) + _DONE

    def _pass_on(self, frames: list[JsonObject]) -> bytes:
        self._written += len(frames)
        wanted = [
            each for each in frames if self._streams_usage or each.get("choices") or not each.get("usage")
        ]
        for frame in wanted:
            self._mender.mend(frame, "delta")
        return b"".join(map(_event, wanted))


class _CallMender:
    """Gives each of a provider's calls an id of its own and, in a stream, an index. Some servers do neither."""

    def __init__(self) -> None:
        self._ids: dict[object, dict[object, str]] = {}  # by choice, and by call

    def mend(self, frame: JsonObject, holder: str) -> None:
        for choice in as_objects(frame.get("choices")):
            ids = self._ids.setdefault(str(choice.get("index")), {})
            for call in as_objects(as_object(choice.get(holder)).get("tool_calls")):
                self._mend_call(call, ids, is_streamed=holder == "delta")

    def _mend_call(self, call: JsonObject, ids: dict[object, str], *, is_streamed: bool) -> None:
        has_name = bool(as_object(call.get("function") or call.get("custom")).get("name"))
        if is_streamed and not isinstance(call.get("index"), int):
            call["index"] = max(len(ids) - (not has_name), 0)
        place = call["index"] if is_streamed else len(ids)
        if place not in ids:
            given = as_text(call.get("id"))
            call["id"] = ids[place] = given if given and given not in ids.values() else f"call_{new_uid()}"


def _goes_on(frame: JsonObject) -> bool:
    return not any(choice.get("finish_reason") for choice in as_objects(frame.get("choices")))


def _fragment(call: DraftPart, arguments: str, *, is_new: bool) -> JsonObject:
    if not is_new:
        return {"function": {"arguments": arguments}}
    return {"id": call.call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _envelope(view: ResponseView, kind: str) -> JsonObject:
    run = view.run
    return {
        "id": f"chatcmpl-{run.uid}",
        "object": kind,
        "created": run.created_at // 1000,
        "model": view.model,
    }


def _message(step: AssistantMessage) -> JsonObject:
    def joined(kind: type[Text | Refusal | Reasoning]) -> str:
        return "".join(part.text for part in step.parts if isinstance(part, kind))

    refusal = joined(Refusal) or None
    text = joined(Text) or (None if step.calls or refusal else "")
    message: JsonObject = {"role": "assistant", "content": text, "refusal": refusal}
    if reasoning := joined(Reasoning):
        message["reasoning_content"] = reasoning
    if step.calls:
        message["tool_calls"] = [
            {
                "id": call.call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in step.calls
        ]
    return message


def _finish_reason(step: AssistantMessage) -> str:
    return _FINISH_REASONS.get(step.stop, "tool_calls" if step.calls else "stop")


def _usage(usage: Usage) -> JsonObject:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


def _event(data: JsonObject) -> bytes:
    return b"data: %s\n\n" % dumps(data)
