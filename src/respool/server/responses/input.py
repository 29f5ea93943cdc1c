"""The messages that a request's items stand for. Items from the model's side that stand together are one step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import orjson
from starlette.requests import HTTPConnection

from respool.errors import InvalidRequest
from respool.history import items as stored
from respool.history import pairing
from respool.history.approvals import Answer
from respool.history.entries import AssistantMessage, Message, Outcome, ToolResult, UserMessage
from respool.history.immutable import immutable
from respool.history.parts import Alias, OutputPart, Reasoning, Refusal, Text, ToolCall
from respool.safe_json import JsonObject
from respool.server.http.content import RefusalPart, TextPart, input_parts
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.json_io import check_messages
from respool.server.http.sent import Reader, SentHistory
from respool.server.responses import item_models as models
from respool.server.responses import seals
from respool.server.responses.seals import Signatures
from respool.server.responses.tools import flat_name
from respool.sessions.responses import sealing
from respool.sessions.responses.items import referenced
from respool.sessions.responses.sealing import Sealer

Items = str | Sequence[models.Item]

# What a reference names may be deleted, a compaction may unpack to any size, and tools are read elsewhere.
_READ_EVERY_TIME = (models.ReferenceItem, models.CompactionItem, models.ToolsItem)


@immutable
class Lookups:
    """What is needed to read items: the stored ones that they refer to, and the sealer."""

    references: Mapping[str, stored.Item] = field(default_factory=dict)
    sealer: Sealer | None = None


@dataclass(slots=True)
class ParsedInput:
    """An input's messages, and by call id the approvals and refusals that are still to be acted on.

    Each of those has a result among the messages, which keeps its place.
    """

    messages: list[Message] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)


async def lookups_for(request: HTTPConnection, items: Items, param: str, start: int = 0) -> Lookups:
    if isinstance(items, str):
        return Lookups()
    wanted = {
        item.id: f"{param}[{n}].id"
        for n, item in enumerate(items, start)
        if isinstance(item, models.ReferenceItem)
    }
    sealable = (item for item in items if isinstance(item, models.ReasoningItem | models.CompactionItem))
    has_seals = any(item.encrypted_content is not None for item in sealable)
    db = db_of(request)
    found = await referenced(db, wanted)
    return Lookups(found, await node_of(request).sealing.sealer(db) if has_seals else None)


def translate(items: Items, lookups: Lookups, param: str = "input") -> ParsedInput:
    if isinstance(items, str):
        return ParsedInput([UserMessage(input_parts(items, param))])
    reader = _ItemReader(lookups, param)
    for index, item in enumerate(items):
        reader.read(item, {}, index)
    return reader.finish()


def translate_resent(items: Sequence[models.Item], lookups: Lookups, history: SentHistory) -> ParsedInput:
    if any(isinstance(item, _READ_EVERY_TIME) for item in items):
        history.keep_nothing()
    return history.read(_ItemReader(lookups), items).finish()


class _ItemReader(Reader):
    """Reads items into messages, gathering those from the model's side into steps."""

    def __init__(self, lookups: Lookups | None = None, param: str = "input") -> None:
        self.done = ParsedInput()
        self._lookups = lookups or Lookups()
        self._param = param
        self._ids: set[str] = set()
        self._checked = 0
        self._parts: list[OutputPart] = []
        self._results: list[ToolResult] = []
        self._signatures: list[Signatures] = []
        self._answer_places: dict[str, int] = {}

    def read(self, item: models.Item, raw: JsonObject, index: int) -> None:
        param = f"{self._param}[{index}]"
        if item.id in self._ids:
            raise InvalidRequest(f"Duplicate item found with id {item.id!r}.", param=f"{param}.id")
        if item.id:
            self._ids.add(item.id)
        self._read(item, param)

    def go_on_from(self, other: Self) -> None:
        self.done = ParsedInput(other.done.messages.copy(), other.done.answers.copy())
        self._ids, self._checked = other._ids.copy(), len(other.done.messages)
        self._parts, self._results = other._parts.copy(), other._results.copy()
        self._signatures, self._answer_places = other._signatures.copy(), other._answer_places.copy()

    def finish(self) -> ParsedInput:
        self.end_step()
        check_messages(self.done.messages, self._checked)
        return self.done

    def _read(self, item: models.Item, param: str) -> None:
        match item:
            case models.MessageItem():
                self._message(item, param)
            case models.FunctionCallItem() | models.CustomCallItem():
                self._add_parts(_call(item))
            case models.OutputItem():
                self._add(ToolResult(item.call_id, input_parts(item.output, f"{param}.output"), id=item.id))
            case models.ReasoningItem():
                self._reasoning(item, f"{param}.encrypted_content")
            case models.HostedItem():
                self._add_parts(Reasoning("", item.id, hosted=item.model_dump()))
            case models.McpItem():
                self._mcp(item)
            case models.ApprovalItem():
                self._answer(item)
            case models.ReferenceItem():
                self._reference(self._lookups.references[item.id])
            case models.CompactionItem():
                assert self._lookups.sealer
                self.end_step()
                context = seals.open_context(
                    self._lookups.sealer, item.encrypted_content, f"{param}.encrypted_content"
                )
                self.done = ParsedInput(list(context))  # it stands for all that came before it
                self._checked = 0

    def end_step(self) -> None:
        if self._parts:
            self.done.answers.clear()  # the model has gone on since, so they are history
            step = AssistantMessage(tuple(self._parts))
            for signatures in self._signatures:
                step = signatures.restored(step)
            self.done.messages += [step, *self._results]
        self._parts, self._results, self._signatures = [], [], []

    def _add(self, message: Message) -> None:
        self.end_step()
        if isinstance(message, ToolResult) and message.call_id in self.done.answers:
            del self.done.answers[message.call_id]
            self.done.messages[self._answer_places[message.call_id]] = message
        else:
            self.done.messages.append(message)

    def _add_parts(self, *parts: OutputPart) -> None:
        if self._results and not all(isinstance(part, ToolCall) for part in parts):
            self.end_step()
        self._parts += parts

    def _message(self, item: models.MessageItem, param: str) -> None:
        if item.role != "assistant":
            return self._add(UserMessage(input_parts(item.content, f"{param}.content"), item.role, item.id))
        if isinstance(item.content, str):
            return self._add_parts(Text(item.content, item.id, phase=item.phase))
        for part in item.content:
            if isinstance(part, TextPart):
                self._add_parts(Text(part.text, item.id, phase=item.phase))
            elif isinstance(part, RefusalPart):
                self._add_parts(Refusal(part.refusal, item.id))
            else:
                message = "An assistant message cannot hold an image or a file."
                raise InvalidRequest(message, param=f"{param}.content")
        return None

    def _reasoning(self, item: models.ReasoningItem, param: str) -> None:
        """Encrypted content that is not ours is some provider's, and of no use to another."""
        text = "\n\n".join(part.text for part in item.content or item.summary)
        sealed = item.encrypted_content or ""
        signatures = Signatures()
        if sealed.startswith(sealing.PREFIX) and self._lookups.sealer:
            signatures = seals.open_signatures(self._lookups.sealer, sealed, param)
        is_only_a_carrier = signatures.route and not (text or signatures.own)
        parts = [] if is_only_a_carrier else [Reasoning(text, item.id, signatures.own)]
        self._add_parts(*parts)
        if signatures.route:
            self._signatures.append(signatures)

    def _answer(self, item: models.ApprovalItem) -> None:
        self.end_step()
        call_id = _call_id(item.approval_request_id)
        if call_id not in self.done.answers:
            self._answer_places[call_id] = len(self.done.messages)
        outcome = Outcome.UNANSWERED if item.approve else Outcome.DENIED
        said = [Text(item.reason)] if item.reason else []
        self._add(pairing.close(ToolCall(call_id, "", ""), outcome, *said))
        self.done.answers[call_id] = Answer(item.approve, item.reason)

    def _mcp(self, item: models.McpItem) -> None:
        call_id = _call_id(item.approval_request_id or item.id)
        output = item.output if item.error is None else orjson.dumps(item.error).decode()
        result = ToolResult(
            call_id, (Text(output or ""),), Outcome.OK if item.error is None else Outcome.ERROR
        )
        if item.approval_request_id:
            self._add(replace(result, id=item.id))
            return
        alias = Alias("mcp" if item.type == "mcp_call" else "approval", item.name, item.server_label)
        self._add_parts(ToolCall(call_id, flat_name(alias), item.arguments, id=item.id, alias=alias))
        if item.type == "mcp_call":
            self._results.append(result)

    def _reference(self, item: stored.Item) -> None:
        message = item.message
        if not isinstance(message, AssistantMessage):
            self._add(replace(message, whole=None) if isinstance(message, ToolResult) else message)
            return
        self._add_parts(*item.parts)
        self._signatures.append(Signatures(message.route, message.extra))
        if item.result and item.call and item.call.kind == "mcp":
            self._results.append(replace(item.result, whole=None))


def _call(item: models.FunctionCallItem | models.CustomCallItem) -> ToolCall:
    if isinstance(item, models.CustomCallItem):
        alias = Alias("custom", item.name, item.namespace)
        arguments = orjson.dumps({"input": item.input}).decode()
    else:
        alias = Alias("function", item.name, item.namespace)
        arguments = item.arguments
    is_plain = alias.kind == "function" and not alias.group
    return ToolCall(item.call_id, flat_name(alias), arguments, id=item.id, alias=None if is_plain else alias)


def _call_id(item_id: str) -> str:
    """An MCP item shows no call id. Ours share their serial with their item's id."""
    return f"call_{item_id.partition('_')[2] or item_id}"
