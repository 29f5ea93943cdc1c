"""Plans the later steps of compaction: which old tool output to mask, or else where to cut for a summary."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from respool.context.budget import Meter
from respool.history import pairing
from respool.history.entries import AssistantMessage, Mask, ToolResult, Trigger, UserMessage

MAX_SUMMARY_TOKENS = 4000
MIN_SUMMARY_TOKENS = 150
MAX_OWN_WORDS_TOKENS = 8000

_MASK_NOTE_TOKENS = 50
_HEADER_TOKENS = 80


@dataclass(frozen=True, slots=True)
class Split:
    """Where to cut for a summary, and the estimated tokens that may stand for the items before `keep_from`.

    If a large new message leaves little room, only `shown_words` of the user's `own_words` are shown for now.
    """

    keep_from: int
    summary: int
    own_words: int
    shown_words: int
    pinned: int


def plan_mask(meter: Meter, pinned_ids: Collection[int]) -> Mask | None:
    """Mask all old tool output at once, if that alone gets most of the way to the target."""
    budget, items = meter.budget, meter.context.items
    recent_from = min(_first_that_fits(meter, meter.room * budget.target / 2), _in_use_from(meter))
    old = [
        (item.entry_id, meter.cost_of(index) - _MASK_NOTE_TOKENS * meter.rate)
        for index, item in enumerate(items[:recent_from])
        if isinstance(item.message, ToolResult) and item.weight.tokens > 2 * _MASK_NOTE_TOKENS
        if item.entry_id and item.entry_id not in pinned_ids
    ]
    enough = meter.room * (2 * budget.target + budget.threshold) / 3
    if old and meter.history - sum(saved for _, saved in old) <= enough:
        return Mask(result_ids=tuple(entry_id for entry_id, _ in old))
    return None


def plan_split(meter: Meter, trigger: Trigger) -> Split | None:
    """Choose a cut between closed steps. None if there is too little to gain."""
    goal = meter.room * meter.budget.target
    # A manual compaction, or one after an overflow, must shrink the history however small we think it is.
    share = goal * 0.3 if trigger == "threshold" else min(goal * 0.3, meter.history / 4)
    # Until a provider has refused it, output that may fit is given the benefit of the doubt.
    cost_from = meter.cost if trigger == "overflow" else meter.hopeful_cost
    keep_from = min(_first_that_fits(meter, share * 4 / 3), _must_keep_from(meter, cost_from))
    covered = meter.cost(meter.context.recent_from, keep_from)
    if covered < _least_gain(meter, trigger, keep_from):
        return None
    spare = max(meter.room - cost_from(keep_from) - _HEADER_TOKENS, 0) / 2
    rate = meter.fresh_rate
    return Split(
        keep_from,
        summary=round(max(min(share / rate, spare / rate, MAX_SUMMARY_TOKENS), MIN_SUMMARY_TOKENS)),
        own_words=round(min(goal * 0.3 / rate, MAX_OWN_WORDS_TOKENS)),
        shown_words=round(min(max(share, 100), spare) / rate),
        pinned=round(min(meter.room / 4, spare) / rate),
    )


def _least_gain(meter: Meter, trigger: Trigger, keep_from: int) -> float:
    """The tokens that a compaction must cover, so that a history is not compacted again and again."""
    if trigger == "manual":
        return _HEADER_TOKENS if meter.context.compaction is None else meter.cost(keep_from) + _HEADER_TOKENS
    if trigger == "threshold" and not meter.is_over:
        return meter.room * (meter.budget.threshold - meter.budget.target) / 2
    return 0 if meter.context.compaction and meter.is_over else 1


def _first_that_fits(meter: Meter, tokens: float) -> int:
    """The earliest boundary behind which the items take at most `tokens`. The start of a turn is preferred."""
    messages = meter.context.messages
    step = turn = len(messages)
    for index in reversed(range(meter.context.recent_from, len(messages))):
        tokens -= meter.cost_of(index)
        if tokens < 0:
            break
        if not isinstance(messages[index], ToolResult):
            step = index
        if isinstance(messages[index], UserMessage):
            turn = index
    return turn if turn < len(messages) and meter.cost(step, turn) < meter.cost(turn) else step


def _must_keep_from(meter: Meter, cost_from: Callable[[int], int]) -> int:
    """What the model has yet to answer stays, unless it alone overflows. Then only its last step stays, if it can."""
    messages, in_use = meter.context.messages, _in_use_from(meter)
    if cost_from(in_use) <= meter.room:
        return in_use
    last = _step_start(meter, len(messages) - 1)
    is_closed_step = not isinstance(messages[last], UserMessage) and not pairing.open_calls(messages)
    return len(messages) if is_closed_step and cost_from(last) > meter.room else last


def _in_use_from(meter: Meter) -> int:
    """Where the new input, an open step, or results that the model has not seen begin."""
    context = meter.context
    unseen = context.recent_from
    for index in range(context.recent_from, len(context.items)):
        item = context.items[index]
        if item.entry_id is None:
            break
        if isinstance(item.message, AssistantMessage):
            unseen = index if item.message.calls else index + 1
    return unseen


def _step_start(meter: Meter, index: int) -> int:
    while isinstance(meter.context.messages[index], ToolResult):
        index -= 1
    return max(index, meter.context.recent_from)
