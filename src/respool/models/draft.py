"""A model's message while it streams. Wires write into it, and a listener hears of each new piece."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal

from respool.history.entries import AssistantMessage, Stop
from respool.history.ids import ItemIds
from respool.history.parts import Alias, OutputPart, Reasoning, Refusal, Text, ToolCall
from respool.history.usage import STANDARD, Inference, Usage
from respool.safe_json import JsonObject, cleaned, parse_object
from respool.text import StreamCleaner, clean

PartKind = Literal["text", "refusal", "reasoning", "call"]

_ID_PREFIXES: dict[PartKind, str] = {"text": "msg", "refusal": "msg", "reasoning": "rs", "call": "fc"}
_ALIASED_PREFIXES = {"custom": "ctc", "mcp": "mcp", "approval": "mcpr"}

Aliases = Callable[[str], Alias | None]


def _no_alias(name: str) -> None:
    return None


@dataclass(slots=True)
class DraftPart:
    """One part of a draft: text, a refusal, reasoning or a call."""

    kind: PartKind
    id: str
    call_id: str = ""
    name: str = ""
    provider_id: str | None = None
    extra: JsonObject = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)
    cleaner: StreamCleaner = field(default_factory=StreamCleaner)
    annotations: list[JsonObject] = field(default_factory=list)
    aliases: Aliases = _no_alias

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def finished(self) -> OutputPart:
        extra = cleaned(self.extra) or None
        match self.kind:
            case "text":
                return Text(self.text, self.id, extra, annotations=tuple(cleaned(self.annotations)) or None)
            case "refusal":
                return Refusal(self.text, self.id)
            case "reasoning":
                return Reasoning(self.text, self.id, extra)
            case "call":
                arguments = self.text or "{}"
                is_broken = parse_object(arguments) is None
                alias = self.aliases(self.name)
                prefix = alias and _ALIASED_PREFIXES.get(alias.kind)
                item_id = self.id.replace("fc", prefix, 1) if prefix else self.id
                return ToolCall(
                    self.call_id, self.name, arguments, self.provider_id, is_broken, item_id, extra, alias
                )


# Hears of a new piece, and says whether it has passed that on to somebody.
Listener = Callable[[DraftPart, str], bool]


def ignore(part: DraftPart, piece: str) -> bool:
    """The listener for a message that nobody watches."""
    return False


class Draft:
    """A message that is still streaming. What `was_shown` cannot be taken back."""

    def __init__(self, ids: ItemIds, listener: Listener = ignore) -> None:
        self.aliases: Aliases = _no_alias
        self.route: str | None = None
        # Hears of each frame that the provider sends, once the draft has what is in it.
        self.on_frame: Callable[[], None] = lambda: None
        self._ids = ids
        self._listener = listener
        self.restart()

    def restart(self) -> None:
        self.parts: list[DraftPart] = []
        self.extra: JsonObject = {}
        self.usage: Usage | None = None
        self.terms = STANDARD
        self.cost_usd: Decimal | None = None  # what the provider says that it has charged
        # What the provider also ran for this request. Its model is empty where it is the request's own.
        self.side_calls: list[Inference] = []
        self.stop: Stop | None = None
        self.was_shown = False
        self.has_output = False  # if only reasoning, or a tool's name
        self.replying_since: float | None = (
            None  # on the monotonic clock; None again once the call has failed
        )
        # The reply as it came, of a request that was passed on as its client wrote it.
        self.frames: list[JsonObject] = []

    @property
    def has_answer(self) -> bool:
        """Whether more has arrived than reasoning and a tool's name."""
        return any(part.pieces for part in self.parts if part.kind != "reasoning")

    def write(self, kind: PartKind, piece: str) -> None:
        """Add to the last part if it is of this kind, and otherwise to a new one."""
        if piece:
            continues = self.parts and self.parts[-1].kind == kind
            self.append(self.parts[-1] if continues else self.begin(kind), piece)

    def begin(self, kind: PartKind) -> DraftPart:
        if self.parts and self.parts[-1].kind != "call":
            self._show(self.parts[-1], self.parts[-1].cleaner.flush())
        serial = self._ids.next()
        part = DraftPart(kind, f"{_ID_PREFIXES[kind]}_{serial}", f"call_{serial}" if kind == "call" else "")
        self.parts.append(part)
        return part

    def begin_call(self, name: str, provider_id: str | None) -> DraftPart:
        part = self.begin("call")
        part.name = clean(name)
        part.provider_id = provider_id and clean(provider_id)
        part.aliases = self.aliases
        self._tell(part, "")
        return part

    def append(self, part: DraftPart, piece: str) -> None:
        """Parts are shown in order, so late text for one that is closed goes to the end. Calls stay open."""
        if part.kind == "call" or part is self.parts[-1]:
            self._show(part, part.cleaner.feed(piece))
        else:
            self.write(part.kind, piece)

    def message(self, route: str, stop: Stop) -> AssistantMessage:
        """What has arrived. Unless the model finished, its calls are marked so that none of them runs."""
        for part in self.parts:
            self._show(part, part.cleaner.flush())
        parts = [part.finished() for part in self.parts]
        # At a length limit only the last part was cut. A stream that broke vouches for none.
        suspect = {Stop.DONE: len(parts), Stop.LENGTH: len(parts) - 1}.get(stop, 0)
        for index, finished in enumerate(parts):
            if index >= suspect and isinstance(finished, ToolCall):
                parts[index] = replace(finished, cut_off=True)
        return AssistantMessage(tuple(parts), route, stop, cleaned(self.extra) or None)

    def _show(self, part: DraftPart, piece: str) -> None:
        if piece:
            part.pieces.append(piece)
            self._tell(part, piece)

    def _tell(self, part: DraftPart, piece: str) -> None:
        self.has_output = True
        self.was_shown |= self._listener(part, piece)
