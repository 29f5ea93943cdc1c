"""What every wire needs: the interface of its reader, and helpers for content, tools and options."""

import hashlib
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal, Protocol, Self

from respool.history.immutable import immutable
from respool.history.parts import File, Image, InputPart, Text
from respool.history.usage import Terms
from respool.long_json import Base64
from respool.models.dialects import Dialect
from respool.models.draft import Draft, DraftPart
from respool.models.request import Options, Setup, ToolSpec
from respool.models.wires.schemas import adapted_tools
from respool.safe_json import JsonObject, as_object, as_text, parse_object
from respool.text import clean

PRICED_TIERS = ("flex", "priority", "fast", "ultrafast")
CACHED = {"cache_control": {"type": "ephemeral"}}
JSON_ONLY = "Answer with one JSON object, and nothing before or after it."

_MAX_COST_USD = 1_000_000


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


def url_of(part: Image | File) -> Base64 | str:
    return Base64(part.blob.read(), f"data:{part.media_type};base64,") if part.blob else part.url or ""


@immutable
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
        if not dialect.obeys_tool_choice and forced:
            tools, choice, forced = tuple(tool for tool in tools if tool.name == forced), "required", None
        elif not dialect.obeys_tool_choice and choice == "none":
            tools = ()
        if plea_for_a_call(setup, dialect):
            choice, forced = "auto", None
        adapted = adapted_tools(setup, dialect)
        return cls(tuple(adapted.get(tool.name, tool) for tool in tools), choice, forced, parallel)


def must_call(options: Options) -> bool:
    return bool(options.forced_tool) or options.tool_choice == "required"


def plea_for_a_call(setup: Setup, dialect: Dialect) -> str | None:
    """A line for the system prompt, in place of a `tool_choice` that would be refused or ignored."""
    if dialect.can_force_a_call or not (setup.tools and must_call(setup.options)):
        return None
    forced = setup.options.forced_tool
    return f"You must answer by calling {f'the tool `{forced}`' if forced else 'one of the tools'}."


def paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(filter(None, texts)) or None


def effort_of(options: Options, dialect: Dialect) -> str | None:
    """The effort nearest to the one that was asked for, of those that the model takes in this request."""
    if dialect.always_thinks:
        return "low" if options.effort == "none" else options.effort
    may_not_think = must_call(options) and dialect.takes_forced_calls and not dialect.thinks_when_forced
    return "none" if may_not_think else options.effort


def automatic_caching(dialect: Dialect) -> JsonObject:
    """Asks a gateway to mark the end of each request for Claude's cache, which leaves the messages as they are."""
    is_wanted = dialect.needs_cache_markers and dialect.takes_cache_markers and dialect.caches_automatically
    return CACHED if is_wanted else {}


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


def cost_of(usage: JsonObject) -> Decimal | None:
    """What OpenRouter says that a call cost. Other servers' `cost` has no known unit, and no `is_byok` beside it.

    With the user's own key at the model's maker, `cost` is only the gateway's fee.
    """
    if not isinstance(usage.get("is_byok"), bool):
        return None
    amounts: list[Any] = [usage.get("cost")]
    if usage["is_byok"]:
        amounts.append(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    costs = [
        Decimal(str(each)) for each in amounts if type(each) in (int, float) and 0 <= each < _MAX_COST_USD
    ]
    return sum(costs, Decimal(0)) if len(costs) == len(amounts) else None


def namesakes(draft: Draft, provider_id: str, name: str) -> list[DraftPart]:
    """The calls that a new one may only be repeating. Without ids, two equal calls are two calls."""
    return [part for part in draft.parts if (part.provider_id, part.name) == (provider_id, name)]


def is_repeat(draft: Draft, provider_id: str, name: str, arguments: str) -> bool:
    """Whether the draft has this very call. Some servers send one twice, and some give all calls one id."""

    def value_of(text: str) -> JsonObject | str:
        value = parse_object(clean(text) or "{}")
        return text if value is None else value

    return any(value_of(part.text) == value_of(arguments) for part in namesakes(draft, provider_id, name))


def sampling(options: Options, dialect: Dialect) -> JsonObject:
    return given(temperature=options.temperature, top_p=options.top_p) if dialect.takes_sampling else {}
