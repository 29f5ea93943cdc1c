"""The body of `POST /v1/responses`, and the ask that it stands for. Fields not named here are ignored."""

from typing import Annotated, Any, Literal

from pydantic import Field, Tag

from respool.errors import InvalidRequest
from respool.models.request import Options, OutputFormat, Setup, ToolSpec
from respool.safe_json import JsonObject
from respool.server.responses.items import Input, to_messages
from respool.server.unions import Shape, by_type
from respool.sessions.respond import Ask
from respool.store.idempotency import Key

ID_PREFIX = "resp_"
MAX_TOOLS = 1024

ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,128}$")]
Short = Annotated[str, Field(max_length=512)]


class FunctionTool(Shape):
    type: Literal["function"]
    name: ToolName
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool | None = None


class NamedTool(Shape):
    type: Literal["function"]
    name: ToolName


class PlainFormat(Shape):
    type: Literal["text", "json_object"]


class SchemaFormat(Shape):
    type: Literal["json_schema"]
    name: Short = "response"
    json_schema: JsonObject = Field(alias="schema")
    description: str | None = None
    strict: bool | None = None


ToolChoice = Annotated[
    Annotated[Literal["auto", "none", "required"], Tag("@text")] | Annotated[NamedTool, Tag("@function")],
    by_type("function"),
]
Format = Annotated[
    Annotated[PlainFormat, Tag("@text")]
    | Annotated[PlainFormat, Tag("@json_object")]
    | Annotated[SchemaFormat, Tag("@json_schema")],
    by_type("text", "json_object", "json_schema", default="json_schema"),
]


class TextSettings(Shape):
    format: Format | None = None
    verbosity: Literal["low", "medium", "high"] | None = None


class ReasoningSettings(Shape):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None


class CreateResponse(Shape):
    model: Short | None = None
    input: Input | None = None
    instructions: str | None = None
    previous_response_id: Short | None = None
    stream: bool | None = None
    store: bool | None = None

    tools: Annotated[list[FunctionTool], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    text: TextSettings | None = None
    reasoning: ReasoningSettings | None = None

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    max_output_tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None

    metadata: Annotated[dict[Annotated[str, Field(max_length=64)], Short], Field(max_length=16)] | None = None
    truncation: Literal["auto", "disabled"] | None = None
    prompt_cache_key: Short | None = None
    safety_identifier: Short | None = None

    # Ignoring one of these would give a wrong answer in silence.
    background: bool | None = Field(None, description="Not supported.")
    conversation: Any = Field(None, description="Not supported.")
    prompt: Any = Field(None, description="Not supported.")


def to_ask(body: CreateResponse, key: Key | None) -> Ask:
    for name in ("background", "conversation", "prompt"):
        if getattr(body, name):
            raise InvalidRequest(f"`{name}` is not supported.", param=name, code="unsupported_parameter")
    parent = body.previous_response_id
    if not body.input and not (parent and body.input is not None):
        raise InvalidRequest(
            "`input` is required, and cannot be empty.", param="input", code="missing_required_parameter"
        )
    return Ask(
        model=body.model,
        parent_uid=None if parent is None else parent.removeprefix(ID_PREFIX),
        messages=to_messages(body.input or []),
        setup=Setup(body.instructions, _tools(body), _options(body)),
        notes=_notes(body),
        store=body.store is not False,
        compacts=body.store is not False and body.truncation != "disabled",
        key=key,
    )


def _tools(body: CreateResponse) -> tuple[ToolSpec, ...]:
    tools: dict[str, ToolSpec] = {}
    for index, tool in enumerate(body.tools or []):
        if tool.name in tools:
            raise InvalidRequest(f"Two tools are called {tool.name!r}.", param=f"tools[{index}].name")
        tools[tool.name] = ToolSpec(tool.name, tool.description, tool.parameters, tool.strict)
    choice = body.tool_choice
    if (choice == "required" and not tools) or (isinstance(choice, NamedTool) and choice.name not in tools):
        raise InvalidRequest("`tool_choice` asks for a tool that is not in `tools`.", param="tool_choice")
    return tuple(tools.values())


def _options(body: CreateResponse) -> Options:
    choice, text = body.tool_choice, body.text
    return Options(
        tool_choice="required" if isinstance(choice, NamedTool) else choice,
        forced_tool=choice.name if isinstance(choice, NamedTool) else None,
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
    )


def _format(wanted: PlainFormat | SchemaFormat | None) -> OutputFormat | None:
    if isinstance(wanted, SchemaFormat):
        return OutputFormat("json_schema", wanted.name, wanted.description, wanted.json_schema, wanted.strict)
    return OutputFormat("json_object") if wanted and wanted.type == "json_object" else None


def _notes(body: CreateResponse) -> JsonObject:
    """What a response repeats back, though no model sees it."""
    notes = {
        "previous_response_id": body.previous_response_id,
        "model": body.model,
        "metadata": body.metadata,
        "truncation": body.truncation,
        "safety_identifier": body.safety_identifier,
        "summary": body.reasoning.summary if body.reasoning else None,
    }
    return {name: value for name, value in notes.items() if value}
