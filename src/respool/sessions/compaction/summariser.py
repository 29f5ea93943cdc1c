"""Has a model merge turns into the running summary, in as many chunks as its window needs."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

from respool.context import summary
from respool.context.summary import Block
from respool.context.tokens import prose_tokens
from respool.history.entries import AssistantMessage, Stop, UserMessage, text_of
from respool.history.ids import ItemIds, new_uid
from respool.history.parts import Refusal, Text
from respool.history.usage import Charge
from respool.models.client import Bill, Calling, Models, unrecorded
from respool.models.draft import Draft
from respool.models.errors import Fault, ModelError
from respool.models.failover import Attempt, OnRetry, unheard
from respool.models.providers import Route
from respool.models.request import Options, Request, Setup
from respool.text import is_blank

MAX_CHUNKS = 32
MAX_SHRINKS = 4

_ASSUMED_WINDOW = 32_000
_MIN_CHUNK_TOKENS = 100
_TEMPLATE_TOKENS = 40
_MAX_ANSWER_TOKENS = 8192
# Some servers refuse a request whose prompt and output limit together overflow, and our count is an estimate.
_MARGIN = 0.03


class SummaryFailed(ModelError):
    """The summariser failed, or its answer was of no use."""

    def __init__(self, reason: str) -> None:
        super().__init__(Fault.UNAVAILABLE, f"No summary could be made. {reason}")
        self.code = "summary_failed"


@dataclass(frozen=True, slots=True)
class _Chunk:
    """A model's answer to one chunk, the blocks that are left, and the most `tokens` that its window allowed."""

    route: Route
    answer: AssistantMessage
    rest: list[Block]
    tokens: int

    def summary(self) -> str:
        if self.answer.stop is not Stop.DONE:
            raise SummaryFailed(f"The answer of {self.route.name} was cut off.")
        text = text_of(self.answer)
        if is_blank(text) or any(isinstance(part, Refusal) for part in self.answer.parts):
            raise SummaryFailed(f"The answer of {self.route.name} was blank or a refusal.")
        return text.strip()


@dataclass(frozen=True, slots=True)
class Summariser:
    """Asks one model, or its fallbacks, for summaries.

    `rate` is how many of the provider's tokens one of our estimate stands for.
    """

    models: Models
    route: Route
    bill: Bill
    rate: float = 1.0
    focus: str | None = None
    on_retry: OnRetry = unheard
    calling: Calling = unrecorded
    # The windows that chunks are planned for, once one has overflowed.
    _windows: dict[Route, int] = field(default_factory=dict)

    async def merge(self, earlier: str, blocks: list[Block], tokens: int) -> str:
        """A summary of at most `tokens`. A blank, cut-off or failed one raises `SummaryFailed`."""
        text = earlier
        while blocks:
            try:
                ask = partial(self._merge_chunk, text, blocks, tokens)
                chunk = await self.models.failover.answer(self.route, ask, self.on_retry)
            except ModelError as error:
                raise SummaryFailed(error.message) from None
            text, blocks, tokens = chunk.summary(), chunk.rest, chunk.tokens
        return summary.capped(text, tokens)

    async def _merge_chunk(self, text: str, blocks: list[Block], tokens: int, attempt: Attempt) -> _Chunk:
        """If it overflows, what is left is planned again for a smaller window."""
        route = attempt.route
        profile = await self.models.profiles.of(route)
        window = self._windows.get(route) or profile.window or _ASSUMED_WINDOW
        window = min(window, profile.input_cap or window)
        for _ in range(MAX_SHRINKS + 1):
            tokens = min(tokens, round(window / 8 / self.rate))
            blocks = summary.shrunk_to(blocks, round(MAX_CHUNKS * window / 2 / self.rate))
            request, rest = self._next_request(summary.capped(text, tokens), blocks, tokens, window)
            try:
                async with self.calling(Charge(route.name, purpose="summary")):
                    answer = await self.models.call(route, request, Draft(ItemIds(new_uid())), self._bill)
                return _Chunk(route, answer, rest, tokens)
            except ModelError as error:
                if error.fault not in (Fault.OVERFLOW, Fault.BODY_TOO_LARGE):
                    raise
                window = error.window if error.window and error.window < window else window // 2
                self._windows[route] = window
        raise ModelError(Fault.OVERFLOW, f"Even small parts of the history overflow {route.name}.")

    def _next_request(
        self, earlier: str, blocks: list[Block], tokens: int, window: int
    ) -> tuple[Request, list[Block]]:
        """The request for the next chunk, and the blocks that it leaves."""
        frame = summary.INSTRUCTIONS + summary.prompt(earlier, "", tokens, self.focus)
        free = window * (1 - _MARGIN) - (prose_tokens(frame) + _TEMPLATE_TOKENS) * self.rate
        answer = _answer_tokens(
            window, tokens, spare=free - sum(block.tokens for block in blocks) * self.rate
        )
        chunk, rest = summary.take_chunk(
            blocks, max(math.ceil((free - answer) / self.rate), _MIN_CHUNK_TOKENS)
        )
        setup = Setup(summary.INSTRUCTIONS, options=Options(max_output_tokens=answer))
        prompt = UserMessage((Text(summary.prompt(earlier, chunk, tokens, self.focus)),))
        return Request(setup, (prompt,)), rest

    def _bill(self, charge: Charge) -> None:
        self.bill(replace(charge, purpose="summary"))


def _answer_tokens(window: int, cap: int, spare: float) -> int:
    """Far above the summary's `cap`, since reasoning counts against this too. Some is given up to save a call.

    `spare` is what would be left of the window if all of the transcript went into this request.
    """
    ample = min(window // 4, _MAX_ANSWER_TOKENS)
    return int(spare) if max(ample / 2, cap * 1.5) <= spare < ample else ample
