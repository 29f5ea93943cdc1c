"""Plans for a context whose newest messages are already committed."""

import pytest

from respool.context.budget import refuse_what_cannot_fit
from respool.context.plan import plan_mask, plan_split
from respool.context.view import Context
from respool.errors import InvalidRequest
from respool.history.entries import AssistantMessage, ToolResult, UserMessage
from respool.history.parts import Text, ToolCall
from tests.support.compacting import grown, meter_of, say


def said(size):
    return UserMessage((Text(say(0, size)),))


def step(size):
    call = AssistantMessage((ToolCall("call_1", "weather", "{}"),))
    return [call, ToolResult("call_1", (Text(say(0, size)),))]


OLD = [said(1000), AssistantMessage((Text("ok"),))] * 16


@pytest.mark.parametrize(
    "unseen",
    [step(5000), [*step(5000), said(20)], [said(10_000), said(20)]],
    ids=["a result", "a result and a message", "two messages"],
)
def test_what_the_model_has_not_seen_is_neither_masked_nor_summarised(unseen):
    meter = meter_of(grown(Context(), [*OLD, *unseen]))
    assert meter.is_due
    assert plan_mask(meter, pinned_ids=()) is None
    assert plan_split(meter, "threshold").keep_from == len(OLD)


def test_a_last_message_that_cannot_fit_is_named():
    with pytest.raises(InvalidRequest, match="Shorten `input`"):
        refuse_what_cannot_fit(meter_of(grown(Context(), [*OLD, said(40_000)])))
