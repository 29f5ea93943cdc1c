"""Requests: all but the conversation."""

from respool.models.dialects import Dialect
from respool.models.request import OutputFormat, Request, Setup, ToolSpec
from respool.models.wires.base import given
from respool.models.wires.options import ToolOffer, parameters_of, sampling
from respool.models.wires.responses.items import ResponsesEncoder
from respool.models.wires.turns import WireTarget, splice, system_text
from respool.safe_json import JsonObject


def encode(request: Request, target: WireTarget) -> bytes:
    options, dialect = request.setup.options, target.dialect
    encrypted = ["reasoning.encrypted_content"] if dialect.encrypts_reasoning else []
    head = given(
        model=target.model,
        stream=True,
        store=False,
        include=[*encrypted, *(options.include or ())] or None,
        max_output_tokens=options.max_output_tokens,
        reasoning=options.effort and _reasoning(options.effort, dialect),
        text=given(format=options.format and _format(options.format), verbosity=options.verbosity) or None,
        prompt_cache_key=options.cache_key,
        **sampling(options, dialect),
        **_tools(ToolOffer.of(request.setup, dialect), request.setup),
        instructions=system_text(request),
    )
    return splice(head, "input", [], *ResponsesEncoder(target).encode(request))


def _reasoning(effort: str, dialect: Dialect) -> JsonObject:
    return given(effort=effort, summary="auto" if dialect.summarises_reasoning and effort != "none" else None)


def _format(wanted: OutputFormat) -> JsonObject:
    if wanted.type == "json_object":
        return {"type": "json_object"}
    return given(
        type="json_schema",
        name=wanted.name or "response",
        description=wanted.description,
        schema=wanted.schema,
        strict=wanted.strict,
    )


def _tools(offer: ToolOffer, setup: Setup) -> JsonObject:
    allowed, forced = setup.options.allowed_tools, setup.options.forced_hosted
    hosted = [tool for tool in setup.hosted if allowed is None or tool["type"] in allowed]
    if not offer.tools and not hosted:
        return {}
    choice = {"type": "function", "name": offer.forced} if offer.forced else offer.choice
    return given(
        tools=[*map(_tool, offer.tools), *hosted],
        tool_choice={"type": forced} if forced else choice,
        parallel_tool_calls=offer.parallel,
    )


def _tool(tool: ToolSpec) -> JsonObject:
    """`strict` is always spelled out: this is the one wire on which leaving it out does not mean false."""
    return given(
        type="function",
        name=tool.name,
        description=tool.description,
        parameters=parameters_of(tool),
        strict=bool(tool.strict),
    )
