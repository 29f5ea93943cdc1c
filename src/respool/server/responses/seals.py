"""What travels sealed with a client that holds its own history: providers' signatures, and compacted contexts."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field, TypeAdapter

from respool import long_json
from respool.errors import InvalidRequest
from respool.history.entries import AssistantMessage, Message, shown_blobs
from respool.history.parts import OutputPart, Reasoning, Refusal, ToolCall
from respool.safe_json import JsonObject
from respool.sessions.compaction.unstored import SUMMARY_MARK
from respool.sessions.responses.sealing import Broken, Sealer


@dataclass(frozen=True, slots=True)
class Signatures:
    """What a provider sent with a step, or with one piece of its reasoning. `parts` go by item or call id."""

    route: str | None = None
    extra: JsonObject | None = None
    parts: dict[str, JsonObject] = field(default_factory=dict)
    provider_ids: dict[str, str] = field(default_factory=dict)
    own: JsonObject | None = None

    @classmethod
    def of_step(cls, step: AssistantMessage) -> "Signatures":
        """Without those of the reasoning that has items of its own."""
        signed = (part for part in step.parts if not isinstance(part, Reasoning) or is_hosted(part))
        extras = ((_name_of(part), getattr(part, "extra", None)) for part in signed)
        parts = {name: extra for name, extra in extras if extra}
        ids = {call.call_id: call.provider_id for call in step.calls if call.provider_id}
        return cls(step.route, step.extra, parts, ids)

    def restored(self, step: AssistantMessage) -> AssistantMessage:
        if step.route not in (None, self.route):
            return step
        parts = tuple(map(self._part, step.parts))
        return replace(step, parts=parts, route=self.route, extra=self.extra or step.extra)

    def _part(self, part: OutputPart) -> OutputPart:
        if isinstance(part, ToolCall):
            part = replace(part, provider_id=self.provider_ids.get(part.call_id, part.provider_id))
        extra = self.parts.get(_name_of(part))
        return replace(part, extra=extra) if extra and not isinstance(part, Refusal) else part


@dataclass(frozen=True, slots=True)
class _Compacted:
    """A compacted context, with the bytes of its blobs in base64 by hash."""

    messages: tuple[Annotated[Message, Field(discriminator="kind")], ...]
    blobs: dict[str, str]


_SIGNATURES = TypeAdapter(Signatures)
_COMPACTED = TypeAdapter(_Compacted)


def is_hosted(part: Reasoning) -> bool:
    """Whether it stands for the work of a provider's own tool."""
    return str((part.hosted or part.extra or {}).get("type")).endswith("_call")


def seal_signatures(sealer: Sealer, signatures: Signatures) -> str:
    return sealer.seal("reasoning", _SIGNATURES.dump_json(signatures, exclude_defaults=True))


def open_signatures(sealer: Sealer, sealed: str, param: str) -> Signatures:
    return _SIGNATURES.validate_json(_open(sealer, "reasoning", sealed, param))


def seal_context(sealer: Sealer, messages: Sequence[Message]) -> str:
    return sealer.seal("compaction", _encoded(tuple(map(_as_shown, messages))))


def _encoded(messages: tuple[Message, ...]) -> bytes:
    blobs = {blob.hash: long_json.Base64(blob.read()) for each in messages for blob in shown_blobs(each)}
    fields = _COMPACTED.dump_python(_Compacted(messages, {}), exclude_none=True)
    return long_json.dumps(fields | {"blobs": blobs})


def open_context(sealer: Sealer, sealed: str, param: str) -> tuple[Message, ...]:
    context = _COMPACTED.validate_json(_open(sealer, "compaction", sealed, param))
    for blob in (blob for message in context.messages for blob in shown_blobs(message)):
        blob.data = base64.b64decode(context.blobs[blob.hash])
    return context.messages


def _as_shown(message: Message) -> Message:
    """Without ids, which a client could send again beside it, and without what only our store can give."""
    if isinstance(message, AssistantMessage):
        return replace(message, parts=tuple(replace(part, id=None) for part in message.parts), sample=None)
    message = message if message.id == SUMMARY_MARK else replace(message, id=None)
    return replace(message, whole=None) if message.kind == "tool_result" else message


def _name_of(part: OutputPart) -> str:
    return part.call_id if isinstance(part, ToolCall) else part.id or ""


def _open(sealer: Sealer, purpose: str, sealed: str, param: str) -> bytes:
    try:
        return sealer.open(purpose, sealed)
    except Broken:
        message = f"`{param}` was changed, or was not made by this server."
        raise InvalidRequest(message, param=param, code="invalid_encrypted_content") from None
