"""The models of the items that a request can hold."""

from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Discriminator, Field, Tag

from respool.server.http.bodies import LIST, TEXT_OR_LIST, ListOf, StrictModel, TextMember
from respool.server.http.content import Content
from respool.server.responses.tools import Tools

MAX_ITEMS = 10_000

Id = Annotated[str, Field(min_length=1, max_length=512)]


class _Item(StrictModel):
    """An item whose id may be left out."""

    id: Id | None = None


class MessageItem(_Item):
    type: Literal["message"] | None = None
    role: Literal["user", "assistant", "system", "developer"]
    content: Content
    phase: Literal["commentary", "final_answer"] | None = None


class FunctionCallItem(_Item):
    type: Literal["function_call"]
    call_id: Id
    name: Id
    namespace: Id | None = None
    arguments: str


class CustomCallItem(_Item):
    type: Literal["custom_tool_call"]
    call_id: Id
    name: Id
    namespace: Id | None = None
    input: str


class OutputItem(_Item):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: Id
    output: Content


class ReasoningText(StrictModel):
    text: str


class ReasoningItem(_Item):
    type: Literal["reasoning"]
    summary: ListOf[ReasoningText] = []
    content: ListOf[ReasoningText] | None = None
    encrypted_content: str | None = None


class McpItem(StrictModel):
    type: Literal["mcp_call", "mcp_approval_request"]
    id: Id
    server_label: Id
    name: Id
    arguments: str
    approval_request_id: Id | None = None
    output: str | None = None
    error: Any = None


class ApprovalItem(_Item):
    type: Literal["mcp_approval_response"]
    approval_request_id: Id
    approve: bool
    reason: str | None = None


class CompactionItem(_Item):
    type: Literal["compaction"]
    encrypted_content: str


class ReferenceItem(StrictModel):
    type: Literal["item_reference"] | None = None
    id: Id


class ToolsItem(_Item):
    """More of the request's `tools`."""

    type: Literal["additional_tools"]
    tools: Tools


class ListingItem(_Item):
    """Ignored: an MCP server's tools are listed afresh."""

    type: Literal["mcp_list_tools"]


class HostedItem(_Item):
    """What a provider's own tool did."""

    model_config = ConfigDict(extra="allow")
    type: Literal["web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"]


def _types_of(member: type[StrictModel]) -> tuple[str, ...]:
    names = get_args(member.model_fields["type"].annotation)
    return names if isinstance(names[0], str) else get_args(names[0])  # the type may be left out


_MEMBERS = (MessageItem, FunctionCallItem, CustomCallItem, OutputItem, ReasoningItem, McpItem, ApprovalItem)
_MEMBER_OF = {
    name: member.__name__
    for member in (*_MEMBERS, CompactionItem, ReferenceItem, ToolsItem, ListingItem, HostedItem)
    for name in _types_of(member)
}


def _member(value: Any) -> str | None:
    """Without a type it is a message or, if it has nothing but an id, a reference."""
    if not isinstance(value, dict):
        return None
    kind = value.get("type") or ("item_reference" if value.keys() - {"type"} == {"id"} else "message")
    return f"@{_MEMBER_OF.get(str(kind))}"


Item = Annotated[
    Annotated[MessageItem, Tag("@MessageItem")]
    | Annotated[FunctionCallItem, Tag("@FunctionCallItem")]
    | Annotated[CustomCallItem, Tag("@CustomCallItem")]
    | Annotated[OutputItem, Tag("@OutputItem")]
    | Annotated[ReasoningItem, Tag("@ReasoningItem")]
    | Annotated[McpItem, Tag("@McpItem")]
    | Annotated[ApprovalItem, Tag("@ApprovalItem")]
    | Annotated[CompactionItem, Tag("@CompactionItem")]
    | Annotated[ReferenceItem, Tag("@ReferenceItem")]
    | Annotated[ToolsItem, Tag("@ToolsItem")]
    | Annotated[ListingItem, Tag("@ListingItem")]
    | Annotated[HostedItem, Tag("@HostedItem")],
    Discriminator(
        _member,
        custom_error_type="unsupported_member",
        custom_error_message=f"expected an object whose `type` is one of: {', '.join(_MEMBER_OF)}",
    ),
]
Input = Annotated[
    TextMember | Annotated[list[Item], Field(max_length=MAX_ITEMS, fail_fast=True), LIST], TEXT_OR_LIST
]
