"""Passes on a request of Chat Completions as its client wrote it, with signatures that the client dropped."""

from respool.history.entries import AssistantMessage, Message, opening_of
from respool.models.dialects import Dialect
from respool.models.request import Request, Setup, Verbatim
from respool.models.wires.base import ToolOffer, automatic_caching, plea_for_a_call
from respool.models.wires.chat.encode import FOREIGN_CALL, ChatEncoder, reasoning_of, tool_fields
from respool.models.wires.chat.read import REASONING_FIELDS
from respool.models.wires.schemas import adapted_tools, as_adapted
from respool.models.wires.turns import NOTED, WireTarget
from respool.safe_json import JsonObject, as_object, as_objects

# Where providers and gateways put a signature on a message or a call.
_SIGNED_FIELDS = ("extra_content", "reasoning_details", "reasoning_opaque", "thinking_blocks")
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")


def encode(request: Request, target: WireTarget, verbatim: Verbatim) -> bytes:
    body = verbatim.body | {"model": target.model}
    if body.get("stream") and target.dialect.takes_stream_options:  # or the call could not be billed
        body["stream_options"] = as_object(body.get("stream_options")) | {"include_usage": True}
    body = _with_tools(body, request.setup, target.dialect) | thinking_changes(body, target.dialect)
    messages = request.messages[len(opening_of(request.messages)) :]
    body["messages"] = [*body["messages"], *_items(messages, ChatEncoder(target), request.other_routes)]
    caching = automatic_caching(target.dialect)
    return target.dumps(caching | body if caching and not _has_cache_marker(body) else body)


def thinking_changes(body: JsonObject, dialect: Dialect) -> JsonObject:
    """The least thinking that the model takes, if it cannot be turned off as the client asks."""
    is_refused = dialect.always_thinks and body.get("reasoning_effort") == "none"
    return {"reasoning_effort": "low"} if is_refused else {}


def _with_tools(body: JsonObject, setup: Setup, dialect: Dialect) -> JsonObject:
    plea = plea_for_a_call(setup, dialect)
    if plea:
        body = body | {"messages": [*body["messages"], {"role": "system", "content": plea}]}
    is_choice_ignored = not dialect.obeys_tool_choice and setup.options.tool_choice not in (None, "auto")
    if setup.tools and (plea or is_choice_ignored or not dialect.calls_in_parallel):
        others = {name: value for name, value in body.items() if name not in _TOOL_FIELDS}
        return others | tool_fields(ToolOffer.of(setup, dialect))
    adapted = adapted_tools(setup, dialect)
    if not adapted or not body.get("tools"):
        return body
    tools = [
        tool | {"function": as_adapted(tool["function"], adapted, "parameters")}
        if tool.get("function")
        else tool
        for tool in body["tools"]
    ]
    return body | {"tools": tools}


def _has_cache_marker(body: JsonObject) -> bool:
    """A client that sets its own may have used all four, or another lifetime."""
    parts = [part for message in body["messages"] for part in as_objects(message.get("content"))]
    return any(
        "cache_control" in each for each in (*as_objects(body.get("tools")), *body["messages"], *parts)
    )


def _items(
    messages: tuple[Message, ...], encoder: ChatEncoder, other_routes: frozenset[str]
) -> list[JsonObject]:
    """A tool message holds only text, so what `unsent` adds to one is left out."""
    items: list[JsonObject] = []
    dialect, follows_ours = encoder.target.dialect, False
    edits_any_step = (
        dialect.fills_reasoning_content or dialect.needs_thought_signature or not dialect.takes_extras_back
    )
    for message in messages:
        if follows_ours and message.kind == "user" and dialect.alternates:
            items += encoder.assistant(NOTED)
        if not isinstance(message, AssistantMessage):
            items.append(message.original.item if message.original else encoder.unsent(message)[0])
        elif message.original and not (message.route or edits_any_step):
            items.append(message.original.item)
        else:
            items.append(_step(message, encoder, is_foreign=message.route in other_routes))
        follows_ours = message.kind == "user" and message.original is None
    return items


def _step(step: AssistantMessage, encoder: ChatEncoder, *, is_foreign: bool) -> JsonObject:
    assert step.original
    item, dialect, is_own = step.original.item, encoder.target.dialect, encoder.is_own(step)
    if is_own:
        item = _with_signatures(item, step.extra)
    elif is_foreign:
        item = _without_signatures(item)
    if not dialect.takes_extras_back:  # clients send back the reasoning that any model showed them
        item = {name: value for name, value in item.items() if name not in REASONING_FIELDS}
    if dialect.fills_reasoning_content and item.get("reasoning_content") is None:
        item = item | {"reasoning_content": reasoning_of(step)}
    calls = as_objects(item.get("tool_calls"))
    if not calls:
        return item
    if is_own:
        calls = [_with_signatures(sent, call.extra) for sent, call in zip(calls, step.calls, strict=False)]
    elif is_foreign:
        calls = [*map(_without_signatures, calls)]
    if dialect.needs_thought_signature and not calls[0].get("extra_content"):
        calls[0] = calls[0] | {"extra_content": FOREIGN_CALL}
    return item | {"tool_calls": calls}


def _without_signatures(item: JsonObject) -> JsonObject:
    return {name: value for name, value in item.items() if name not in _SIGNED_FIELDS}


def _with_signatures(item: JsonObject, received: JsonObject | None) -> JsonObject:
    if not received:
        return item
    return item | {name: received[name] for name in _SIGNED_FIELDS if name in received and not item.get(name)}
