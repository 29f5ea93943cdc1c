"""The `ResponseRequest` that a request of Chat Completions stands for."""

from dataclasses import replace

import orjson

from respool.errors import InvalidRequest
from respool.history.entries import (
    AssistantMessage,
    Message,
    Original,
    ToolResult,
    UserMessage,
    opening_of,
    opening_text,
)
from respool.history.parts import InputPart, OutputPart, Reasoning, Refusal, Text, ToolCall
from respool.models.request import Options, OutputFormat, Setup, ToolSpec, Verbatim
from respool.safe_json import JsonObject, as_object, as_objects, as_text
from respool.server.chat import models
from respool.server.chat.models import ChatMessage, CreateChatCompletion
from respool.server.http import content
from respool.server.http.histories import Untranslated, with_unique_ids
from respool.server.http.json_io import check_messages
from respool.server.http.sent import MessageReader, SentHistory
from respool.sessions.compaction.window import CompactionPolicy
from respool.sessions.core.run_settings import ResponseDetails
from respool.sessions.responses.request import ResponseRequest

# Another wire sets its own marks for the cache, and the others only repeat a reply.
_HARMLESS = ("cache_control", "annotations", "reasoning", "reasoning_details", "parsed", "index")
_LEGACY_CALL_ID = "function_call"


def translate(
    body: CreateChatCompletion, raw: JsonObject, headers: dict[str, str], history: SentHistory
) -> ResponseRequest:
    reader = history.read(_MessageReader(), body.messages)
    messages = reader.messages
    check_messages(messages, reader.checked)
    opening = opening_of(messages)
    left = reader.untranslated
    left.add_unknown(body, harmless=_HARMLESS)
    if (body.n or 1) > 1:
        left.add("n")
    tools, options = _with_choice(_tools(body, left), _options(body, left), body.tool_choice, left)
    verbatim = Verbatim("chat", raw | {"messages": raw["messages"][: len(opening)]}, headers, left.names())
    is_stored = body.store is not False
    return ResponseRequest(
        model=body.model,
        messages=list(with_unique_ids(messages[len(opening) :])),
        setup=Setup(opening_text(opening) or None, tools, options, verbatim=verbatim),
        details=ResponseDetails(model=body.model or None, safety_identifier=body.safety_identifier),
        store=is_stored,
        compaction=CompactionPolicy(is_on=is_stored),
        end_user=body.safety_identifier or body.user,
    )


class _MessageReader(MessageReader):
    """Reads a request's messages in order."""

    def read(self, item: ChatMessage, raw: JsonObject, index: int) -> None:
        self._index = index
        self.messages.append(self._message(item, raw))

    def _message(self, message: ChatMessage, raw: JsonObject) -> Message:
        self.untranslated.add_unknown(message, "messages[].", _HARMLESS)
        original = Original(raw)
        if message.role == "assistant":
            return AssistantMessage(self._output(message), original=original)
        parts = self._input(message.content)
        if message.role == "tool" or message.role == "function":
            call_id = _LEGACY_CALL_ID if message.role == "function" else message.tool_call_id or ""
            return ToolResult(call_id, parts, original=original)
        return UserMessage(parts, message.role, original=original)

    def _input(self, given: str | list[models.Part] | None) -> tuple[InputPart, ...]:
        if not isinstance(given, list):
            return (Text(given or ""),)
        where = f"messages[{self._index}].content"
        return tuple(self._input_part(part, f"{where}[{index}]") for index, part in enumerate(given))

    def _input_part(self, part: models.Part, param: str) -> InputPart:
        match part:
            case models.TextPart():
                return Text(part.text)
            case models.RefusalPart():
                return Text(part.refusal)
            case models.ImagePart(image_url=str(url)):
                return content.image_at(url, None, f"{param}.image_url")
            case models.ImagePart(image_url=models.ImageUrl() as image):
                return content.image_at(image.url, image.detail, f"{param}.image_url.url")
            case models.FilePart(file=file):
                return content.file_at(file.filename, file.file_data, f"{param}.file")
            case _:
                self.untranslated.add(f"messages[].content[].type = {part.type}")
                return content.other_part(part.model_dump())

    def _output(self, message: ChatMessage) -> tuple[OutputPart, ...]:
        reasoning = message.reasoning_content or as_text((message.model_extra or {}).get("reasoning"))
        parts: list[OutputPart] = [Reasoning(reasoning)] if reasoning else []
        if isinstance(message.content, list):
            parts += filter(None, map(_output_part, message.content))
        elif message.content:
            parts.append(Text(message.content))
        if message.refusal:
            parts.append(Refusal(message.refusal))
        for index, call in enumerate(message.tool_calls or ()):
            called = call.function or call.custom
            if called is None:
                param = f"messages[{self._index}].tool_calls[{index}].function"
                raise InvalidRequest(
                    f"`{param}` is required.", param=param, code="missing_required_parameter"
                )
            parts.append(_call(call.id or "", called))
        if message.function_call:
            parts.append(_call(_LEGACY_CALL_ID, message.function_call))
        return tuple(parts)


def _output_part(part: models.Part) -> OutputPart | None:
    """Any other part is some provider's reasoning."""
    if isinstance(part, models.RefusalPart):
        return Refusal(part.refusal)
    return Text(part.text) if isinstance(part, models.TextPart) else None


def _call(call_id: str, called: models.Called) -> ToolCall:
    given = called.arguments or called.input or "{}"
    return ToolCall(call_id, called.name, given if isinstance(given, str) else orjson.dumps(given).decode())


def _tools(body: CreateChatCompletion, left: Untranslated) -> tuple[ToolSpec, ...]:
    specs = []
    for tool in body.tools or ():
        if function := tool.function:
            specs.append(ToolSpec(function.name, function.description, function.parameters, function.strict))
        else:
            left.add(f"tools[].type = {tool.type}")
    return tuple(specs)


def _with_choice(
    tools: tuple[ToolSpec, ...], options: Options, choice: str | JsonObject | None, left: Untranslated
) -> tuple[tuple[ToolSpec, ...], Options]:
    """To choose among `allowed_tools`, the model is offered only those."""
    if allowed := as_object(as_object(choice).get("allowed_tools")):
        names = [_function_name(each) for each in as_objects(allowed.get("tools"))]
        tools, choice = tuple(tool for tool in tools if tool.name in names), as_text(allowed.get("mode"))
    if forced := _function_name(as_object(choice)):
        return tools, replace(options, tool_choice="required", forced_tool=forced)
    match choice:
        case "auto" | "none" | "required":
            return tools, replace(options, tool_choice=choice)
        case None:
            return tools, options
        case _:
            left.add("tool_choice")
            return tools, options


def _function_name(choice: JsonObject) -> str:
    return as_text(as_object(choice.get("function")).get("name"))


def _options(body: CreateChatCompletion, left: Untranslated) -> Options:
    reasoning = as_object((body.model_extra or {}).get("reasoning"))
    return Options(
        parallel_tool_calls=body.parallel_tool_calls,
        format=_format(body.response_format, left),
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        presence_penalty=body.presence_penalty,
        frequency_penalty=body.frequency_penalty,
        max_output_tokens=body.max_completion_tokens or max(body.max_tokens or 0, 0) or None,
        effort=body.reasoning_effort or as_text(reasoning.get("effort")) or None,
        verbosity=body.verbosity,
        cache_key=body.prompt_cache_key,
        stop=((body.stop,) if isinstance(body.stop, str) else tuple(body.stop or ())) or None,
        seed=body.seed,
        service_tier=body.service_tier,
        safety_identifier=body.safety_identifier,
        provider=body.provider,
    )


def _format(wanted: models.ResponseFormat | None, left: Untranslated) -> OutputFormat | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return OutputFormat("json_object")
    if schema := wanted.json_schema:
        return OutputFormat("json_schema", schema.name, schema.description, schema.json_schema, schema.strict)
    left.add("response_format")
    return None
