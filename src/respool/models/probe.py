"""Finds out what a model can do, with a few small real calls."""

import asyncio
import struct
import time
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from respool.history.entries import AssistantMessage, Message, Stop, ToolResult, UserMessage, text_of
from respool.history.ids import ItemIds, new_uid
from respool.history.images import PNG_SIGNATURE, image_of
from respool.history.parts import Image, Refusal, Text
from respool.history.usage import Usage
from respool.models.client import Bill, Models
from respool.models.draft import Draft
from respool.models.errors import ModelError
from respool.models.providers import Route
from respool.models.request import Options, Request, Setup, ToolSpec
from respool.safe_json import parse_object
from respool.text import is_blank, one_line

Ability = Literal["text", "tools", "images", "cache"]

_ESSENTIAL: tuple[Ability, ...] = ("text", "tools")
_MAX_ANSWER_TOKENS = 2048  # reasoning counts against it too
_QUOTED_CHARACTERS = 120

_SAY_OK = UserMessage((Text("Reply with the single word OK."),))
_WEATHER = ToolSpec(
    "get_weather",
    "Get the current weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
_DEGREES = "41"
_COLOURS = ("green", "yellow")

# Some Claude and Gemini models cache no prompt under 4,096 tokens.
_HOSTED_PREFIX_TOKENS = 5000
# A model on this machine has no such minimum. It may take minutes to read that much, or to recite it.
_LOCAL_PREFIX_TOKENS = 400
_LOCAL_ANSWER_TOKENS = 16
_FILLER = "The box on shelf {} is empty and can be used again."
_FILLER_TOKENS = 14


@dataclass(frozen=True, slots=True)
class Finding:
    """Whether one ability works, and what showed that."""

    name: Ability
    status: Literal["ok", "failed", "skipped"]
    detail: str
    seconds: float = 0


def is_usable(findings: list[Finding]) -> bool:
    """An agent can do without images and a cache."""
    return all(each.status == "ok" for each in findings if each.name in _ESSENTIAL)


class _Failed(Exception):
    """A check did not pass. Its message says why."""


@dataclass(frozen=True, slots=True)
class Probe:
    """Checks one route, never its fallbacks. Each check returns what it saw, or raises why it failed."""

    models: Models
    route: Route
    bill: Bill
    timeout_seconds: float

    async def run(self) -> list[Finding]:
        text = await _finding("text", self._text)
        others: dict[Ability, Callable[[], Awaitable[str]]] = {
            "tools": self._tools,
            "images": self._images,
            "cache": self._cache,
        }
        if text.status != "ok":
            return [text, *(Finding(name, "skipped", "Not tried, since text failed.") for name in others)]
        return [text, *[await _finding(name, check) for name, check in others.items()]]

    async def _text(self) -> str:
        answer, _ = await self._ask(_SAY_OK)
        if is_blank(text_of(answer)):
            raise _Failed(f"It {_reaction(answer)}.")
        return f"It {_reaction(answer)}."

    async def _tools(self) -> str:
        question = UserMessage((Text("What is the weather in Paris?"),))
        asked, _ = await self._ask(question, tools=(_WEATHER,))
        if not asked.calls:
            raise _Failed(f"It was offered a tool and called none: it {_reaction(asked)}.")
        for call in asked.calls:
            if call.name != _WEATHER.name or "city" not in (parse_object(call.arguments) or {}):
                raise _Failed(f"Its call does not fit the tool: {_quoted(f'{call.name} {call.arguments}')}.")
        results = [ToolResult(call.call_id, (Text(f"Sunny, {_DEGREES} degrees"),)) for call in asked.calls]
        try:
            told, _ = await self._ask(question, asked, *results, tools=(_WEATHER,))
        except ModelError as error:
            raise _Failed(f"It called the tool, but sending the result failed. {error.message}") from None
        if _DEGREES not in text_of(told):
            raise _Failed(f"It called the tool, but did not use the result: it {_reaction(told)}.")
        return "It called a tool and used the result."

    async def _images(self) -> str:
        """Some servers drop an image without a word, so the answer has to show that it was seen."""
        picture = await asyncio.to_thread(_two_colours)
        answer, _ = await self._ask(UserMessage((picture, Text("Name the two colours in this image."))))
        colours = " and ".join(_COLOURS)
        if not all(colour in text_of(answer).lower() for colour in _COLOURS):
            raise _Failed(f"It did not see that the image is {colours}: it {_reaction(answer)}.")
        return f"It saw that the image is {colours}."

    async def _cache(self) -> str:
        is_local = self.route.provider.is_free
        wanted = _LOCAL_PREFIX_TOKENS if is_local else _HOSTED_PREFIX_TOKENS
        limit = _LOCAL_ANSWER_TOKENS if is_local else _MAX_ANSWER_TOKENS
        lines = await self._within_window(wanted, share=0.5) // _FILLER_TOKENS
        prefix = "\n".join(map(_FILLER.format, range(lines)))
        answer, _ = await self._ask(_SAY_OK, instructions=prefix, limit=limit)
        _, usage = await self._ask(_SAY_OK, answer, _SAY_OK, instructions=prefix, limit=limit)
        if usage is None:
            raise _Failed("The provider reports no token counts, so neither a cache nor a cost can be seen.")
        seen = f"A second turn read {usage.cache_read:,} of its {usage.prompt:,} tokens from the cache."
        # A few tokens of a chat template can be cached without any of ours.
        if usage.cache_read < usage.prompt / 2:
            raise _Failed(f"{seen} Some providers cache only some of the time, or do not report it.")
        return seen

    async def _ask(
        self,
        *messages: Message,
        instructions: str | None = None,
        tools: tuple[ToolSpec, ...] = (),
        limit: int = _MAX_ANSWER_TOKENS,
    ) -> tuple[AssistantMessage, Usage | None]:
        options = Options(
            max_output_tokens=await self._within_window(limit, share=0.25),
            # A small model would pass only by chance. Hosted ones that reason refuse a temperature.
            temperature=0 if self.route.provider.is_free else None,
        )
        request = Request(Setup(instructions, tools, options), messages)
        draft = Draft(ItemIds(new_uid()))
        try:
            async with asyncio.timeout(self.timeout_seconds):
                answer = await self.models.call(self.route, request, draft, self.bill)
        except TimeoutError:
            state = "had not finished its answer" if draft.parts else "had not begun to answer"
            raise _Failed(f"It {state} at the timeout of {self.timeout_seconds:g} s.") from None
        return answer, draft.usage

    async def _within_window(self, tokens: int, *, share: float) -> int:
        window = (await self.models.profiles.of(self.route)).window
        return min(tokens, int(window * share)) if window else tokens


async def _finding(name: Ability, check: Callable[[], Awaitable[str]]) -> Finding:
    started = time.monotonic()
    status: Literal["ok", "failed"]
    try:
        status, detail = "ok", await check()
    except (_Failed, ModelError) as error:
        status, detail = "failed", str(error)
    return Finding(name, status, detail, round(time.monotonic() - started, 2))


def _reaction(answer: AssistantMessage) -> str:
    """What the model did, to follow the word "it"."""
    refusals = [part.text for part in answer.parts if isinstance(part, Refusal)]
    if refusals:
        return f"refused with {_quoted(refusals[0])}"
    if not is_blank(text_of(answer)):
        return f"answered {_quoted(text_of(answer))}"
    if answer.calls:
        return f"called {_quoted(answer.calls[0].name)}"
    reasons = {
        Stop.LENGTH: "ran out of output tokens before it wrote any text",
        Stop.FILTERED: "was stopped by the provider's filter",
    }
    return reasons.get(answer.stop, "gave an empty answer")


def _quoted(text: str) -> str:
    return f'"{one_line(text, _QUOTED_CHARACTERS)}"'


def _two_colours() -> Image:
    """A PNG whose left half has the first of `_COLOURS`, and whose right half has the second."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = struct.pack(">IIBBBBB", 256, 256, 8, 2, 0, 0, 0)  # 8 bits each of red, green and blue
    row = b"\0" + bytes((0, 128, 0)) * 128 + bytes((255, 255, 0)) * 128
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(row * 256)), chunk(b"IEND", b"")
    return image_of(PNG_SIGNATURE + b"".join(chunks), "image/png")
