"""Has a model merge turns into the running summary, in as many chunks as its window needs."""

import math
from dataclasses import dataclass, replace

from respool.context import summary
from respool.context.summary import Block
from respool.context.tokens import prose_tokens
from respool.history.entries import Stop, UserMessage, text_of
from respool.history.ids import ItemIds, new_uid
from respool.history.parts import Refusal, Text
from respool.history.usage import Charge
from respool.models.client import Bill, Models, OnRetry, unheard
from respool.models.draft import Draft
from respool.models.errors import Fault, ModelError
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
class Summariser:
    """Asks one model for summaries. `rate` is how many of the provider's tokens one of our estimate stands for."""

    models: Models
    route: Route
    bill: Bill
    rate: float = 1.0
    focus: str | None = None
    on_retry: OnRetry = unheard

    async def merge(self, earlier: str, blocks: list[Block], tokens: int) -> str:
        """A summary of at most `tokens`. A blank, cut-off or failed one raises `SummaryFailed`."""
        try:
            return await self._merge(earlier, blocks, tokens)
        except SummaryFailed:
            raise
        except ModelError as error:
            raise SummaryFailed(error.message) from None

    async def _merge(self, text: str, blocks: list[Block], tokens: int) -> str:
        """If a chunk overflows, what is left is planned again for a smaller window."""
        window = (await self.models.profiles.of(self.route)).window or _ASSUMED_WINDOW
        for _ in range(MAX_SHRINKS + 1):
            tokens = min(tokens, round(window / 8 / self.rate))
            text = summary.capped(text, tokens)
            blocks = summary.shrunk_to(blocks, round(MAX_CHUNKS * window / 2 / self.rate))
            try:
                while blocks:
                    request, rest = self._next_request(text, blocks, tokens, window)
                    text, blocks = summary.capped(await self._ask(request), tokens), rest
                return text
            except ModelError as error:
                if error.fault not in (Fault.OVERFLOW, Fault.BODY_TOO_LARGE):
                    raise
                window = error.window if error.window and error.window < window else window // 2
        raise SummaryFailed(f"Even small parts of the history overflow {self.route.name}.")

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

    async def _ask(self, request: Request) -> str:
        def bill(charge: Charge) -> None:
            self.bill(replace(charge, purpose="summary"))

        draft = Draft(ItemIds(new_uid()), is_private=True)
        answer = await self.models.call(self.route, request, draft, bill, self.on_retry)
        if answer.stop is not Stop.DONE:
            raise SummaryFailed(f"The answer of {self.route.name} was cut off.")
        if is_blank(text_of(answer)) or any(isinstance(part, Refusal) for part in answer.parts):
            raise SummaryFailed(f"The answer of {self.route.name} was blank or a refusal.")
        return text_of(answer).strip()


def _answer_tokens(window: int, cap: int, spare: float) -> int:
    """Far above the summary's `cap`, since reasoning counts against this too. Some is given up to save a call.

    `spare` is what would be left of the window if all of the transcript went into this request.
    """
    ample = min(window // 4, _MAX_ANSWER_TOKENS)
    return int(spare) if max(ample / 2, cap * 1.5) <= spare < ample else ample
