"""Puts an external agent's steps and results in an order in which each call has its result right behind it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from respool.history import pairing
from respool.history.approvals import Answer
from respool.history.entries import AssistantMessage, Message, Outcome, ToolResult, UserMessage
from respool.history.parts import InputPart, Text, ToolCall
from respool.tools.base import Output


@dataclass(slots=True, eq=False)
class TrackedCall:
    """What we know of a call so far. `output` is what it has printed."""

    id: str
    name: str
    arguments: str
    may_have_started: bool
    command: str = ""
    approvals: int = 0
    output: Output = field(default_factory=Output)
    result: ToolResult | None = None

    def close(self, if_started: Outcome) -> None:
        outcome = if_started if self.may_have_started else Outcome.NOT_STARTED
        self.result = self.result or self._closed(outcome, *self.output.parts())

    def refuse(self, answer: Answer, *, is_stopping: bool) -> None:
        """Close a call that does not run. If it was allowed all the same, the user's text stands in for output."""
        said = () if answer.result is None else (Text(answer.result),)
        if is_stopping:
            self.close(Outcome.NOT_STARTED)
        elif self.result is None:
            stand_in = ToolResult(self.id, said)
            self.result = stand_in if answer.is_allowed else self._closed(Outcome.DENIED, *said)

    def _closed(self, outcome: Outcome, *said: InputPart) -> ToolResult:
        return pairing.close(ToolCall(self.id, self.name, self.arguments), outcome, *said)


class StepQueue:
    """A queue for what comes early: agents start a call before its step is whole, and finish calls in any order."""

    def __init__(self) -> None:
        self.calls: dict[str, TrackedCall] = {}
        self._waiting: deque[AssistantMessage | UserMessage] = deque()
        self._open: list[TrackedCall] = []

    def put(self, message: AssistantMessage | UserMessage) -> None:
        self._waiting.append(message)

    def ready(self) -> Iterator[Message]:
        """Take what can go into the history now."""
        while True:
            yield from (call.result for call in self._open if call.result)
            self._open = [call for call in self._open if not call.result]
            if self._open or not self._waiting:
                return
            message = self._waiting.popleft()
            if isinstance(message, AssistantMessage):
                self._open = [self.calls[call.call_id] for call in message.calls]
            yield message
