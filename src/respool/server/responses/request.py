"""The body of `POST /v1/responses`, and the `ResponseRequest` that it stands for."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, Tag
from starlette.requests import HTTPConnection

from respool.errors import InvalidRequest
from respool.history.runs import Notice
from respool.models.request import Options, OutputFormat
from respool.safe_json import JsonObject
from respool.server.http.bodies import FAIL_FAST, TEXT_OR_OBJECT, Count, Short, StrictModel, by_type
from respool.server.http.ids import session_uid
from respool.server.http.json_io import MAX_TEXT_CHARACTERS
from respool.server.http.sent import SentHistory
from respool.server.responses.ignored import Extensible, OrIgnored, ignored_fields, ignored_warning
from respool.server.responses.input import ParsedInput, lookups_for, translate, translate_resent
from respool.server.responses.item_models import Input, ToolsItem
from respool.server.responses.tools import HISTORY_TYPE, Chosen, ToolChoice, Tools, Toolset
from respool.sessions.compaction.window import CompactionPolicy
from respool.sessions.core.run_settings import ResponseDetails
from respool.sessions.responses.request import ResponseRequest
from respool.tasks import in_thread_if

ID_PREFIX = "resp_"
MIN_COMPACT_THRESHOLD = 1000
MAX_STOPS = 16
_SEALS = "reasoning.encrypted_content"

Metadata = Annotated[dict[Annotated[str, Field(max_length=64)], Short], FAIL_FAST, Field(max_length=16)]
Tier = Literal["auto", "default", "flex", "scale", "priority", "fast", "ultrafast"]


class PlainFormat(StrictModel):
    type: Literal["text", "json_object"]


class SchemaFormat(StrictModel):
    type: Literal["json_schema"]
    name: Short = "response"
    json_schema: JsonObject = Field(alias="schema")
    description: str | None = None
    strict: bool | None = None


Format = Annotated[
    Annotated[PlainFormat, Tag("@text")]
    | Annotated[PlainFormat, Tag("@json_object")]
    | Annotated[SchemaFormat, Tag("@json_schema")],
    by_type("text", "json_object", "json_schema", default="json_schema"),
]


class TextSettings(Extensible):
    format: Format | None = None
    verbosity: Literal["low", "medium", "high"] | None = None


class ReasoningSettings(Extensible):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None


class ConversationRef(StrictModel):
    id: Short


class ContextManagement(StrictModel):
    type: Literal["compaction"]
    compact_threshold: Annotated[int, Field(ge=MIN_COMPACT_THRESHOLD, lt=2**31)] | None = None


class CreateResponse(Extensible):
    model: Short | None = None
    input: Input | None = None
    instructions: Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)] | None = None
    previous_response_id: Short | None = None
    conversation: (
        Annotated[Annotated[Short, Tag("@text")] | Annotated[ConversationRef, Tag("@object")], TEXT_OR_OBJECT]
        | None
    ) = None
    stream: bool | None = None
    store: bool | None = None
    background: bool | None = None
    tools: Tools | None = None
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    text: TextSettings | None = None
    reasoning: ReasoningSettings | None = None
    include: Annotated[list[Short], Field(max_length=100, fail_fast=True)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    max_output_tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    metadata: Metadata | None = None
    truncation: Literal["auto", "disabled"] | None = None
    context_management: Annotated[list[ContextManagement], Field(max_length=1, fail_fast=True)] | None = None
    prompt_cache_key: Short | None = None
    safety_identifier: Short | None = None
    user: Annotated[Short | None, OrIgnored] = None
    max_tool_calls: Annotated[Count | None, OrIgnored] = None
    service_tier: Annotated[Tier | None, OrIgnored] = None
    # These four are not OpenAI's. Clients send them for the servers that know them.
    stop: Annotated[
        Short | Annotated[list[Short], Field(max_length=MAX_STOPS, fail_fast=True)] | None, OrIgnored
    ] = None
    seed: Annotated[Annotated[int, Field(ge=-(2**63), lt=2**63)] | None, OrIgnored] = None
    top_k: Annotated[Count | None, OrIgnored] = None
    provider: Annotated[JsonObject | None, OrIgnored] = None
    # Ignoring this would give a wrong answer in silence.
    prompt: Any = Field(None, description="Not supported.")

    @property
    def conversation_id(self) -> str | None:
        return self.conversation.id if isinstance(self.conversation, ConversationRef) else self.conversation


async def to_request(request: HTTPConnection, body: CreateResponse, *, is_large: bool) -> ResponseRequest:
    _refuse_contradictions(body)
    lookups = await lookups_for(request, body.input or [], "input")
    return await in_thread_if(is_large, lambda: _translate(body, translate(body.input or [], lookups)))


async def to_resent_request(
    request: HTTPConnection, body: CreateResponse, history: SentHistory
) -> ResponseRequest:
    """As `to_request`, for a `body` whose input lacks the items that `history` knows."""
    items = body.input
    if not isinstance(items, list):
        return await to_request(request, body, is_large=history.is_large)
    _refuse_contradictions(body)
    lookups = await lookups_for(request, items, "input", history.start)
    return await history.translated(
        lambda: _translate(body, translate_resent(items, lookups, history), history.start)
    )


def require_input(body: CreateResponse) -> None:
    goes_on = body.conversation is not None or (body.previous_response_id and body.input is not None)
    if not (body.input or goes_on):
        message = "`input` is required, and cannot be empty."
        raise InvalidRequest(message, param="input", code="missing_required_parameter")


def _refuse_contradictions(body: CreateResponse) -> None:
    if body.prompt:
        raise InvalidRequest("`prompt` is not supported.", param="prompt", code="unsupported_parameter")
    if body.conversation is not None and body.previous_response_id is not None:
        message = "`previous_response_id` and `conversation` cannot be used together."
        raise InvalidRequest(message, param="previous_response_id", code="mutually_exclusive_parameters")
    if body.store is False:
        has_history = any(tool.type == HISTORY_TYPE for tool in body.tools or ())
        uses = {"background": body.background, "conversation": body.conversation, HISTORY_TYPE: has_history}
        for name, is_used in uses.items():
            if is_used:
                message = f"`{name}` needs `store` to be true."
                raise InvalidRequest(message, param="store", code="invalid_value")


def _translate(body: CreateResponse, given: ParsedInput, start: int = 0) -> ResponseRequest:
    tools = _toolset(body, start)
    parent, conversation = body.previous_response_id, body.conversation_id
    return ResponseRequest(
        model=body.model,
        messages=given.messages,
        setup=tools.setup(body.instructions, _options(body, has_hosted=bool(tools.hosted)), body.tool_choice),
        details=_details(body),
        parent_uid=None if parent is None else parent.removeprefix(ID_PREFIX),
        conversation_uid=None if conversation is None else session_uid(conversation),
        servers=tuple(tools.servers),
        answers=given.answers,
        warnings=tuple(_warnings(body, tools)),
        store=body.store is not False,
        compaction=_compaction(body),
    )


def _warnings(body: CreateResponse, tools: Toolset) -> Iterator[Notice]:
    """What is left out whichever model answers."""
    if tools.unusable:
        message = f"These types of tool are not supported, and were left out: {', '.join(tools.unusable)}."
        yield Notice("unsupported_tool_dropped", message)
    ignored = [f"include: {each}" for each in body.include or () if not _is_included(each)]
    if body.reasoning and body.reasoning.summary in ("concise", "detailed"):
        ignored.append(f"reasoning.summary: {body.reasoning.summary}")
    ignored += ignored_fields(body)
    if ignored:
        yield ignored_warning(ignored)


def _is_included(wanted: str) -> bool:
    """What a hosted tool's call includes is up to its provider, and an input's image always has its URL."""
    return wanted in (_SEALS, "message.input_image.image_url") or "_call." in wanted


def _toolset(body: CreateResponse, start: int) -> Toolset:
    tools = Toolset()
    tools.add(body.tools or (), "tools")
    for index, item in enumerate(body.input if isinstance(body.input, list) else (), start):
        if isinstance(item, ToolsItem):
            tools.add(item.tools, f"input[{index}].tools")
    return tools


def _options(body: CreateResponse, *, has_hosted: bool) -> Options:
    text = body.text
    tool_includes = tuple(each for each in body.include or () if "_call." in each and has_hosted)
    stops = [body.stop] if isinstance(body.stop, str) else body.stop or []
    return Options(
        parallel_tool_calls=body.parallel_tool_calls,
        format=_format(text.format) if text else None,
        temperature=body.temperature,
        top_p=body.top_p,
        presence_penalty=body.presence_penalty,
        frequency_penalty=body.frequency_penalty,
        max_output_tokens=body.max_output_tokens,
        effort=body.reasoning.effort if body.reasoning else None,
        verbosity=text.verbosity if text else None,
        cache_key=body.prompt_cache_key,
        include=tool_includes or None,
        stop=tuple(filter(None, stops)) or None,
        seed=body.seed,
        top_k=body.top_k or None,
        service_tier=None if body.service_tier == "auto" else body.service_tier,
        safety_identifier=body.safety_identifier or body.user or None,
        provider=body.provider or None,
        max_tool_calls=body.max_tool_calls,
    )


def _format(wanted: PlainFormat | SchemaFormat | None) -> OutputFormat | None:
    if isinstance(wanted, SchemaFormat):
        return OutputFormat("json_schema", wanted.name, wanted.description, wanted.json_schema, wanted.strict)
    return OutputFormat("json_object") if wanted and wanted.type == "json_object" else None


def _compaction(body: CreateResponse) -> CompactionPolicy:
    if body.context_management:
        # Without a threshold of its own, the caller still wants to be given what the window forced.
        return CompactionPolicy(threshold=body.context_management[0].compact_threshold or 2**31)
    return CompactionPolicy(is_on=body.truncation == "auto" if body.truncation else body.store is not False)


def _details(body: CreateResponse) -> ResponseDetails:
    return ResponseDetails(
        previous_response_id=body.previous_response_id or None,
        conversation=body.conversation_id or None,
        background=bool(body.background),
        context_management=bool(body.context_management),
        seals=body.store is False or _SEALS in (body.include or ()),
        tool_choice=_choice_json(body.tool_choice) if isinstance(body.tool_choice, Chosen) else None,
        model=body.model or None,
        metadata=body.metadata or None,
        truncation=body.truncation,
        safety_identifier=body.safety_identifier or None,
        summary=body.reasoning.summary if body.reasoning else None,
    )


def _choice_json(choice: Chosen) -> JsonObject:
    shown = choice.model_dump(exclude_none=True)
    if choice.type == "allowed_tools":
        shown |= {"mode": choice.mode or "auto", "tools": shown.get("tools", [])}
    return shown
