"""The spans of an external agent's turn. Its times are those at which we heard of things."""

from respool import tracing
from respool.history.entries import ToolResult, Trigger
from respool.history.ids import now
from respool.history.parts import ToolCall
from respool.history.usage import Charge


class TurnSpans:
    """Makes spans of what an agent reports, under the span that is current when its turn begins.

    An idle agent's tasks are kept from an earlier run, so what is current in them is of no use.
    """

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._parent = tracing.current()
        self._tools: dict[str, tracing.Span] = {}
        self._asked_at = now()
        self._unbilled_step: tuple[int, int] | None = None
        self._is_step_billed = False

    def step_ended(self) -> None:
        ended = now()
        self._unbilled_step = None if self._is_step_billed else (self._asked_at, ended)
        self._asked_at, self._is_step_billed = ended, False

    def model_call(self, charge: Charge, *, is_writing: bool) -> tracing.Span:
        """Some agents report usage only once the step's tools have run. A call that is no step gets no length."""
        began = ended = None
        if charge.purpose == "turn" and self._unbilled_step:
            (began, ended), self._unbilled_step = self._unbilled_step, None
        elif charge.purpose == "turn" and is_writing and not self._is_step_billed:
            began, self._is_step_billed = self._asked_at, True
        return self._parent.reported_call(self._agent, charge, began, ended)

    def tool_called(self, call: ToolCall) -> None:
        self._tools[call.call_id] = self._parent.tool_call(call)

    def tool_returned(self, result: ToolResult) -> None:
        self._asked_at = now()
        if span := self._tools.pop(result.call_id, None):
            span.returned(result)
            span.end()

    def compaction(self, trigger: Trigger) -> tracing.Span:
        self._asked_at = now()
        return self._parent.compaction(trigger)
