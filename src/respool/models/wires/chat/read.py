"""Reads a reply of Chat Completions. Servers are sloppy about ids, indexes, finish reasons and empty frames."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from respool.history.entries import Stop
from respool.history.usage import Usage
from respool.models.draft import MAX_PARTS, Draft, DraftPart
from respool.models.errors import Fault, ModelError, classify
from respool.models.request import Request
from respool.models.wires.base import cost_of, is_repeat, namesakes, other_fields, terms_of
from respool.models.wires.finish import WINDOW_FULL, failure, stop_for
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text, cleaned, parse_object

REASONING_FIELDS = ("reasoning_content", "reasoning")

_PLAIN_FIELDS = {"role", "content"}
_KNOWN_FIELDS = {"role", "content", "refusal", "tool_calls", "function_call", "index", *REASONING_FIELDS}
_KNOWN_CALL_FIELDS = {"index", "id", "type", "function", "custom"}


@dataclass(slots=True)
class _PartialCall:
    """A tool call as its fragments arrive. It joins the draft once it has a name; until then they wait here.

    One with the id and name of an earlier call is held back until its arguments show that it is not a repeat.
    """

    index: object
    provider_id: str
    part: DraftPart | None = None
    held_name: str = ""
    held_fragments: list[JsonObject] = field(default_factory=list)
    early_arguments: str = ""
    extra: JsonObject = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.part.name if self.part else self.held_name

    @property
    def is_whole(self) -> bool:
        return parse_object(self.part.text if self.part else self.early_arguments) is not None


class ChatReader:
    def __init__(self, draft: Draft, request: Request) -> None:
        verbatim = request.setup.verbatim_on("chat")
        self._has_choices = verbatim is not None and as_count(verbatim.body.get("n")) > 1
        self._draft = draft
        self._calls: list[_PartialCall] = []
        self._reasons: list[str] = []
        # For a client that gets the frames: the fragments that it is yet to get, and the indexes of repeats.
        self._to_pass_on: list[JsonObject] = []
        self._dropped_indexes: list[int] = []

    def read(self, frame: JsonObject) -> None:
        """Of several choices, the first is the answer."""
        choices = as_objects(frame.get("choices"))
        choice = next((each for each in choices if not (self._has_choices and each.get("index"))), {})
        self._draft.terms = terms_of(frame, self._draft.terms)
        if usage := frame.get("usage") or choice.get("usage"):
            self._read_usage(as_object(usage))
        if frame.get("error") or choice.get("error") or frame.get("object") == "error":
            raise classify(None, choice if choice.get("error") else frame)
        # Some servers repeat the whole message in the last frame of a stream.
        whole = None if "delta" in choice or self._draft.parts else choice.get("message")
        delta = as_object(choice.get("delta") or whole)
        self._read_delta(delta)
        if choice.get("finish_reason") or whole:
            self._settle_held(is_over=True)
        if self._to_pass_on or as_objects(delta.get("tool_calls")):
            choice["message" if whole else "delta"] = delta | {"tool_calls": self._passed_on() or None}
        self._read_finish(choice)

    def _read_finish(self, choice: JsonObject) -> None:
        """A failure is raised only at the end, since the usage comes after it."""
        if reason := as_text(choice.get("finish_reason")):
            if reason.lower() == WINDOW_FULL:
                raise ModelError(Fault.OVERFLOW, f"it finished with {WINDOW_FULL!r}")
            self._reasons += filter(None, [reason, as_text(choice.get("native_finish_reason"))])
            self._draft.stop = stop_for(self._reasons, self._draft)

    def end(self, *, saw_done: bool) -> None:
        self._settle_held(is_over=True)
        if self._to_pass_on and self._draft.frames:
            choice = {"index": 0, "delta": {"tool_calls": self._passed_on()}, "finish_reason": None}
            self._draft.frames.append(self._draft.frames[-1] | {"choices": [choice], "usage": None})
        for call in self._calls:
            if call.part is None and (call.early_arguments or call.provider_id):
                self._name(call, "unnamed")
        if self._reasons:
            self._draft.stop = stop_for(self._reasons, self._draft)
            if self._draft.stop is None:
                raise failure(self._reasons)
        calls = [call.part for call in self._calls if call.part]
        calls_are_whole = all(parse_object(call.text or "{}") is not None for call in calls)
        if self._draft.stop is None and saw_done and self._draft.parts and calls_are_whole:
            self._draft.stop = Stop.DONE

    def _read_usage(self, usage: JsonObject) -> None:
        prompt, output = as_count(usage.get("prompt_tokens")), as_count(usage.get("completion_tokens"))
        if not prompt and not output:
            return
        details = as_object(usage.get("prompt_tokens_details"))
        read = as_count(
            details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
        )
        written = as_count(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"))
        reasoning = as_count(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens"))
        # Some providers leave reasoning out of the completion count, and in the total.
        output = max(output, as_count(usage.get("total_tokens")) - prompt)
        self._draft.cost_usd = cost_of(usage)
        self._draft.usage = Usage(max(0, prompt - read - written), read, written, output, reasoning)

    def _read_delta(self, delta: JsonObject) -> None:
        if delta.keys() <= _PLAIN_FIELDS:  # as nearly every frame is
            self._read_content(delta.get("content"))
            return
        self._read_reasoning(delta)
        self._read_content(delta.get("content"))
        self._draft.write("refusal", as_text(delta.get("refusal")))
        for fragment in as_objects(delta.get("tool_calls")):
            call = self._read_call(fragment)
            (call.held_fragments if call.held_name else self._to_pass_on).append(fragment)
        if as_object(delta.get("function_call")):
            self._read_call({"function": delta["function_call"]})
        _keep_unknown(self._draft.extra, delta, _KNOWN_FIELDS)

    def _read_reasoning(self, delta: JsonObject) -> None:
        """Absent, null and empty stay apart, since some providers want back exactly what they sent."""
        extra, text = self._draft.extra, ""
        for name in REASONING_FIELDS:
            if piece := as_text(delta.get(name)):
                extra[name] = True
                text = text or piece
            elif name in delta and extra.get(name) is None:
                extra[name] = "" if delta[name] == "" else None
        self._draft.write("reasoning", text)

    def _read_content(self, content: Any) -> None:
        self._draft.write("text", as_text(content))
        for block in as_objects(content):
            thoughts = as_objects(block.get("thinking"))
            self._draft.write("reasoning", "".join(as_text(each.get("text")) for each in thoughts))
            self._draft.write("text", as_text(block.get("text")))

    def _read_call(self, fragment: JsonObject) -> _PartialCall:
        function = as_object(fragment.get("function") or fragment.get("custom"))
        name = as_text(function.get("name"))
        arguments = _arguments(function.get("arguments", function.get("input")))
        provider_id = str(fragment.get("id") or "")
        call = self._continued(fragment.get("index"), provider_id, name, arguments)
        if call is None:
            if len(self._calls) > MAX_PARTS:  # those without a name are no parts yet
                self._draft.abandon(f"{MAX_PARTS:,} parts")
            self._settle_held(is_over=False)
            call = _PartialCall(fragment.get("index"), provider_id)
            self._calls.append(call)
        call.provider_id = call.provider_id or provider_id
        _keep_unknown(call.extra, fragment, _KNOWN_CALL_FIELDS)
        if call.part is None:
            call.early_arguments += arguments
            if name and namesakes(self._draft, call.provider_id, name):
                call.held_name = name
            elif name and not call.held_name:
                self._name(call, name)
        else:
            call.part.provider_id = cleaned(call.provider_id) or None
            if name and name != call.part.name and not call.part.pieces:
                call.part.name += cleaned(name)
            self._draft.append(call.part, arguments)
        return call

    def _settle_held(self, *, is_over: bool) -> None:
        """Drop each held call that repeats an earlier one, and let the others join the draft."""
        for call in [each for each in self._calls if each.held_name and (is_over or each.is_whole)]:
            if is_repeat(self._draft, call.provider_id, call.held_name, call.early_arguments):
                self._calls = [each for each in self._calls if each is not call]
                if isinstance(call.index, int) and all(each.index != call.index for each in self._calls):
                    self._dropped_indexes.append(call.index)
            else:
                self._name(call, call.held_name)
                self._to_pass_on += call.held_fragments
                call.held_name = ""

    def _passed_on(self) -> list[JsonObject]:
        """Clients take an index for a place in a list, so a repeat must leave no gap."""
        fragments, self._to_pass_on = self._to_pass_on, []
        for fragment in fragments:
            if isinstance(fragment.get("index"), int):
                fragment["index"] -= sum(index < fragment["index"] for index in self._dropped_indexes)
        return fragments

    def _continued(self, index: object, provider_id: str, name: str, arguments: str) -> _PartialCall | None:
        """The call that a fragment adds to, or None if it starts one. Either of id and index may lie."""
        at_index = [call for call in self._calls if index is None or call.index == index]
        with_id = [call for call in at_index if provider_id and call.provider_id == provider_id]
        unlabelled = [] if name or provider_id else self._calls
        call = next(reversed(with_id or at_index or unlabelled), None)
        if call is None or not call.name or not name:
            return call
        if provider_id and call.provider_id and provider_id != call.provider_id:
            return None
        starts_anew = name != call.name or arguments.startswith("{")
        return None if starts_anew and call.is_whole else call

    def _name(self, call: _PartialCall, name: str) -> None:
        call.part = self._draft.begin_call(name, call.provider_id or None)
        call.part.extra = call.extra
        self._draft.append(call.part, call.early_arguments)


def _arguments(value: Any) -> str:
    return orjson.dumps(cleaned(value)).decode() if isinstance(value, dict) else as_text(value)


def _keep_unknown(kept: JsonObject, delta: JsonObject, known: set[str]) -> None:
    for name, value in other_fields(delta, *known).items():
        kept[name] = _merged(kept.get(name), value)


def _merged(old: Any, new: Any) -> Any:
    """Join two pieces of a field whose meaning we do not know. A label that each frame repeats stays single."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        old = old.copy()  # it is part of a frame, which may yet be passed on
        for item in new:
            if old and _continues(old[-1], item):
                old[-1] = _continued_block(old[-1], item)
            else:
                old.append(item)
        return old
    if isinstance(old, str) and isinstance(new, str) and old != new:
        return old + new
    return old if new is None else new


def _continues(block: Any, piece: Any) -> bool:
    """Gateways stream `reasoning_details` as pieces of numbered blocks, and want whole blocks back."""
    is_text = as_object(block).get("type") in ("reasoning.text", "reasoning.summary")
    return is_text and all(block.get(name) == as_object(piece).get(name) for name in ("type", "index"))


def _continued_block(block: JsonObject, piece: JsonObject) -> JsonObject:
    names = [name for name in ("text", "summary") if name in piece]
    texts = {name: as_text(block.get(name)) + as_text(piece[name]) for name in names}
    return block | {name: value for name, value in piece.items() if value} | texts
