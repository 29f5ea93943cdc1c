"""The `ResponseRequest` that a request of Anthropic's Messages stands for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import orjson

from respool.errors import InvalidRequest
from respool.history.attachments import text_file
from respool.history.entries import (
    AssistantMessage,
    Message,
    Original,
    Outcome,
    ToolResult,
    UserMessage,
    opening_of,
    opening_text,
)
from respool.history.parts import InputPart, OutputPart, Reasoning, Text, ToolCall
from respool.models.request import Options, OutputFormat, Setup, ToolSpec, Verbatim
from respool.safe_json import JsonObject
from respool.server.http import content
from respool.server.http.histories import Untranslated, with_unique_ids
from respool.server.http.json_io import check_messages
from respool.server.http.sent import MessageReader, SentHistory
from respool.server.messages import claude_code, models
from respool.server.messages.models import CountTokens, CreateMessage, InputMessage
from respool.sessions.compaction.window import CompactionPolicy
from respool.sessions.core.run_settings import ResponseDetails
from respool.sessions.responses.request import ResponseRequest

# Another wire sets its own marks for the cache.
_HARMLESS = ("cache_control",)
# The history is kept here, so no provider is asked to keep it.
_NOT_PASSED_ON = ("store", "thread")
_CHOICES: dict[str, Literal["auto", "none", "required"]] = {
    "auto": "auto",
    "none": "none",
    "any": "required",
    "tool": "required",
}
# The effort that a budget for thinking stands for, from its least number of tokens.
_EFFORTS = {16384: "high", 4096: "medium", 0: "low"}


def translate(
    body: CountTokens, raw: JsonObject, headers: dict[str, str], history: SentHistory
) -> ResponseRequest:
    reader = history.read(_MessageReader(), body.messages)
    messages, left = reader.messages, Untranslated()
    left.add_unknown(body, harmless=(*_HARMLESS, *_NOT_PASSED_ON))
    left.add_all(reader.untranslated)
    check_messages(messages, reader.checked)
    opening = opening_of(messages)
    system = [body.system] if isinstance(body.system, str) else [block.text for block in body.system or ()]
    instructions = "\n\n".join(filter(None, [*system, opening_text(opening)]))
    tools = _tools(body, left)
    passed = {name: value for name, value in raw.items() if name not in _NOT_PASSED_ON}
    verbatim = Verbatim(
        "anthropic", passed | {"messages": raw["messages"][: len(opening)]}, headers, left.names()
    )
    request = ResponseRequest(
        model=body.model,
        messages=list(with_unique_ids(messages[len(opening) :])),
        setup=Setup(instructions or None, tools, _options(body), verbatim=verbatim),
        details=ResponseDetails(model=body.model or None),
    )
    return _with_sampling(request, body) if isinstance(body, CreateMessage) else request


class _MessageReader(MessageReader):
    """Reads a request's messages in order."""

    def read(self, item: InputMessage, raw: JsonObject, index: int) -> None:
        self.messages += _messages(item, raw, f"messages[{index}].content", self.untranslated)


def _messages(message: InputMessage, item: JsonObject, param: str, left: Untranslated) -> Iterator[Message]:
    """Each tool result is a message of ours, and what stands beside them is one more."""
    left.add_unknown(message, "messages[].")
    blocks = message.content
    if message.role == "assistant":
        parts = (Text(blocks),) if isinstance(blocks, str) else tuple(_output_parts(blocks, left))
        yield AssistantMessage(parts, original=Original(item))
        return
    if isinstance(blocks, str):
        yield UserMessage((Text(blocks),), message.role, original=Original(item))
        return
    said, results = {}, 0
    for index, block in enumerate(blocks):
        if isinstance(block, models.ToolResultBlock):
            original = Original(item | {"content": [item["content"][index]]}, continues=results > 0)
            yield _result(block, original, f"{param}[{index}].content", left)
            results += 1
        else:
            said[index] = _input_part(block, f"{param}[{index}]", left)
    if said or not results:
        rest = item | {"content": [item["content"][index] for index in said]}
        yield UserMessage(tuple(said.values()), message.role, original=Original(rest, continues=results > 0))


def _result(block: models.ToolResultBlock, original: Original, param: str, left: Untranslated) -> ToolResult:
    parts: tuple[InputPart, ...]
    if isinstance(block.content, list):
        parts = tuple(_input_part(each, f"{param}[{n}]", left) for n, each in enumerate(block.content))
    else:
        parts = (Text(block.content or ""),)
    outcome = Outcome.ERROR if block.is_error else Outcome.OK
    return ToolResult(block.tool_use_id, parts, outcome, original=original)


def _input_part(block: models.Block, param: str, left: Untranslated) -> InputPart:
    if isinstance(block, models.TextBlock):
        return Text(block.text)
    if isinstance(block, models.ToolUseBlock | models.ThinkingBlock):
        raise InvalidRequest(f"`{param}` belongs in an assistant message.", param=param, code="invalid_value")
    if isinstance(block, models.MediaBlock) and block.source.type in ("base64", "url", "text"):
        left.add_unknown(block, f"{block.type}.", _HARMLESS)
        return _media(block, f"{param}.source")
    left.add(f"messages[].content[].type = {block.type}")
    return content.other_part(block.model_dump(exclude_unset=True))


def _media(block: models.MediaBlock, param: str) -> InputPart:
    source = block.source
    if source.type == "text":
        return text_file(block.title or "document", source.data or "")
    url = source.url or f"data:{source.media_type};base64,{source.data or ''}"
    return (
        content.image_at(url, None, param)
        if block.type == "image"
        else content.file_at(block.title, url, param)
    )


def _output_parts(blocks: list[models.Block], left: Untranslated) -> Iterator[OutputPart]:
    """Any other block is the work of a provider's own tool, or thinking that only the provider can read."""
    for block in blocks:
        if isinstance(block, models.TextBlock):
            yield Text(block.text)
        elif isinstance(block, models.ToolUseBlock):
            yield ToolCall(block.id, block.name, orjson.dumps(block.input).decode())
        elif isinstance(block, models.ThinkingBlock):
            yield Reasoning(block.thinking)
        elif block.type != "redacted_thinking":
            left.add(f"messages[].content[].type = {block.type}")


def _tools(body: CountTokens, left: Untranslated) -> tuple[ToolSpec, ...]:
    specs = []
    for tool in body.tools or ():
        if tool.name and tool.type in (None, "custom"):
            specs.append(ToolSpec(tool.name, tool.description, tool.input_schema, tool.strict))
        else:
            left.add(f"tools[].type = {tool.type}")
    return tuple(specs)


def _options(body: CountTokens) -> Options:
    config = body.output_config or models.OutputConfig()
    schema = config.format or body.output_format
    options = Options(
        format=OutputFormat("json_schema", "response", schema=schema.json_schema) if schema else None,
        effort=config.effort or _effort(body.thinking),
    )
    if choice := body.tool_choice:
        parallel = False if choice.disable_parallel_tool_use else None
        forced = choice.name if choice.type == "tool" else None
        return replace(
            options, tool_choice=_CHOICES[choice.type], forced_tool=forced, parallel_tool_calls=parallel
        )
    return options


def _effort(thinking: models.Thinking | None) -> str | None:
    if thinking is None or thinking.type == "disabled":
        return None
    budget = thinking.budget_tokens
    return "medium" if budget is None else next(name for least, name in _EFFORTS.items() if budget >= least)


def _with_sampling(request: ResponseRequest, body: CreateMessage) -> ResponseRequest:
    """With the fields that only a request for an answer has."""
    options = replace(
        request.setup.options,
        max_output_tokens=body.max_tokens or None,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        stop=tuple(body.stop_sequences or ()) or None,
        service_tier={"standard_only": "default"}.get(body.service_tier or "", body.service_tier),
    )
    is_stored = body.store is not False
    return replace(
        request,
        setup=replace(request.setup, options=options),
        store=is_stored,
        compaction=CompactionPolicy(is_on=is_stored),
        end_user=claude_code.end_user(body.metadata.user_id) if body.metadata else None,
    )
