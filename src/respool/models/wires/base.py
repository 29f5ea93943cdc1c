"""What every wire needs: the interface of its reader, and helpers for content, tools and options."""

import base64
import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

from respool.history.parts import Blob, File, Image, InputPart, Text
from respool.history.usage import Terms
from respool.models.dialects import Dialect
from respool.models.request import Options, Setup, ToolSpec
from respool.safe_json import JsonObject, as_text

PRICED_TIERS = ("flex", "priority", "fast", "ultrafast")


class StreamReader(Protocol):
    """Turns one reply's frames into a draft."""

    def read(self, frame: JsonObject) -> None:
        """Write one frame, or a whole unstreamed reply, into the draft. Raises `ModelError` for an error."""

    def end(self, *, saw_done: bool) -> None:
        """The stream is over. The draft's `stop` stays None unless the model finished."""


def given(**fields: Any) -> JsonObject:
    """`fields` without those that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def other_fields(value: JsonObject, *known: str) -> JsonObject:
    """What `value` says beside the fields that we store in our own way."""
    return {name: field for name, field in value.items() if name not in known and field not in (None, [], {})}


def plain_text(parts: tuple[InputPart, ...]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))


def has_attachments(parts: tuple[InputPart, ...]) -> bool:
    return not all(isinstance(part, Text) for part in parts)


def in_base64(blob: Blob) -> str:
    return base64.b64encode(blob.read()).decode()


def url_of(part: Image | File) -> str:
    return f"data:{part.media_type};base64,{in_base64(part.blob)}" if part.blob else part.url or ""


@dataclass(frozen=True, slots=True)
class ToolOffer:
    """The tools of a request and the choice among them, cut down to what a dialect takes."""

    tools: tuple[ToolSpec, ...]
    choice: Literal["auto", "none", "required"] | None
    forced: str | None
    parallel: bool | None

    @classmethod
    def of(cls, setup: Setup, dialect: Dialect) -> Self:
        """A server that ignores the choice of tool is offered only what the model may call."""
        choice, forced = setup.options.tool_choice, setup.options.forced_tool
        parallel = setup.options.parallel_tool_calls if dialect.calls_in_parallel else False
        allowed = setup.options.allowed_tools
        tools = tuple(tool for tool in setup.tools if allowed is None or tool.name in allowed)
        if dialect.obeys_tool_choice:
            return cls(tools, choice, forced, parallel)
        if forced:
            return cls(tuple(tool for tool in tools if tool.name == forced), "required", None, parallel)
        return cls(() if choice == "none" else tools, choice, None, parallel)


def parameters_of(tool: ToolSpec) -> JsonObject:
    return tool.parameters or {"type": "object", "properties": {}}


def optional(dialect: Dialect, **fields: Any) -> JsonObject:
    """`fields` without those that are None, or that the server does not know."""
    return {name: value for name, value in given(**fields).items() if name not in dialect.unknown_fields}


def end_user(options: Options) -> str | None:
    """The `safety_identifier`, hashed unless it is short and plain: providers refuse long ones, and addresses."""
    name = options.safety_identifier
    if not name or re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        return name or None
    return hashlib.sha256(name.encode()).hexdigest()


def routing(options: Options, dialect: Dialect) -> JsonObject:
    """Who asks and who is to answer, as both of OpenAI's wires say it."""
    return optional(
        dialect,
        service_tier=options.service_tier,
        safety_identifier=end_user(options),
        provider=options.provider,
    )


def terms_of(reply: JsonObject, known: Terms) -> Terms:
    """The tier that a reply was served in, if that has prices of its own. Servers name the usual one as they like."""
    tier = as_text(reply.get("service_tier"))
    if not tier:
        return known
    return replace(known, service_tier=tier if tier in PRICED_TIERS else None)


def sampling(options: Options, dialect: Dialect) -> JsonObject:
    return given(temperature=options.temperature, top_p=options.top_p) if dialect.takes_sampling else {}
