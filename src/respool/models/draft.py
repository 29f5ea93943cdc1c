"""A model's message while it streams. Wires write into it, and a listener hears of each new piece."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal, NoReturn

import orjson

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

# The limits on a model's answer. Characters are those of its text, reasoning and calls together.
MAX_CHARACTERS = 4_000_000
MAX_PARTS = 1000
# What a provider sends beside those, such as signatures and generated images.
MAX_EXTRA_BYTES = 32 * 2**20


class AnswerTooLong(Exception):
    """An answer went over a limit, which the message names. `start` is what could be read of an oversized frame."""

    def __init__(self, limit: str, start: JsonObject | None = None) -> None:
        super().__init__(limit)
        self.start = start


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
        # Whether writing past a limit raises `AnswerTooLong`. What an external agent reports has happened already.
        self.is_limited = False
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
        self.cut_at: str | None = None  # the limit of ours that ended it
        self._characters = 0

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
        if self.is_limited and len(self.parts) >= MAX_PARTS:
            self.abandon(f"{MAX_PARTS:,} parts")
        if self.parts and self.parts[-1].kind != "call":
            self._show(self.parts[-1], self.parts[-1].cleaner.flush())
        serial = self._ids.next()
        part = DraftPart(kind, f"{_ID_PREFIXES[kind]}_{serial}", f"call_{serial}" if kind == "call" else "")
        self.parts.append(part)
        return part

    def begin_call(self, name: str, provider_id: str | None) -> DraftPart:
        if self._overflows(name + (provider_id or "")):
            self.abandon(f"{MAX_CHARACTERS:,} characters")
        part = self.begin("call")
        part.name = clean(name)
        part.provider_id = provider_id and clean(provider_id)
        part.aliases = self.aliases
        self._tell(part, "")
        return part

    def append(self, part: DraftPart, piece: str) -> None:
        """Parts are shown in order, so late text for one that is closed goes to the end. Calls stay open."""
        if part.kind != "call" and part is not self.parts[-1]:
            self.write(part.kind, piece)
        elif not self._overflows(piece):
            self._show(part, part.cleaner.feed(piece))
        else:
            self._drop_unshown_frames()
            if not self.frames:  # a client that gets the frames will not get this one
                self._show(part, part.cleaner.feed(piece[: MAX_CHARACTERS - self._characters]))
            self.abandon(f"{MAX_CHARACTERS:,} characters")

    def forget_frames(self, count: int) -> int:
        """Drop the first `count` frames, which were passed on, but for the last. Returns how many are left of them.

        A long reply has a million objects, and each collection of garbage would stop the server to walk them.
        """
        left = min(count, 1)
        del self.frames[: count - left]
        return left

    def cut(self, limit: str) -> None:
        """End the answer here, as a limit on tokens would."""
        self.stop, self.cut_at = Stop.LENGTH, limit
        self._drop_unshown_frames()

    def abandon(self, limit: str) -> NoReturn:
        """Cut the answer, and stop the wire that is writing it."""
        self.cut(limit)
        raise AnswerTooLong(limit)

    def drop_oversized_extras(self) -> None:
        """They would be stored, and sent back with every later request."""
        extras: list[JsonObject | list[JsonObject]] = [self.extra]
        for part in self.parts:
            extras += [part.extra, part.annotations]
        if sum(len(orjson.dumps(cleaned(each))) for each in extras if each) > MAX_EXTRA_BYTES:
            for each in extras:
                each.clear()
            self.cut(f"{MAX_EXTRA_BYTES >> 20} MiB of fields beside its text")

    def message(self, route: str, stop: Stop) -> AssistantMessage:
        """What has arrived. Unless the model finished, its calls are marked so that none of them runs."""
        for part in self.parts:
            self._show(part, part.cleaner.flush())
        parts = [part.finished() for part in self.parts]
        # At a length limit only the last part was cut. A stream that broke, or that we cut, vouches for none.
        suspect = 0 if self.cut_at else {Stop.DONE: len(parts), Stop.LENGTH: len(parts) - 1}.get(stop, 0)
        for index, finished in enumerate(parts):
            if index >= suspect and isinstance(finished, ToolCall):
                parts[index] = replace(finished, cut_off=True)
        return AssistantMessage(tuple(parts), route, stop, cleaned(self.extra) or None)

    def _overflows(self, text: str) -> bool:
        """Count `text`, and say whether the answer is now too long."""
        self._characters += len(text)
        return self.is_limited and self._characters > MAX_CHARACTERS

    def _drop_unshown_frames(self) -> None:
        """The reply is then written from the parts, which hold just what is stored."""
        if not self.was_shown:
            self.frames.clear()

    def _show(self, part: DraftPart, piece: str) -> None:
        if piece:
            part.pieces.append(piece)
            self._tell(part, piece)

    def _tell(self, part: DraftPart, piece: str) -> None:
        self.has_output = True
        self.was_shown |= self._listener(part, piece)
