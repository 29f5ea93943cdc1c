"""Times, names and content as transcripts spell them. A value of the wrong kind reads as a missing one."""

import base64
from datetime import UTC, datetime
from typing import Any

import orjson

from respool.history.images import image_of
from respool.history.parts import Image, InputPart, OutputPart, Reasoning, Text, ToolCall
from respool.safe_json import JsonObject, as_number, as_object, as_objects, as_text

_LAST_SECOND = 10**11
_LONGEST_NAME = 1000

# How the note begins that tells a recorded agent of a rewind.
REWIND_NOTE = "Since your last turn, the user had Respool change these files."


def time_of(value: Any) -> int:
    """Epoch milliseconds, from those, from seconds or from ISO 8601. 0 if it is none of them."""
    if isinstance(value, str) and value.endswith("Z"):
        return _moment_in(value)
    number = as_number(value)
    if 0 < number < _LAST_SECOND * 1000:
        return round(number * 1000 if number < _LAST_SECOND else number)
    return _moment_in(value) if isinstance(value, str) else 0


def _moment_in(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
        return max(round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000), 0)
    except (ValueError, OverflowError):
        return 0


def name_of(value: Any) -> str:
    if isinstance(value, str):
        return value[:_LONGEST_NAME]
    return str(value) if isinstance(value, int) else ""


def call_of(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    text = arguments if isinstance(arguments, str) else orjson.dumps(arguments or {}).decode()
    return ToolCall(name_of(call_id), name_of(name) or "unnamed", text)


def input_of(content: Any) -> tuple[InputPart, ...]:
    if isinstance(content, str):
        return (Text(content),)
    return tuple(map(_input_part, as_objects(content)))


def output_of(content: Any) -> tuple[OutputPart, ...]:
    if isinstance(content, str):
        return (Text(content),) if content else ()
    return tuple(filter(None, map(_output_part, as_objects(content))))


def image_in(data: str, media_type: str = "image/png") -> Image | Text:
    """The image in `data`, which is base64 or a data URL, or else a note that it is missing."""
    if data.startswith("data:"):
        header, _, data = data.partition(",")
        media_type = header.removeprefix("data:").partition(";")[0]
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        content = b""
    if content and media_type.startswith("image/"):
        return image_of(content, media_type[:100])
    return Text("[An attachment was here, and could not be imported.]")


def _input_part(block: JsonObject) -> InputPart:
    if isinstance(block.get("text"), str):
        return Text(block["text"])
    if "image" not in as_text(block.get("type")):
        return Text(f"[{name_of(block.get('type'))}]")
    held = as_object(block.get("source")) or as_object(block.get("image_url")) or block
    data = as_text(held.get("data") or held.get("url") or held.get("image_url"))
    return image_in(data, as_text(held.get("media_type") or held.get("mimeType")) or "image/png")


def _output_part(block: JsonObject) -> OutputPart | None:
    if block.get("type") in ("toolCall", "tool_use"):
        return call_of(block.get("id"), block.get("name"), block.get("arguments") or block.get("input"))
    if thought := as_text(block.get("thinking")):
        return Reasoning(thought)
    text = as_text(block.get("text") or block.get("refusal"))
    return Text(text) if text else None
