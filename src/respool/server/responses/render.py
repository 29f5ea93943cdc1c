"""A response in OpenAI's shape."""

from collections.abc import Sequence

from starlette.requests import HTTPConnection

from respool.history.entries import Message
from respool.history.runs import Run
from respool.history.usage import Usage
from respool.models.errors import Fault
from respool.models.request import Options, ToolSpec
from respool.models.wires.unsent import dropped_code
from respool.safe_json import JsonObject
from respool.server.http.dependencies import db_of, node_of
from respool.server.responses.output import render_items
from respool.server.responses.request import ID_PREFIX
from respool.server.responses.seals import seal_context
from respool.sessions.core.run_settings import ResponseDetails
from respool.sessions.responses.sealing import Sealer
from respool.sessions.responses.stored import ResponseView

# The faults that the request itself caused, and the field to look at.
FIELD_AT_FAULT: dict[str | None, str | None] = {
    Fault.OVERFLOW: "input",
    Fault.BODY_TOO_LARGE: "input",
    Fault.IMAGE: "input",
    Fault.SIGNATURE: "input",
    Fault.OUTPUT_CAP: "max_output_tokens",
    Fault.UNKNOWN_MODEL: "model",
    Fault.REJECTED: None,
}


def render_response(view: ResponseView, sealer: Sealer | None) -> JsonObject:
    run, details = view.run, view.details
    output = render_output(view, sealer) if run.status.is_final else []
    status = run.response_status
    if status == "completed" and any(item.get("status") == "incomplete" for item in output):
        status = "incomplete"
    return {
        "id": ID_PREFIX + run.uid,
        "object": "response",
        "created_at": run.created_at // 1000,
        "completed_at": (run.finished_at or 0) // 1000 if status == "completed" else None,
        "status": status,
        "incomplete_details": {"reason": run.code} if status == "incomplete" and run.code else None,
        "error": _error(run) if status == "failed" else None,
        "model": view.model,
        "previous_response_id": details.previous_response_id,
        "conversation": {"id": details.conversation} if details.conversation else None,
        "output": output,
        "usage": view.usage and render_usage(view.usage),
        "warnings": run.warnings,
        "store": view.session_uid is not None,
    } | _settings(view)


def render_output(view: ResponseView, sealer: Sealer | None) -> list[JsonObject]:
    items = render_items(view.output(), sealer if view.details.seals else None)
    ran = len(view.details.approved)
    if view.compacted is None:
        return items
    assert sealer
    # It stands for the input, the results of approved calls included.
    return [*items[:ran], compaction_item(view.run.uid, sealer, view.compacted), *items[ran:]]


def compaction_item(uid: str, sealer: Sealer, messages: Sequence[Message]) -> JsonObject:
    return {"id": f"cmp_{uid}", "type": "compaction", "encrypted_content": seal_context(sealer, messages)}


async def sealer_for(request: HTTPConnection, details: ResponseDetails) -> Sealer | None:
    is_needed = details.seals or details.context_management
    return await node_of(request).sealing.sealer(db_of(request)) if is_needed else None


def _error(run: Run) -> JsonObject:
    """The SDK admits only a few codes here, so the exact one goes in `type`."""
    code = "invalid_prompt" if run.code in FIELD_AT_FAULT else "server_error"
    if run.code == Fault.THROTTLED:
        code = run.code
    return {"code": code, "type": run.code, "message": run.message}


def render_usage(usage: Usage) -> JsonObject:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.prompt + usage.output,
    }


def _settings(view: ResponseView) -> JsonObject:
    options, details = view.setup.options, view.details
    declared = view.setup.declared
    return {
        "instructions": view.setup.instructions,
        "tools": [_tool(tool) for tool in view.setup.tools] if declared is None else declared,
        "tool_choice": details.tool_choice or options.tool_choice or "auto",
        "parallel_tool_calls": options.parallel_tool_calls is not False,
        "text": {"format": _format(options), "verbosity": options.verbosity or "medium"},
        "reasoning": {"effort": options.effort, "summary": details.summary},
        "temperature": 1.0 if options.temperature is None else options.temperature,
        "top_p": 1.0 if options.top_p is None else options.top_p,
        "presence_penalty": options.presence_penalty or 0.0,
        "frequency_penalty": options.frequency_penalty or 0.0,
        "max_output_tokens": options.max_output_tokens,
        "truncation": details.truncation or ("auto" if view.session_uid else "disabled"),
        "metadata": details.metadata or {},
        "safety_identifier": details.safety_identifier,
        "prompt_cache_key": options.cache_key,
        "top_logprobs": 0,
        "max_tool_calls": options.max_tool_calls,
        "background": details.background,
        "service_tier": _tier(view),
    }


def _tier(view: ResponseView) -> str:
    """The one that the provider was asked for."""
    asked = view.setup.options.service_tier
    was_dropped = any(notice.code == dropped_code("service_tier") for notice in view.run.warnings)
    return asked if asked and not was_dropped else "default"


def _tool(tool: ToolSpec) -> JsonObject:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": tool.strict,
    }


def _format(options: Options) -> JsonObject:
    wanted = options.format
    if wanted is None or wanted.type == "json_object":
        return {"type": wanted.type if wanted else "text"}
    return {
        "type": wanted.type,
        "name": wanted.name,
        "description": wanted.description,
        "schema": wanted.schema,
        "strict": bool(wanted.strict),
    }
