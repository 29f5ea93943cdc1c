"""Checks responses and events against the SDK's types, and against the Open Responses specification.

The specification is not part of this project. It is used if RESPOOL_TEST_SPEC names its OpenAPI file.
"""

import functools
import json
import os
import re
from pathlib import Path

import jsonschema
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

SPEC = os.environ.get("RESPOOL_TEST_SPEC")

_BODIES = (
    r"content_part\.added (output_text\.delta )+output_text\.done content_part\.done",
    r"content_part\.added (refusal\.delta )+refusal\.done content_part\.done",
    r"reasoning_summary_part\.added (reasoning_summary_text\.delta )+reasoning_summary_text\.done "
    r"reasoning_summary_part\.done",
    r"(function_call_arguments\.delta )+function_call_arguments\.done",
    r"(custom_tool_call_input\.delta )+custom_tool_call_input\.done",
    r"(mcp_call_arguments\.delta )+mcp_call_arguments\.done mcp_call\.(completed|failed)",
)
_ITEM = rf"output_item\.added (({'|'.join(_BODIES)}) )?output_item\.done "
# The specification has no other items or tools. For the rest, the SDK's types are the contract.
_SPECIFIED = ("message", "function_call", "function_call_output", "reasoning", "compaction", "function")
_UNSPECIFIED_EVENTS = ("response.custom_tool_call", "response.mcp_call")
_UNFINISHED_ITEM = r"(output_item\.added (\S+\.(added|delta) )*)?"
_ORDER = re.compile(
    rf"created (queued )?in_progress ({_ITEM})*(completed|incomplete|{_UNFINISHED_ITEM}error failed)"
)

# Fields of which the specification fixes the type and nothing else.
_ONLY_TYPED = re.compile(
    r"id|\w+_id|\w+_at|(input|output|total|cached)_tokens|text|delta|sequence_number|encrypted_content"
)
_valid_outlines = set()


def check_response(response):
    Response.model_validate(response)
    check_against_spec("ResponseResource", response)
    return response


def read_events(stream):
    """The events of a whole SSE body, once their framing, types, order and content have been checked."""
    *frames, done, rest = re.sub(r"(?m)^:.*\n", "", stream).split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    return check_events([_read_frame(frame) for frame in frames])


def check_events(events):
    for event in events:
        _event_type().validate_python(event)
        check_against_spec(event["type"], event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    order = " ".join(event["type"].removeprefix("response.") for event in events)
    assert _ORDER.fullmatch(order), order
    _check_items(events)
    return events


def check_against_spec(name, value):
    """Validating is slow, so a value is passed over if it differs from a valid one only where anything goes."""
    if name.startswith(_UNSPECIFIED_EVENTS) or value.get("item", {}).get("type", "message") not in _SPECIFIED:
        return
    value = value | {"response": _specified(value["response"])} if "response" in value else _specified(value)
    if SPEC and (outline := (name, json.dumps(_outline(value)))) not in _valid_outlines:
        _validator(name).validate(value)
        _valid_outlines.add(outline)


def _specified(response):
    if "tools" not in response:
        return response
    kept = {
        name: [each for each in response[name] if each["type"] in _SPECIFIED] for name in ("output", "tools")
    }
    is_plain = len(kept["tools"]) == len(response["tools"])
    return response | kept | ({} if is_plain else {"tool_choice": "auto"})


def _outline(value, field=""):
    if isinstance(value, dict):
        return {name: _outline(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_outline(each) for each in value]
    return type(value).__name__ if _ONLY_TYPED.fullmatch(field) else value


def _read_frame(frame):
    name, data = re.fullmatch(r"event: (\S+)\ndata: ([^\n]+)", frame).groups()
    event = json.loads(data)
    assert event["type"] == name
    return event


def _check_items(events):
    """Each item that was streamed is the one in the final response, and its deltas add up to its text."""
    output, streamed = events[-1]["response"]["output"], ""
    for event in events:
        if "item_id" in event:
            assert event["item_id"] == output[event["output_index"]]["id"]
        if event["type"].endswith(".delta"):
            streamed += event["delta"]
        elif event["type"].endswith(".done") and (
            field := event.keys() & {"text", "arguments", "refusal", "input"}
        ):
            assert event[field.pop()] == streamed
            streamed = ""
        elif event["type"] == "response.output_item.done":
            assert event["item"] == output[event["output_index"]]


@functools.cache
def _event_type():
    return TypeAdapter(ResponseStreamEvent)


@functools.cache
def _schemas():
    schemas = json.loads(Path(SPEC).read_text())["components"]["schemas"]
    # Where the two disagree, we follow the SDK: an echoed JSON schema is not null, and there are more efforts.
    schemas["JsonSchemaResponseFormat"]["properties"]["schema"] = {"type": "object"}
    schemas["ReasoningEffortEnum"]["enum"] += ["minimal", "max"]
    return schemas


@functools.cache
def _validator(name):
    """`name` is that of a schema, or the type of an event."""
    schemas = _schemas()
    if name not in schemas:
        events = (each for each in schemas if each.endswith("StreamingEvent"))
        [name] = (each for each in events if schemas[each]["properties"]["type"]["enum"] == [name])
    return jsonschema.Draft202012Validator(
        {"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas}}
    )
