"""Encodes a request for Chat Completions."""

from respool.history.entries import AssistantMessage, text_of
from respool.history.parts import File, InputPart, Reasoning, Text, ToolCall
from respool.models.dialects import Dialect
from respool.models.request import Options, OutputFormat, Request, ToolSpec
from respool.models.wires.base import (
    CACHED,
    ToolOffer,
    automatic_caching,
    effort_of,
    given,
    has_attachments,
    optional,
    paragraphs,
    parameters_of,
    plain_text,
    plea_for_a_call,
    routing,
    sampling,
    url_of,
)
from respool.models.wires.chat.read import REASONING_FIELDS
from respool.models.wires.turns import (
    NO_REPLY,
    NOTED,
    TurnEncoder,
    WireResult,
    WireTarget,
    splice,
    system_text,
    valid_arguments,
)
from respool.safe_json import JsonObject
from respool.text import is_blank

# What Gemini takes in place of a signature on a call that another model made.
FOREIGN_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def encode(request: Request, target: WireTarget) -> bytes:
    head = {"model": target.model, "stream": True}
    head |= _options(request.setup.options, target.dialect)
    head |= tool_fields(ToolOffer.of(request.setup, target.dialect))
    head |= automatic_caching(target.dialect)
    system = paragraphs(system_text(request), plea_for_a_call(request.setup, target.dialect))
    first = [{"role": "system", "content": system}] if system else []
    older, newest = ChatEncoder(target).encode(request)
    if target.dialect.needs_cache_markers and target.dialect.takes_cache_markers:
        for message in first if target.dialect.caches_automatically else [*first, newest[-1]]:
            _mark_for_caching(message)
    return splice(target, head, "messages", first, older, newest)


def _mark_for_caching(message: JsonObject) -> None:
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"][-1].update(CACHED)


def _options(options: Options, dialect: Dialect) -> JsonObject:
    hints = given(verbosity=options.verbosity, prompt_cache_key=options.cache_key)
    return given(
        stream_options={"include_usage": True} if dialect.takes_stream_options else None,
        **sampling(options, dialect),
        **optional(
            dialect,
            presence_penalty=options.presence_penalty,
            frequency_penalty=options.frequency_penalty,
            top_k=options.top_k,
            seed=options.seed,
            stop=options.stop or None,
        ),
        **routing(options, dialect),
        reasoning_effort=effort_of(options, dialect),
        response_format=options.format and _format(options.format),
        **{dialect.max_tokens_field: options.max_output_tokens},
        **(hints if dialect.takes_openai_hints else {}),
    )


def _format(wanted: OutputFormat) -> JsonObject:
    if wanted.type == "json_object":
        return {"type": "json_object"}
    schema = given(
        name=wanted.name, description=wanted.description, schema=wanted.schema, strict=wanted.strict
    )
    return {"type": "json_schema", "json_schema": schema}


def tool_fields(offer: ToolOffer) -> JsonObject:
    if not offer.tools:
        return {}
    choice = {"type": "function", "function": {"name": offer.forced}} if offer.forced else offer.choice
    return given(tools=[*map(_tool, offer.tools)], tool_choice=choice, parallel_tool_calls=offer.parallel)


def _tool(tool: ToolSpec) -> JsonObject:
    function = given(
        name=tool.name,
        description=tool.description,
        parameters=parameters_of(tool),
        strict=tool.strict or None,
    )
    return {"type": "function", "function": function}


class ChatEncoder(TurnEncoder):
    def user(self, parts: tuple[InputPart, ...]) -> list[JsonObject]:
        if not has_attachments(parts):
            return [{"role": "user", "content": plain_text(parts)}]
        takes_urls = self.target.dialect.takes_file_urls
        return [{"role": "user", "content": [_part(part, takes_file_urls=takes_urls) for part in parts]}]

    def assistant(self, message: AssistantMessage) -> list[JsonObject]:
        text = text_of(message)
        item: JsonObject = {"role": "assistant", "content": text}
        if is_blank(text):
            # Beside calls, local templates want a string, and some hosts refuse an empty one.
            beside_calls = "" if self.target.dialect.takes_empty_content else None
            item["content"] = beside_calls if message.calls else NO_REPLY
        if self.is_own(message):
            item |= _as_received(message)
        if message.calls:
            item["tool_calls"] = self._calls(message)
        if self.target.dialect.fills_reasoning_content and item.get("reasoning_content") is None:
            item["reasoning_content"] = "" if message.route else reasoning_of(message)
        return [item]

    def results(self, results: list[WireResult]) -> list[JsonObject]:
        """A tool message holds only text, so images follow in a user message."""
        items: list[JsonObject] = []
        for result in results:
            content = plain_text(result.parts) or "(see the image)"
            items.append({"role": "tool", "tool_call_id": result.wire_id, "content": content})
        images = [part for result in results for part in result.parts if not isinstance(part, Text)]
        if images and self.target.dialect.alternates:
            items += self.assistant(NOTED)
        return items + (self.user((Text("The tools returned these images:"), *images)) if images else [])

    def _calls(self, message: AssistantMessage) -> list[JsonObject]:
        is_own = self.is_own(message)
        calls = [self._call(call, is_own) for call in message.calls]
        if self.target.dialect.needs_thought_signature:
            calls[0].setdefault("extra_content", FOREIGN_CALL)
        return calls

    def _call(self, call: ToolCall, is_own: bool) -> JsonObject:
        function = {"name": self.wire_name(call), "arguments": valid_arguments(call)}
        item = {"id": self.wire_id(call), "type": "function", "function": function}
        return item | call.extra if is_own and call.extra else item


def _as_received(message: AssistantMessage) -> JsonObject:
    """The provider's own fields. A reasoning field that had text is stored as True: the parts hold it."""
    fields = dict(message.extra or {})
    for name in REASONING_FIELDS:
        if fields.get(name) is True:
            fields[name] = reasoning_of(message)
    return fields


def reasoning_of(message: AssistantMessage) -> str:
    return "".join(part.text for part in message.parts if isinstance(part, Reasoning))


def _part(part: InputPart, *, takes_file_urls: bool = False) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, File):
        if part.blob is None and not takes_file_urls:
            return {"type": "text", "text": part.text}
        return {"type": "file", "file": {"filename": part.name, "file_data": url_of(part)}}
    detail = part.detail if part.detail in ("low", "high") else None
    return {"type": "image_url", "image_url": given(url=url_of(part), detail=detail)}
