"""The body of `POST /v1/messages`. It checks only what Respool reads: the provider checks the rest."""

from typing import Annotated, Literal

from pydantic import Field, Tag

from respool.safe_json import JsonObject
from respool.server.http.bodies import (
    LIST,
    TEXT_OR_LIST,
    Count,
    ListOf,
    OpenModel,
    Short,
    TextMember,
    by_known_type,
)
from respool.server.http.content import MAX_PARTS
from respool.server.http.histories import MAX_MESSAGES, MAX_TOOLS


class TextBlock(OpenModel):
    type: Literal["text"]
    text: str


class Source(OpenModel):
    type: Short
    media_type: Short | None = None
    data: str | None = None
    url: str | None = None


class MediaBlock(OpenModel):
    type: Literal["image", "document"]
    source: Source
    title: Annotated[str, Field(max_length=1000)] | None = None


class OtherBlock(OpenModel):
    type: Short


InnerBlock = Annotated[
    Annotated[TextBlock, Tag("@text")]
    | Annotated[MediaBlock, Tag("@image")]
    | Annotated[MediaBlock, Tag("@document")]
    | Annotated[OtherBlock, Tag("@other")],
    by_known_type("text", "image", "document"),
]
InnerContent = Annotated[
    TextMember | Annotated[list[InnerBlock], Field(max_length=MAX_PARTS, fail_fast=True), LIST], TEXT_OR_LIST
]


class ToolUseBlock(OpenModel):
    type: Literal["tool_use"]
    id: str
    name: str
    input: JsonObject


class ToolResultBlock(OpenModel):
    type: Literal["tool_result"]
    tool_use_id: str
    content: InnerContent | None = None
    is_error: bool | None = None


class ThinkingBlock(OpenModel):
    type: Literal["thinking"]
    thinking: str


Block = Annotated[
    Annotated[TextBlock, Tag("@text")]
    | Annotated[MediaBlock, Tag("@image")]
    | Annotated[MediaBlock, Tag("@document")]
    | Annotated[ToolUseBlock, Tag("@tool_use")]
    | Annotated[ToolResultBlock, Tag("@tool_result")]
    | Annotated[ThinkingBlock, Tag("@thinking")]
    | Annotated[OtherBlock, Tag("@other")],
    by_known_type("text", "image", "document", "tool_use", "tool_result", "thinking"),
]


class InputMessage(OpenModel):
    role: Literal["user", "assistant", "system"]
    content: Annotated[
        TextMember | Annotated[list[Block], Field(max_length=MAX_PARTS, fail_fast=True), LIST], TEXT_OR_LIST
    ]


class MessagesTool(OpenModel):
    """One with a `type` other than `custom` is defined by the provider."""

    type: Short | None = None
    name: Short | None = None
    description: str | None = None
    input_schema: JsonObject | None = None
    strict: bool | None = None


class MessagesToolChoice(OpenModel):
    type: Literal["auto", "any", "tool", "none"]
    name: Short | None = None
    disable_parallel_tool_use: bool | None = None


class Thinking(OpenModel):
    type: Short
    budget_tokens: Count | None = None


class OutputSchema(OpenModel):
    type: Short
    json_schema: JsonObject | None = Field(None, alias="schema")


class OutputConfig(OpenModel):
    effort: Short | None = None
    format: OutputSchema | None = None


class MessageMetadata(OpenModel):
    user_id: Short | None = None


class CountTokens(OpenModel):
    model: Short | None = None
    messages: Annotated[list[InputMessage], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
    system: Annotated[TextMember | Annotated[ListOf[TextBlock], LIST], TEXT_OR_LIST] | None = None
    tools: Annotated[list[MessagesTool], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None
    tool_choice: MessagesToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    output_format: OutputSchema | None = None


class CreateMessage(CountTokens):
    max_tokens: Count
    stream: bool | None = None
    store: bool | None = Field(
        None, description="A turn is stored unless this is false. No provider gets it."
    )
    stop_sequences: ListOf[str] | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    service_tier: Short | None = None
    metadata: MessageMetadata | None = None
