"""Requests: all but the conversation."""

from respool.models.dialects import Dialect
from respool.models.request import Options, Request, ToolSpec
from respool.models.wires.anthropic.messages import AnthropicEncoder
from respool.models.wires.anthropic.thinking import stamp_of, system_prompt
from respool.models.wires.base import given
from respool.models.wires.options import ToolOffer, parameters_of, sampling
from respool.models.wires.turns import WireTarget, splice
from respool.safe_json import JsonObject

_CACHED = {"cache_control": {"type": "ephemeral"}}
_CHOICES = {None: "auto", "auto": "auto", "required": "any"}

_MIN_BUDGET = 1024
_BUDGETS = {"minimal": _MIN_BUDGET, "low": 2048, "medium": 8192, "high": 16384}
_MAX_BUDGET = 32768


def encode(request: Request, target: WireTarget) -> bytes:
    options, dialect = request.setup.options, target.dialect
    messages = AnthropicEncoder(target, stamp_of(request))
    limit = options.max_output_tokens or min(request.output_room, dialect.output_cap or request.output_room)
    thinking, effort = (
        (_budgeted(request, limit, messages), None)
        if dialect.thinks_on_a_budget
        else _adaptive(options, dialect)
    )
    system = system_prompt(request)
    head = given(
        model=target.model,
        stream=True,
        max_tokens=limit,
        thinking=thinking,
        output_config=given(effort=effort, format=_format(options)) or None,
        **({} if thinking and thinking["type"] != "disabled" else _sampling(options, dialect)),
        **_tools(ToolOffer.of(request.setup, dialect)),
        system=system and [{"type": "text", "text": system}],
    )
    older, newest = messages.encode(request)
    if dialect.takes_cache_markers:
        _mark_for_caching(head, newest[-1], dialect)
    return splice(head, "messages", [], older, newest)


def _mark_for_caching(head: JsonObject, last_message: JsonObject, dialect: Dialect) -> None:
    """Mark the end of what sessions share, and the end of this one. The provider moves that marker if it can."""
    if shared := head.get("system") or head.get("tools"):
        shared[-1].update(_CACHED)
    (head if dialect.caches_automatically else last_message["content"][-1]).update(_CACHED)


def _adaptive(options: Options, dialect: Dialect) -> tuple[JsonObject | None, str | None]:
    """The `thinking` field and the effort level, for a model that decides for itself how long to think."""
    if options.effort is None:
        return None, None
    if options.effort == "none" and not dialect.always_thinks:
        return {"type": "disabled"}, None
    effort = "low" if options.effort in ("none", "minimal") else options.effort
    return {"type": "adaptive", "display": "summarized"}, effort


def _budgeted(request: Request, limit: int, messages: AnthropicEncoder) -> JsonObject | None:
    """The `thinking` field for an older model, which does not think where that would be refused."""
    options = request.setup.options
    if options.effort is None or options.effort == "none":
        return None
    budget = min(_BUDGETS.get(options.effort, _MAX_BUDGET), limit * 3 // 4)
    must_call = options.forced_tool or options.tool_choice == "required"
    if budget < _MIN_BUDGET or must_call or messages.is_in_loop_without_thinking(request.messages):
        return None
    return {"type": "enabled", "budget_tokens": budget}


def _sampling(options: Options, dialect: Dialect) -> JsonObject:
    """Claude takes only one of the two fields, and no temperature above 1."""
    fields = sampling(options, dialect)
    return {"temperature": min(fields["temperature"], 1)} if "temperature" in fields else fields


def _format(options: Options) -> JsonObject | None:
    wanted = options.format
    return (
        {"type": "json_schema", "schema": wanted.schema} if wanted and wanted.type == "json_schema" else None
    )


def _tools(offer: ToolOffer) -> JsonObject:
    return {"tools": [*map(_tool, offer.tools)], "tool_choice": _choice(offer)} if offer.tools else {}


def _choice(offer: ToolOffer) -> JsonObject:
    if offer.choice == "none":
        return {"type": "none"}
    choice = {"type": "tool", "name": offer.forced} if offer.forced else {"type": _CHOICES[offer.choice]}
    return choice | ({"disable_parallel_tool_use": True} if offer.parallel is False else {})


def _tool(tool: ToolSpec) -> JsonObject:
    schema = {"type": "object"} | parameters_of(tool)
    return given(
        name=tool.name, description=tool.description, input_schema=schema, strict=tool.strict or None
    )
