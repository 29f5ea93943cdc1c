"""How full a window is. One measure serves to trigger a compaction, to plan it and to judge it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from respool.context.tokens import PROSE_BYTES, bytes_per_token, scale
from respool.context.view import Context
from respool.errors import InvalidRequest
from respool.history.entries import Sample, UserMessage
from respool.history.immutable import immutable
from respool.history.parts import File, Image, Reasoning

MAX_DEFAULT_ANSWER = 32_000


@immutable
class Budget:
    """The window, and our estimates of what every request of a run must hold."""

    window: int
    instructions: int
    tools: int
    max_output_tokens: int | None
    threshold: float
    target: float
    input_cap: int | None = None

    @property
    def longest_prompt(self) -> int:
        return min(self.window, self.input_cap or self.window)

    @property
    def answer(self) -> int:
        """What is kept free for the answer."""
        return min(self.max_output_tokens or min(self.window // 8, MAX_DEFAULT_ANSWER), self.window // 2)


@dataclass(frozen=True)
class Meter:
    """Measures a context against a budget, in the provider's tokens: its last count, plus an estimate of the rest."""

    context: Context
    budget: Budget

    @cached_property
    def rate(self) -> float:
        return scale(self.context.sample)

    @property
    def fresh_rate(self) -> float:
        """For text that no provider has counted yet. It may be of another kind, so we never guess low."""
        return max(self.rate, 1.0)

    @property
    def text_rate(self) -> float:
        """For the context's text alone. Beside reasoning or images, a low count may only mean that those were cheap."""
        parts = (part for message in self.context.messages for part in message.parts)
        is_mixed = any(isinstance(part, File | Image | Reasoning) for part in parts)
        return self.fresh_rate if is_mixed else self.rate

    @property
    def estimate(self) -> int:
        return self.budget.instructions + self.budget.tools + self.context.weight.tokens

    @cached_property
    def total(self) -> int:
        sample = self.context.sample
        template = sample.tokens - self.rate * sample.estimate if sample else 0
        fresh = sum(item.weight.tokens for item in self.context.items[self._fresh_from :])
        return max(0, round(template + self.rate * (self.estimate - fresh) + self.fresh_rate * fresh))

    @cached_property
    def fixed(self) -> int:
        """What no compaction can take away."""
        opening = self.cost(0, self.context.instruction_count)
        return round(self.rate * (self.budget.instructions + self.budget.tools)) + opening

    @property
    def history(self) -> int:
        return self.total - self.fixed

    @property
    def room(self) -> int:
        """What the history may take. If the rest leaves almost nothing, the answer's share is given up."""
        free = self.budget.window - self.fixed
        return max(min(max(free - self.budget.answer, free // 2), self.budget.longest_prompt - self.fixed), 0)

    @property
    def is_due(self) -> bool:
        return self.history > self.room * self.budget.threshold

    @property
    def is_over(self) -> bool:
        return self.history > self.room

    def cost(self, start: int, end: int | None = None) -> int:
        """The tokens of a stretch of items."""
        return round(sum(map(self.cost_of, range(len(self.context.items))[start:end])))

    def hopeful_cost(self, start: int) -> int:
        """The tokens from `start` on, if tool output that no provider has counted yet is no denser than prose."""
        messages = self.context.messages
        fresh = range(max(start, self._fresh_from), len(self.context.items))
        doubt = sum(self.cost_of(n) * (1 - bytes_per_token(messages[n]) / PROSE_BYTES) for n in fresh)
        return self.cost(start) - round(doubt)

    def cost_of(self, index: int) -> float:
        rate = self.rate if index < self._fresh_from else self.fresh_rate
        return self.context.items[index].weight.tokens * rate

    def sample_of(self, counted: int) -> Sample | None:
        """The provider's count of this context, unless it is too low to be true."""
        is_credible = counted >= self.estimate // 8 and not self.was_cut_to(counted)
        return Sample(self.estimate, counted) if is_credible else None

    def was_cut_to(self, counted: int) -> bool:
        """Whether so low a count shows that the provider dropped part of the prompt."""
        return 500 <= counted < 0.8 * self.context.weight.least

    @cached_property
    def _fresh_from(self) -> int:
        messages = self.context.messages
        return next((n for n in reversed(range(len(messages))) if messages[n].kind == "assistant"), 0)


def refuse_what_cannot_fit(meter: Meter) -> None:
    """Raise if the instructions, the tools or one new message would overflow even with no history."""
    budget, context = meter.budget, meter.context
    indexes = reversed(range(context.instruction_count, len(context.items)))
    last = len(context.items) - 1  # it is new even if it is already committed
    new = takewhile(lambda index: index == last or context.items[index].entry_id is None, indexes)
    largest = max((meter.cost_of(n) for n in new if isinstance(context.messages[n], UserMessage)), default=0)
    if meter.fixed + largest <= budget.longest_prompt:
        return
    parts = {
        "instructions": meter.rate * budget.instructions,
        "tools": meter.rate * budget.tools,
        "input": largest + meter.cost(0, context.instruction_count),
    }
    sizes = ", ".join(f"`{name}` about {round(tokens)}" for name, tokens in parts.items() if tokens)
    param = max(parts, key=parts.__getitem__)
    limit = budget.longest_prompt
    message = (
        f"Shorten `{param}`. Even with no history, this overflows the window of {limit} tokens: {sizes}."
    )
    raise InvalidRequest(message, param=param, code="context_length_exceeded")
