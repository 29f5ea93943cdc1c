"""The body of `POST /v1/chat/completions`. It checks only what Respool reads: the provider checks the rest."""

from typing import Annotated, Literal

from pydantic import Field, Tag

from respool.safe_json import JsonObject
from respool.server.http.bodies import (
    LIST,
    TEXT_OR_LIST,
    TEXT_OR_OBJECT,
    Count,
    ListOf,
    OpenModel,
    Short,
    TextMember,
    by_known_type,
)
from respool.server.http.content import MAX_PARTS
from respool.server.http.histories import MAX_MESSAGES, MAX_TOOLS


class TextPart(OpenModel):
    type: Literal["text"]
    text: str


class RefusalPart(OpenModel):
    type: Literal["refusal"]
    refusal: str


class ImageUrl(OpenModel):
    url: str
    detail: Short | None = None


class ImagePart(OpenModel):
    type: Literal["image_url"]
    image_url: Annotated[TextMember | Annotated[ImageUrl, Tag("@object")], TEXT_OR_OBJECT]


class Document(OpenModel):
    filename: Annotated[str, Field(max_length=1000)] | None = None
    file_data: str


class FilePart(OpenModel):
    type: Literal["file"]
    file: Document


class OtherPart(OpenModel):
    type: Short


Part = Annotated[
    Annotated[TextPart, Tag("@text")]
    | Annotated[RefusalPart, Tag("@refusal")]
    | Annotated[ImagePart, Tag("@image_url")]
    | Annotated[FilePart, Tag("@file")]
    | Annotated[OtherPart, Tag("@other")],
    by_known_type("text", "refusal", "image_url", "file"),
]
Content = Annotated[
    TextMember | Annotated[list[Part], Field(max_length=MAX_PARTS, fail_fast=True), LIST], TEXT_OR_LIST
]


class Called(OpenModel):
    """A function with its `arguments`, or a custom tool with its `input`."""

    name: str
    arguments: str | JsonObject | None = None
    input: str | None = None


class Call(OpenModel):
    id: str | None = None
    type: Short | None = None
    function: Called | None = None
    custom: Called | None = None


class ChatMessage(OpenModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Content | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: Annotated[list[Call], Field(max_length=MAX_PARTS, fail_fast=True)] | None = None
    tool_call_id: str | None = None
    function_call: Called | None = None


class Function(OpenModel):
    name: Short
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool | None = None


class ChatTool(OpenModel):
    type: Short = "function"
    function: Function | None = None


class JsonSchema(OpenModel):
    name: Short = "response"
    description: str | None = None
    json_schema: JsonObject | None = Field(None, alias="schema")
    strict: bool | None = None


class ResponseFormat(OpenModel):
    type: Short
    json_schema: JsonSchema | None = None


class StreamOptions(OpenModel):
    include_usage: bool | None = None


class CreateChatCompletion(OpenModel):
    model: Short | None = None
    messages: Annotated[list[ChatMessage], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    store: bool | None = Field(None, description="A turn is stored unless this is false.")
    tools: Annotated[list[ChatTool], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None
    tool_choice: Annotated[TextMember | Annotated[JsonObject, Tag("@object")], TEXT_OR_OBJECT] | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: Short | None = None
    verbosity: Short | None = None
    max_completion_tokens: Count | None = None
    max_tokens: Annotated[int, Field(ge=-1, lt=2**31)] | None = None  # to llama.cpp, -1 means no limit
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: Annotated[TextMember | Annotated[ListOf[str], LIST], TEXT_OR_LIST] | None = None
    seed: int | None = None
    n: Count | None = None
    service_tier: Short | None = None
    provider: JsonObject | None = None
    prompt_cache_key: Short | None = None
    safety_identifier: Short | None = None
    user: Short | None = None
