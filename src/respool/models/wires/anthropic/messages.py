"""Requests: the conversation."""

from collections.abc import Iterator, Sequence

from respool.history.entries import AssistantMessage, Message
from respool.history.parts import File, InputPart, OutputPart, Reasoning, Text, ToolCall
from respool.models.wires.anthropic.thinking import THINKING_TYPES, unsealed
from respool.models.wires.base import given, in_base64
from respool.models.wires.turns import NO_REPLY, TurnEncoder, WireResult, WireTarget, valid_arguments
from respool.safe_json import JsonObject, parse_object
from respool.text import is_blank


class AnthropicEncoder(TurnEncoder):
    call_id_pattern = r"[\w-]{1,64}"

    def __init__(self, target: WireTarget, stamp: str) -> None:
        super().__init__(target)
        self._stamp = stamp
        self.variant = (target, stamp)

    def user(self, parts: tuple[InputPart, ...]) -> list[JsonObject]:
        return [{"role": "user", "content": [*map(_input_block, parts)]}]

    def assistant(self, message: AssistantMessage) -> list[JsonObject]:
        is_own = self.is_own(message)
        # Results must come directly behind their calls, and other models also write after a call.
        parts = message.parts if is_own else sorted(message.parts, key=lambda part: part.type == "call")
        blocks = [block for part in parts if (block := self._block(part, is_own))]
        if not blocks or blocks[-1].get("type") in THINKING_TYPES:
            blocks.append({"type": "text", "text": NO_REPLY})
        return [{"role": "assistant", "content": blocks}]

    def results(self, results: list[WireResult]) -> list[JsonObject]:
        return [{"role": "user", "content": [*map(_result_block, results)]}]

    def is_in_loop_without_thinking(self, messages: Sequence[Message]) -> bool:
        return not all(map(self._opens_with_thinking, _loop_openers(messages)))

    def _opens_with_thinking(self, step: AssistantMessage) -> bool:
        first = step.parts[0]
        block = self.is_own(step) and isinstance(first, Reasoning) and unsealed(first, self._stamp)
        return isinstance(block, dict) and block.get("type") in THINKING_TYPES

    def _block(self, part: OutputPart, is_own: bool) -> JsonObject | None:
        if isinstance(part, Reasoning):
            return unsealed(part, self._stamp) if is_own else None
        extra = part.extra or {} if is_own and isinstance(part, Text | ToolCall) else {}
        if isinstance(part, ToolCall):
            arguments = parse_object(valid_arguments(part))
            call = {"id": self.wire_id(part), "name": self.wire_name(part), "input": arguments}
            return {"type": "tool_use"} | call | extra
        return None if is_blank(part.text) else {"type": "text", "text": part.text} | extra


def _loop_openers(messages: Sequence[Message]) -> Iterator[AssistantMessage]:
    """The steps that the open tool loop may be said to begin with: a user who cuts in need not end it."""
    for index in reversed(range(len(messages))):
        if isinstance(step := messages[index], AssistantMessage):
            if not step.calls:
                return
            if index == 0 or messages[index - 1].kind != "tool_result":
                yield step


def _input_block(part: InputPart) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, File) and part.blob and part.media_type != "application/pdf":
        return {"type": "text", "text": part.text}
    kind = "document" if isinstance(part, File) else "image"
    if part.blob is None:
        return {"type": kind, "source": {"type": "url", "url": part.url}}
    source = {"type": "base64", "media_type": part.media_type, "data": in_base64(part.blob)}
    return {"type": kind, "source": source}


def _result_block(result: WireResult) -> JsonObject:
    content = [*map(_input_block, result.parts)]
    return given(
        type="tool_result", tool_use_id=result.wire_id, content=content, is_error=result.is_error or None
    )
