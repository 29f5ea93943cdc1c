"""Passes on a request of Anthropic's Messages as its client wrote it, with the thinking that is still valid.

It is changed only where the model is known to refuse it.
"""

from collections.abc import Iterator

from respool.history.entries import AssistantMessage, Message, Original, ToolResult, opening_of
from respool.history.parts import Reasoning
from respool.models.dialects import Dialect
from respool.models.request import Request, Setup, Verbatim
from respool.models.wires.anthropic.encode import AnthropicEncoder, with_errors_as_text
from respool.models.wires.anthropic.thinking import NO_SIGNATURE, THINKING_TYPES, stamp_of, unsealed
from respool.models.wires.base import given, plea_for_a_call
from respool.models.wires.schemas import adapted_tools, as_adapted
from respool.models.wires.turns import NO_REPLY, WireTarget
from respool.safe_json import JsonObject, as_object, as_objects, as_text


def encode(request: Request, target: WireTarget, verbatim: Verbatim) -> bytes:
    body = verbatim.body | {"model": target.model}
    body |= _tool_changes(body, request.setup, target.dialect) | thinking_changes(body, target.dialect)
    thinking = as_object(body.get("thinking")).get("type")
    items = _merged(_originals(request, target, may_think=thinking != "disabled"))
    may_have_lost_thinking = request.revision or request.other_routes
    if thinking == "enabled" and may_have_lost_thinking and _opens_loop_without_thinking(items):
        body = _without_thinking(body)
    return target.dumps(body | {"messages": [*body["messages"], *map(_with_valid_results, items)]})


def thinking_changes(body: JsonObject, dialect: Dialect) -> JsonObject:
    """The least thinking that the model takes, if it cannot be turned off as the client asks."""
    if as_object(body.get("thinking")).get("type") != "disabled":
        return {}
    if dialect.always_thinks:
        config = {"effort": "low"} | as_object(body.get("output_config"))
        return {"thinking": {"type": "adaptive"}, "output_config": config}
    return {"thinking": {"type": "between_tools"}} if dialect.thinks_between_tools else {}


def _tool_changes(body: JsonObject, setup: Setup, dialect: Dialect) -> JsonObject:
    changes: JsonObject = {}
    if adapted := adapted_tools(setup, dialect):
        changes["tools"] = [as_adapted(tool, adapted, "input_schema") for tool in body["tools"]]
    if plea := plea_for_a_call(setup, dialect):
        changes["tool_choice"] = given(**body["tool_choice"] | {"type": "auto", "name": None})
        changes["system"] = [*_as_blocks(body.get("system") or []), *_as_blocks(plea)]
    return changes


def _with_valid_results(item: JsonObject) -> JsonObject:
    content = item["content"]
    return item if isinstance(content, str) else item | {"content": with_errors_as_text(content)}


def _as_blocks(content: str | list[JsonObject]) -> list[JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _originals(request: Request, target: WireTarget, *, may_think: bool) -> Iterator[Original]:
    messages, stamp = request.messages, stamp_of(request)
    encoder, loop_from = AnthropicEncoder(target, stamp), _open_loop_from(messages)
    for index in range(len(opening_of(messages)), len(messages)):
        message = messages[index]
        if isinstance(message, AssistantMessage):
            # A signature covers all that came before its block, so an edit voids it.
            is_valid = index >= request.unedited_from and message.route not in request.other_routes
            item = _step(message, keeps_thinking=is_valid)
            if is_valid and may_think and encoder.is_own(message):
                item = _with_thinking(item, message, None if index >= loop_from else stamp)
            yield Original(item)
        else:
            original = message.original or Original(encoder.unsent(message)[0])
            follows_result = index > 0 and isinstance(messages[index - 1], ToolResult)
            yield Original(original.item, follows_result and (original.continues or message.kind != "user"))


def _merged(originals: Iterator[Original]) -> list[JsonObject]:
    items: list[JsonObject] = []
    for each in originals:
        if each.continues:
            items[-1] = items[-1] | {"content": [*items[-1]["content"], *each.item["content"]]}
        else:
            items.append(each.item)
    return items


def _step(step: AssistantMessage, *, keeps_thinking: bool) -> JsonObject:
    assert step.original
    item = step.original.item
    blocks = as_objects(item["content"])
    kept = [
        block
        for block in blocks
        if not _is_thinking(block) or (keeps_thinking and block.get("signature") != NO_SIGNATURE)
    ]
    return item if kept == blocks else item | {"content": kept or [{"type": "text", "text": NO_REPLY}]}


def _with_thinking(item: JsonObject, step: AssistantMessage, stamp: str | None) -> JsonObject:
    """Put back what the client dropped. An open tool loop cannot do without it, so there no `stamp` is asked for."""
    blocks = _as_blocks(item["content"])
    if any(map(_is_thinking, blocks)):
        return item
    for index, part in enumerate(step.parts):
        if isinstance(part, Reasoning) and part.extra:
            block = unsealed(part, stamp or part.extra["stamp"])
            if block and _is_thinking(block):
                blocks.insert(index, block)
    return item | {"content": blocks} if any(map(_is_thinking, blocks)) else item


def _open_loop_from(messages: tuple[Message, ...]) -> int:
    """Where the steps with calls that end the conversation begin."""
    for index in reversed(range(len(messages))):
        step = messages[index]
        if isinstance(step, AssistantMessage) and not step.calls:
            return index + 1
    return 0


def _opens_loop_without_thinking(items: list[JsonObject]) -> bool:
    start = len(items)
    while start > 1 and _first_block(items[start - 1]).get("type") == "tool_result":
        start -= 2
    return start < len(items) and not _is_thinking(_first_block(items[start]))


def _without_thinking(body: JsonObject) -> JsonObject:
    """The provider refuses to think on in such a loop, and to clear thinking that is off."""
    body = {name: value for name, value in body.items() if name != "thinking"}
    if management := as_object(body.get("context_management")):
        edits = as_objects(management.get("edits"))
        others = [each for each in edits if not as_text(each.get("type")).startswith("clear_thinking")]
        body["context_management"] = management | {"edits": others}
    return body


def _first_block(item: JsonObject) -> JsonObject:
    return next(iter(as_objects(item["content"])), {})


def _is_thinking(block: JsonObject) -> bool:
    return block.get("type") in THINKING_TYPES
