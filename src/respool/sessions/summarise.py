"""Has a model merge turns into the running summary, in as many chunks as its window needs."""

from dataclasses import dataclass, replace

from respool.context import summary
from respool.context.tokens import prose_tokens
from respool.history.entries import Stop, UserMessage, text_of
from respool.history.ids import ItemIds, new_uid
from respool.history.parts import Refusal, Text
from respool.history.usage import Charge
from respool.models.client import Bill, Models
from respool.models.draft import Draft
from respool.models.errors import Fault, ModelError
from respool.models.providers import Route
from respool.models.request import Options, Request, Setup
from respool.text import is_blank

MAX_CHUNKS = 32
MAX_SHRINKS = 4

_ASSUMED_WINDOW = 32_000
_MIN_CHUNK_BYTES = 400
_BYTES_PER_TOKEN = 3  # a transcript mixes prose with tool output
_PROMPT_TOKENS = 250


class SummaryFailed(ModelError):
    def __init__(self, reason: str) -> None:
        super().__init__(Fault.UNAVAILABLE, f"No summary could be made. {reason}")
        self.code = "summary_failed"


@dataclass(frozen=True, slots=True)
class Summariser:
    """`rate` is how many of the provider's tokens one of our estimate stands for."""

    models: Models
    route: Route
    bill: Bill
    rate: float = 1.0
    focus: str | None = None

    async def merge(self, earlier: str, blocks: list[str], tokens: int) -> str:
        """A summary of at most `tokens`. A blank, cut-off or failed one raises `SummaryFailed`."""
        try:
            return await self._merge(earlier, blocks, tokens)
        except SummaryFailed:
            raise
        except ModelError as error:
            raise SummaryFailed(error.message) from None

    async def _merge(self, text: str, blocks: list[str], tokens: int) -> str:
        """If a chunk overflows, what is left is planned again for a smaller window."""
        window = (await self.models.profiles.of(self.route)).window or _ASSUMED_WINDOW
        for _ in range(MAX_SHRINKS + 1):
            tokens = min(tokens, round(window / 6 / self.rate))
            size = self._chunk_bytes(window, tokens)
            text, blocks = summary.capped(text, tokens), summary.shrunk_to(blocks, MAX_CHUNKS * size)
            try:
                while blocks:
                    chunk, rest = summary.take_chunk(blocks, size)
                    text, blocks = await self._ask(text, chunk, tokens, window), rest
                return text
            except ModelError as error:
                if error.fault not in (Fault.OVERFLOW, Fault.BODY_TOO_LARGE):
                    raise
                window = error.window if error.window and error.window < window else window // 2
        raise SummaryFailed(f"Even small parts of the history overflow {self.route.name}.")

    def _chunk_bytes(self, window: int, tokens: int) -> int:
        asked = tokens + _PROMPT_TOKENS + prose_tokens(self.focus or "")
        free = (window - _answer_tokens(window)) / self.rate - asked
        return max(round(free * _BYTES_PER_TOKEN), _MIN_CHUNK_BYTES)

    async def _ask(self, earlier: str, chunk: str, tokens: int, window: int) -> str:
        def bill(charge: Charge) -> None:
            self.bill(replace(charge, purpose="summary"))

        setup = Setup(summary.INSTRUCTIONS, options=Options(max_output_tokens=_answer_tokens(window)))
        request = Request(setup, (UserMessage((Text(summary.prompt(earlier, chunk, tokens, self.focus)),)),))
        answer = await self.models.call(self.route, request, Draft(ItemIds(new_uid())), bill)
        if answer.stop is not Stop.DONE:
            raise SummaryFailed(f"The answer of {self.route.name} was cut off.")
        if is_blank(text_of(answer)) or any(isinstance(part, Refusal) for part in answer.parts):
            raise SummaryFailed(f"The answer of {self.route.name} was blank or a refusal.")
        return summary.capped(text_of(answer).strip(), tokens)


def _answer_tokens(window: int) -> int:
    """Far above the summary's cap, since reasoning counts against this too."""
    return min(window // 4, 8192)
