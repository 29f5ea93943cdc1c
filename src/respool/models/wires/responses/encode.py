"""Encodes a request for OpenAI's Responses."""

from respool.history.entries import AssistantMessage
from respool.history.parts import File, InputPart, OutputPart, Reasoning, Refusal, Text, ToolCall
from respool.models.dialects import Dialect
from respool.models.request import OutputFormat, Request, Setup, ToolSpec
from respool.models.wires.base import (
    JSON_ONLY,
    ToolOffer,
    automatic_caching,
    effort_of,
    given,
    has_attachments,
    optional,
    other_fields,
    paragraphs,
    parameters_of,
    plain_text,
    plea_for_a_call,
    routing,
    sampling,
    url_of,
)
from respool.models.wires.turns import (
    NO_REPLY,
    TurnEncoder,
    WireResult,
    WireTarget,
    splice,
    system_text,
    valid_arguments,
)
from respool.safe_json import JsonObject, as_objects, as_text
from respool.text import is_blank


def encode(request: Request, target: WireTarget) -> bytes:
    options, dialect = request.setup.options, target.dialect
    encrypted = ["reasoning.encrypted_content"] if dialect.encrypts_reasoning else []
    effort = effort_of(options, dialect)
    system = paragraphs(system_text(request), plea_for_a_call(request.setup, dialect))
    first = [_asking_for_json(system)] if options.format and options.format.type == "json_object" else []
    head = given(
        model=target.model,
        stream=True,
        store=False,
        include=[*encrypted, *(options.include or ())] or None,
        max_output_tokens=options.max_output_tokens,
        reasoning=effort and _reasoning(effort, dialect),
        text=given(format=options.format and _format(options.format), verbosity=options.verbosity) or None,
        prompt_cache_key=options.cache_key,
        **sampling(options, dialect),
        **routing(options, dialect),
        **optional(dialect, max_tool_calls=options.max_tool_calls if request.setup.hosted else None),
        **_tools(ToolOffer.of(request.setup, dialect), request.setup),
        **automatic_caching(dialect),
        instructions=None if first else system,
    )
    return splice(target, head, "input", first, *ResponsesEncoder(target).encode(request))


def _asking_for_json(system: str | None) -> JsonObject:
    """OpenAI refuses `json_object` unless the word is in the input, of which `instructions` are no part."""
    text = system if system and "json" in system.lower() else paragraphs(system, JSON_ONLY)
    return {"type": "message", "role": "system", "content": text}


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
    """A function tool, always with `strict`: only on this wire does leaving it out not mean false."""
    return given(
        type="function",
        name=tool.name,
        description=tool.description,
        parameters=parameters_of(tool),
        strict=bool(tool.strict),
    )


class ResponsesEncoder(TurnEncoder):
    call_id_pattern = ".{1,64}"

    def user(self, parts: tuple[InputPart, ...]) -> list[JsonObject]:
        return [{"type": "message", "role": "user", "content": _content(parts)}]

    def assistant(self, message: AssistantMessage) -> list[JsonObject]:
        """An item that is sent with its id needs the reasoning item that led to it, so others go without."""
        is_own = self.is_own(message)
        items: list[JsonObject] = []
        reasoning_has_id = False
        for part in _said(message):
            received = (part.extra or {}) if is_own and not isinstance(part, Refusal) else {}
            if not isinstance(part, Reasoning):
                items.append(self._item(part, self._fields(received, with_id=reasoning_has_id)))
            elif _stands_alone(received):
                items.append(self._opaque_item(received))
                reasoning_has_id = "id" in items[-1] if _is_reasoning(received) else reasoning_has_id
            else:
                reasoning_has_id = False
        return [*map(self._with_status, items or [_message(NO_REPLY, {})])]

    def results(self, results: list[WireResult]) -> list[JsonObject]:
        items = [
            {"type": "function_call_output", "call_id": result.wire_id, "output": _content(result.parts)}
            for result in results
        ]
        return [*map(self._with_status, items)]

    def _with_status(self, item: JsonObject) -> JsonObject:
        """Some servers demand a `status` on every message, call and result, and some refuse even their own."""
        dialect = self.target.dialect
        if item.get("type") not in ("message", "function_call", "function_call_output"):
            return item
        if dialect.has_demanded_statuses:
            return {"status": "completed"} | item
        return other_fields(item, "status") if dialect.has_refused_statuses else item

    def _item(self, part: Text | Refusal | ToolCall, fields: JsonObject) -> JsonObject:
        if not isinstance(part, ToolCall):
            phase = {"phase": part.phase} if isinstance(part, Text) and part.phase else {}
            return _message(part.text, fields | phase)
        call = {"type": "function_call", "call_id": self.wire_id(part), "name": self.wire_name(part)}
        return call | {"arguments": valid_arguments(part)} | fields

    def _opaque_item(self, received: JsonObject) -> JsonObject:
        if not _is_reasoning(received):
            return self._fields(received, with_id=True)
        fields = self._fields(received, with_id=self.target.dialect.takes_item_ids)
        return other_fields(fields, "status") | {"summary": as_objects(fields.get("summary"))}

    def _fields(self, received: JsonObject, *, with_id: bool) -> JsonObject:
        """Some servers number their items afresh in each reply, and an id may appear only once."""
        item_id = as_text(received.get("id"))
        keeps_id = with_id and item_id and self.claim(item_id)
        return {name: value for name, value in received.items() if name != "id" or keeps_id}


def _said(message: AssistantMessage) -> list[OutputPart]:
    """The parts without blank text, and without reasoning that led to nothing: that would be refused."""
    parts = [
        part for part in message.parts if isinstance(part, Reasoning | ToolCall) or not is_blank(part.text)
    ]
    while parts and isinstance(parts[-1], Reasoning):
        parts.pop()
    return parts


def _is_reasoning(item: JsonObject) -> bool:
    return item.get("type") == "reasoning"


def _stands_alone(item: JsonObject) -> bool:
    """A reasoning item without its content only points at something that the provider did not store."""
    if _is_reasoning(item):
        return bool(item.get("encrypted_content") or item.get("content"))
    return bool(item)


def _message(text: str, fields: JsonObject) -> JsonObject:
    """With an id it must have the shape of an output item. Without, more servers take a plain string."""
    message = {"type": "message", "role": "assistant", "content": text} | fields
    if "id" not in fields:
        return message
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return message | {"status": "completed", "content": content}


def _content(parts: tuple[InputPart, ...]) -> str | list[JsonObject]:
    return [*map(_input_part, parts)] if has_attachments(parts) else plain_text(parts)


def _input_part(part: InputPart) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, File):
        source = {"filename": part.name, "file_data": url_of(part)} if part.blob else {"file_url": part.url}
        return {"type": "input_file"} | source
    return {"type": "input_image", "image_url": url_of(part), "detail": part.detail or "auto"}
