"""What a model is asked, in no provider's shape."""

from dataclasses import dataclass, field
from typing import Literal

from respool.config import WireName
from respool.history.entries import Message
from respool.history.immutable import immutable
from respool.history.parts import Alias
from respool.safe_json import JsonObject


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool | None = None


@dataclass(frozen=True, slots=True)
class OutputFormat:
    type: Literal["json_object", "json_schema"]
    name: str | None = None
    description: str | None = None
    schema: JsonObject | None = None
    strict: bool | None = None


@immutable
class Options:
    """How to answer. None leaves a choice to the provider.

    `allowed_tools` holds names, and the types of hosted tools. `forced_hosted` and `include` are about those.
    """

    tool_choice: Literal["auto", "none", "required"] | None = None
    forced_tool: str | None = None
    parallel_tool_calls: bool | None = None
    format: OutputFormat | None = None
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    max_output_tokens: int | None = None
    effort: str | None = None
    verbosity: str | None = None
    cache_key: str | None = None
    allowed_tools: tuple[str, ...] | None = None
    forced_hosted: str | None = None
    include: tuple[str, ...] | None = None
    stop: tuple[str, ...] | None = None
    seed: int | None = None
    top_k: int | None = None
    service_tier: str | None = None
    safety_identifier: str | None = None
    provider: JsonObject | None = None  # how a gateway such as OpenRouter is to choose among its providers
    max_tool_calls: int | None = None


@immutable
class Verbatim:
    """A request as its client wrote it, for a route whose wire is the client's own protocol.

    The `messages` in `body` are only the instructions that open them: the others are each message's `original`.
    `untranslated` names what any other wire does not get. One that `was_refused` is translated for its own too.
    """

    wire: WireName
    body: JsonObject
    headers: dict[str, str] = field(default_factory=dict)
    untranslated: tuple[str, ...] = ()
    was_refused: bool = False


@immutable
class Setup:
    """Everything in a request but the conversation. It stays the same through a run.

    `hosted` are tools that the provider runs, in the Responses wire's shape. If any tool is not a plain function,
    `declared` holds them all as the client gave them, and `aliases` says what it knows each of `tools` as.
    `opening` stands in for the instructions that open a stored conversation, once its client has changed them.
    """

    instructions: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    options: Options = Options()
    hosted: tuple[JsonObject, ...] = ()
    aliases: dict[str, Alias] = field(default_factory=dict)
    declared: tuple[JsonObject, ...] | None = None
    opening: str | None = None
    verbatim: Verbatim | None = None

    def verbatim_on(self, wire: WireName) -> Verbatim | None:
        verbatim = self.verbatim
        return verbatim if verbatim and verbatim.wire == wire and not verbatim.was_refused else None

    def alias_of(self, name: str) -> Alias | None:
        allowed = self.options.allowed_tools
        return self.aliases.get(name) if allowed is None or name in allowed else Alias("withheld", name)


@immutable
class Prefix:
    """The first messages of a request, already encoded. It holds what it was made from, so it is never stale."""

    variant: object = None
    messages: tuple[Message, ...] = ()
    encoded: bytes = b""
    call_ids: frozenset[str] = frozenset()


@dataclass(slots=True)
class Request:
    """One call's input: a setup and a conversation."""

    setup: Setup
    messages: tuple[Message, ...]
    prefix: Prefix = field(default_factory=Prefix)  # updated by encoding; hand it to the next request
    revision: int = 0  # changes whenever a compaction or a mask edits earlier messages
    output_room: int = 8192  # what was kept free for the answer, for wires that must name a limit
    unedited_from: int = 0  # the first message that is newer than the last edit
    # The ids of the other routes that answer for the same model. Its client sends their signatures back unawares.
    other_routes: frozenset[str] = frozenset()
