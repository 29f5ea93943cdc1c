"""Encodes a request for Anthropic's Messages."""

from collections.abc import Iterator, Sequence

from respool.history.entries import AssistantMessage, Message
from respool.history.parts import File, InputPart, OutputPart, Reasoning, Text, ToolCall
from respool.long_json import Base64
from respool.models.dialects import Dialect
from respool.models.request import Options, Request, ToolSpec
from respool.models.wires.anthropic.thinking import THINKING_TYPES, stamp_of, system_prompt, unsealed
from respool.models.wires.base import (
    CACHED,
    ToolOffer,
    effort_of,
    end_user,
    given,
    must_call,
    optional,
    paragraphs,
    parameters_of,
    plea_for_a_call,
    sampling,
)
from respool.models.wires.turns import NO_REPLY, TurnEncoder, WireResult, WireTarget, splice, valid_arguments
from respool.safe_json import JsonObject, as_objects, parse_object
from respool.text import is_blank

_CHOICES = {None: "auto", "auto": "auto", "required": "any"}
_TIERS = {"auto": "auto", "default": "standard_only"}
_MIN_BUDGET = 1024
_BUDGETS = {"minimal": _MIN_BUDGET, "low": 2048, "medium": 8192, "high": 16384}
_MAX_BUDGET = 32768


def encode(request: Request, target: WireTarget) -> bytes:
    options, dialect = request.setup.options, target.dialect
    messages = AnthropicEncoder(target, stamp_of(request))
    limit = options.max_output_tokens or min(request.output_room, dialect.output_cap or request.output_room)
    if dialect.thinks_on_a_budget:
        thinking, effort = _budgeted(request, limit, messages), None
    else:
        thinking, effort = _adaptive(options, dialect)
    system = paragraphs(system_prompt(request), plea_for_a_call(request.setup, dialect))
    head = given(
        model=target.model,
        stream=True,
        max_tokens=limit,
        thinking=thinking,
        output_config=given(effort=effort, format=_format(options)) or None,
        **({} if thinking and thinking["type"] != "disabled" else _sampling(options, dialect)),
        **_extras(options, dialect),
        **_tools(ToolOffer.of(request.setup, dialect)),
        system=system and [{"type": "text", "text": system}],
    )
    older, newest = messages.encode(request)
    if dialect.takes_cache_markers:
        _mark_for_caching(head, newest[-1], dialect)
    return splice(target, head, "messages", [], older, newest)


def _mark_for_caching(head: JsonObject, last_message: JsonObject, dialect: Dialect) -> None:
    """Mark the end of what sessions share, and the end of this one. The provider moves that marker if it can."""
    if shared := head.get("system") or head.get("tools"):
        shared[-1].update(CACHED)
    marked = head if dialect.caches_automatically else last_message["content"][-1]
    marked.update(CACHED)


def _adaptive(options: Options, dialect: Dialect) -> tuple[JsonObject | None, str | None]:
    """The `thinking` field and the effort level, for a model that decides for itself how long to think."""
    effort = effort_of(options, dialect)
    if effort is None:
        return None, None
    if effort == "none":
        return {"type": "between_tools" if dialect.thinks_between_tools else "disabled"}, None
    return {"type": "adaptive", "display": "summarized"}, "low" if effort == "minimal" else effort


def _budgeted(request: Request, limit: int, messages: "AnthropicEncoder") -> JsonObject | None:
    """The `thinking` field for an older model, which does not think where that would be refused."""
    options = request.setup.options
    if options.effort is None or options.effort == "none":
        return None
    budget = min(_BUDGETS.get(options.effort, _MAX_BUDGET), limit * 3 // 4)
    if budget < _MIN_BUDGET or must_call(options) or messages.is_in_loop_without_thinking(request.messages):
        return None
    return {"type": "enabled", "budget_tokens": budget}


def _sampling(options: Options, dialect: Dialect) -> JsonObject:
    """Claude takes only one of `temperature` and `top_p`, and no temperature above 1."""
    fields = sampling(options, dialect)
    if "temperature" in fields:
        fields = {"temperature": min(fields["temperature"], 1)}
    return fields | optional(dialect, top_k=options.top_k if dialect.takes_sampling else None)


def _extras(options: Options, dialect: Dialect) -> JsonObject:
    """Claude refuses a stop sequence that is only white space."""
    user = end_user(options)
    return optional(
        dialect,
        stop_sequences=[each for each in options.stop or () if not is_blank(each)] or None,
        service_tier=_TIERS.get(options.service_tier or ""),
        metadata={"user_id": user} if user else None,
    )


def _format(options: Options) -> JsonObject | None:
    wanted = options.format
    if wanted and wanted.type == "json_schema":
        return {"type": "json_schema", "schema": wanted.schema}
    return None


def _tools(offer: ToolOffer) -> JsonObject:
    return {"tools": [*map(_tool, offer.tools)], "tool_choice": _choice(offer)} if offer.tools else {}


def _choice(offer: ToolOffer) -> JsonObject:
    if offer.choice == "none":
        return {"type": "none"}
    choice = {"type": "tool", "name": offer.forced} if offer.forced else {"type": _CHOICES[offer.choice]}
    return choice | ({"disable_parallel_tool_use": True} if offer.parallel is False else {})


def _tool(tool: ToolSpec) -> JsonObject:
    schema = {"type": "object"} | parameters_of(tool)
    strict = tool.strict or None
    return given(name=tool.name, description=tool.description, input_schema=schema, strict=strict)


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
        blocks = list(filter(None, (self._block(part, is_own) for part in parts)))
        if not blocks or blocks[-1].get("type") in THINKING_TYPES:
            blocks.append({"type": "text", "text": NO_REPLY})
        return [{"role": "assistant", "content": blocks}]

    def results(self, results: list[WireResult]) -> list[JsonObject]:
        return [{"role": "user", "content": with_errors_as_text([*map(_result_block, results)])}]

    def is_in_loop_without_thinking(self, messages: Sequence[Message]) -> bool:
        return not all(map(self._opens_with_thinking, _loop_openers(messages)))

    def _opens_with_thinking(self, step: AssistantMessage) -> bool:
        first = step.parts[0]
        block = self.is_own(step) and isinstance(first, Reasoning) and unsealed(first, self._stamp)
        return isinstance(block, dict) and block.get("type") in THINKING_TYPES

    def _block(self, part: OutputPart, is_own: bool) -> JsonObject | None:
        if isinstance(part, Reasoning):
            return unsealed(part, self._stamp) if is_own else None
        extra = (part.extra or {}) if is_own and isinstance(part, Text | ToolCall) else {}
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
    source = {"type": "base64", "media_type": part.media_type, "data": Base64(part.blob.read())}
    return {"type": kind, "source": source}


def with_errors_as_text(blocks: list[JsonObject]) -> list[JsonObject]:
    """A user message's blocks. A result that is an error may hold only text, so the rest follows the results."""
    kept: list[JsonObject] = []
    moved: list[JsonObject] = []
    for block in blocks:
        content = as_objects(block.get("content")) if block.get("is_error") else []
        if others := [each for each in content if each.get("type") != "text"]:
            texts = [each for each in content if each.get("type") == "text"]
            kept.append(block | {"content": texts or [{"type": "text", "text": "(see below)"}]})
            label = f"The failed call {block.get('tool_use_id')} also returned:"
            moved += [{"type": "text", "text": label}, *others]
        else:
            kept.append(block)
    results = sum(block.get("type") == "tool_result" for block in kept)
    return kept[:results] + moved + kept[results:]


def _result_block(result: WireResult) -> JsonObject:
    content = [*map(_input_block, result.parts)]
    is_error = result.is_error or None
    return given(type="tool_result", tool_use_id=result.wire_id, content=content, is_error=is_error)
