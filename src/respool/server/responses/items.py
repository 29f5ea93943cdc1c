"""The items of a request's `input`, and the messages that they stand for."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, Literal

from pydantic import Field, Tag

from respool.errors import InvalidRequest
from respool.history.entries import AssistantMessage, Message, ToolResult, UserMessage
from respool.history.parts import OutputPart, Reasoning, Refusal, Text, ToolCall
from respool.server.content import Content, ImagePart, RefusalPart, input_parts
from respool.server.unions import LIST, TEXT_OR_LIST, Shape, TextMember, by_type

MAX_ITEMS = 50_000

Id = Annotated[str, Field(min_length=1, max_length=512)]


class MessageItem(Shape):
    type: Literal["message"] | None = None
    role: Literal["user", "assistant", "system", "developer"]
    content: Content
    id: Id | None = None


class FunctionCallItem(Shape):
    type: Literal["function_call"]
    call_id: Id
    name: Id
    arguments: str
    id: Id | None = None


class FunctionCallOutputItem(Shape):
    type: Literal["function_call_output"]
    call_id: Id
    output: Content
    id: Id | None = None


class ReasoningText(Shape):
    text: str


class ReasoningItem(Shape):
    type: Literal["reasoning"]
    summary: list[ReasoningText] = []
    content: list[ReasoningText] | None = None
    id: Id | None = None


Item = Annotated[
    Annotated[MessageItem, Tag("@message")]
    | Annotated[FunctionCallItem, Tag("@function_call")]
    | Annotated[FunctionCallOutputItem, Tag("@function_call_output")]
    | Annotated[ReasoningItem, Tag("@reasoning")],
    by_type("message", "function_call", "function_call_output", "reasoning", default="message"),
]
Input = Annotated[TextMember | Annotated[list[Item], Field(max_length=MAX_ITEMS), LIST], TEXT_OR_LIST]


def to_messages(items: str | Sequence[Item]) -> list[Message]:
    """Items from the model's side that stand together are one step, and become one message."""
    if isinstance(items, str):
        return [UserMessage((Text(items),))]
    _refuse_repeated_ids(items)
    messages: list[Message] = []
    for from_model, group in groupby(enumerate(items), key=lambda pair: _is_from_model(pair[1])):
        if from_model:
            parts = (part for index, item in group for part in _output_parts(item, f"input[{index}]"))
            messages.append(AssistantMessage(tuple(parts)))
        else:
            messages += (_input_message(item, f"input[{index}]") for index, item in group)
    return messages


def _refuse_repeated_ids(items: Sequence[Item]) -> None:
    seen = set()
    for index, item in enumerate(items):
        if item.id in seen:
            raise InvalidRequest(f"Duplicate item found with id {item.id!r}.", param=f"input[{index}].id")
        if item.id:
            seen.add(item.id)


def _is_from_model(item: Item) -> bool:
    return (
        item.role == "assistant"
        if isinstance(item, MessageItem)
        else not isinstance(item, FunctionCallOutputItem)
    )


def _input_message(item: Item, param: str) -> Message:
    if isinstance(item, FunctionCallOutputItem):
        return ToolResult(item.call_id, input_parts(item.output, f"{param}.output"), id=item.id)
    assert isinstance(item, MessageItem) and item.role != "assistant"
    return UserMessage(input_parts(item.content, f"{param}.content"), item.role, item.id)


def _output_parts(item: Item, param: str) -> Iterator[OutputPart]:
    match item:
        case FunctionCallItem():
            yield ToolCall(item.call_id, item.name, item.arguments, id=item.id)
        case ReasoningItem():
            yield Reasoning("\n\n".join(part.text for part in item.content or item.summary), item.id)
        case MessageItem(content=str(text)):
            yield Text(text, item.id)
        case MessageItem(content=list(parts)):
            for part in parts:
                if isinstance(part, ImagePart):
                    raise InvalidRequest(
                        "An assistant message cannot hold an image.", param=f"{param}.content"
                    )
                yield (
                    Refusal(part.refusal, item.id)
                    if isinstance(part, RefusalPart)
                    else Text(part.text, item.id)
                )
