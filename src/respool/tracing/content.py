"""Messages as span attributes, in the JSON of the GenAI conventions.

Each is bounded, since it is made on the event loop and a collector refuses a batch that is too large.
Attachments, their URLs and providers' signatures are never included.
"""

from collections.abc import Sequence

import orjson

from respool.history.entries import AssistantMessage, Message, Stop, ToolResult, UserMessage, text_of
from respool.history.parts import File, Image, InputPart, OutputPart, Reasoning, ToolCall
from respool.safe_json import JsonObject, parse_object
from respool.text import abridge

MAX_TEXT_CHARACTERS = 8_000
MAX_MESSAGES_BYTES = 24_000

_FINISH_REASONS = {Stop.LENGTH: "length", Stop.FILTERED: "content_filter", Stop.FAILED: "error"}


def instructions(text: str) -> str:
    return orjson.dumps([{"type": "text", "content": _short(text)}]).decode()


def input_messages(messages: Sequence[Message]) -> str:
    """The newest messages, up to the one that fills the room."""
    kept: list[bytes] = []
    room = MAX_MESSAGES_BYTES
    for message in reversed(messages):
        kept.append(orjson.dumps(_message(message)))
        room -= len(kept[-1])
        if room <= 0:
            break
    return f"[{b','.join(reversed(kept)).decode()}]"


def output_messages(message: AssistantMessage) -> str:
    return orjson.dumps([_message(message) | {"finish_reason": finish_reason(message)}]).decode()


def finish_reason(message: AssistantMessage) -> str:
    return _FINISH_REASONS.get(message.stop) or ("tool_call" if message.calls else "stop")


def arguments(call: ToolCall) -> str:
    return _short(call.arguments)


def result(result: ToolResult) -> str:
    return _short(text_of(result))


def _message(message: Message) -> JsonObject:
    if isinstance(message, ToolResult):
        response = {"type": "tool_call_response", "id": message.call_id, "response": result(message)}
        return {"role": "tool", "parts": [response]}
    parts = []
    room = MAX_MESSAGES_BYTES
    for part in message.parts:
        parts.append(orjson.dumps(_part(part)))
        room -= len(parts[-1])
        if room <= 0:
            break
    role = message.role if isinstance(message, UserMessage) else "assistant"
    return {"role": role, "parts": [orjson.Fragment(each) for each in parts]}


def _part(part: InputPart | OutputPart) -> JsonObject:
    if isinstance(part, Image | File):
        return {"type": "text", "content": f"[{part.type}]"}
    if isinstance(part, ToolCall):
        text = arguments(part)
        given = text if parse_object(text) is None else orjson.Fragment(text)
        return {"type": "tool_call", "id": part.call_id, "name": _short(part.name), "arguments": given}
    return {"type": "reasoning" if isinstance(part, Reasoning) else "text", "content": _short(part.text)}


def _short(text: str) -> str:
    return abridge(text, MAX_TEXT_CHARACTERS)
