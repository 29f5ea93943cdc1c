"""What an agent asks of the run that it works in. `sessions` implements these."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Protocol

from respool.history.approvals import Answer, Approval
from respool.history.entries import AssistantMessage, Message, Trigger, UserMessage
from respool.history.parts import ToolCall
from respool.history.progress import Retry
from respool.history.runs import Notice
from respool.history.usage import Charge

if TYPE_CHECKING:
    from respool.models.client import Calling
    from respool.models.draft import Draft
    from respool.models.errors import ModelError
    from respool.models.providers import Route
    from respool.models.request import Request
    from respool.tools.base import Output


class ProgressListener(Protocol):
    """Hears what a run does between its entries. None of it is stored."""

    def printed(self, call_id: str, command: str, output: Output) -> None:
        """A running call has added to its output."""

    def output_ended(self, call_id: str) -> None:
        """A call's result implies this."""

    def retrying(self, retry: Retry | None) -> None:
        """A retry is due, or with None, is over. The model's next word implies that."""


class NoProgress:
    """The listener for work that nobody can watch."""

    def printed(self, call_id: str, command: str, output: Output) -> None: ...

    def output_ended(self, call_id: str) -> None: ...

    def retrying(self, retry: Retry | None) -> None: ...


class CostLimit(Protocol):
    """A run's limit on cost, for an agent that reports costs only as a sum."""

    @property
    def wants_cost(self) -> bool:
        """Whether the limit needs the agent's figure."""

    def report(self, cost_usd: Decimal) -> None:
        """The agent's sum has grown by this much. It counts against the limit, and is not billed."""


class AgentJournal(Protocol):
    """A run's journal, as its agent sees it. What is added or billed is kept however the run ends."""

    @property
    def progress(self) -> ProgressListener: ...

    @property
    def limits(self) -> CostLimit: ...

    @property
    def calling(self) -> Calling: ...

    def add(self, *messages: Message) -> None: ...

    def bill(self, charge: Charge) -> None: ...

    def warn(self, code: str, message: str) -> None:
        """Tell the run's caller of something that did not stop it."""

    def open_calls(self) -> tuple[ToolCall, ...]:
        """The calls of the last step that have no result yet."""

    def check_limits(self) -> None:
        """Call this before each further step. If the run has reached a limit, it raises what ends the run."""

    async def commit(self) -> None:
        """Make what was added durable, and show it to watchers."""


class Turn(Protocol):
    """A run, as its agent sees it: a journal, and somebody who watches, steers and approves."""

    @property
    def journal(self) -> AgentJournal: ...

    def draft(self) -> Draft:
        """A message that watchers of the run see as it is written."""

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        """Input that has newly arrived. Add it where the model gets it. What is never added is queued again."""

    async def approve(self, approval: Approval) -> Answer:
        """Decide by the session's rules, or else wait for its user."""

    async def begin(self, call_id: str) -> None:
        """Commit, with a note that this call starts now. If it gets no result, it may have had its effect."""


class ContextWindow(Protocol):
    """Keeps a turn's conversation acceptable to its model, for an agent that calls the model itself."""

    async def fit(self, route: Route) -> Request:
        """The next request, for `route` and compacted first if need be. The other methods are about that one."""

    def asking(self, why: Notice | None) -> AbstractContextManager[None]:
        """Unless the call fails, the run names its route, `why` it was chosen, and what it did not get."""

    async def mend(self, refusal: ModelError) -> bool:
        """Edit the context to avoid what the provider refused. False if that cannot be done, or was done enough."""

    def measured(self, message: AssistantMessage, draft: Draft) -> AssistantMessage:
        """`message`, marked with what the provider counted of the request that it answers."""


@dataclass(frozen=True, slots=True)
class Position:
    """A place in an external agent's own conversation.

    `mark` names the last thing that the conversation holds, in the agent's terms. It is None while there is
    nothing, and it moves only once the agent has the turn's input: that is how we know that the input arrived.
    """

    session: str
    mark: str | None = None
    file: str | None = None

    def __post_init__(self) -> None:
        """These come from the agent, and what is stored must read again."""
        if not all(isinstance(each, str) for each in (self.session, self.mark or "", self.file or "")):
            raise TypeError("an agent's ids must be text")


@dataclass(frozen=True, slots=True)
class Summary:
    """A compaction that an external agent made. `text` is empty if the agent does not show it.

    `kept_inputs` is how many of the last user messages, with all that followed them, it may not cover.
    """

    text: str
    trigger: Trigger = "threshold"
    kept_inputs: int = 0


class DrivenTurn(Turn, Protocol):
    """The turn of an external agent, which keeps a conversation of its own."""

    @property
    def position(self) -> Position | None:
        """The last that was reached."""

    @property
    def is_planning(self) -> bool:
        """Whether it may change nothing. That ends when a person allows a plan."""

    async def reach(self, position: Position) -> None:
        """Commit, with where the agent's own conversation is."""

    async def bill(self, charge: Charge) -> None:
        """Price and bill a call that the agent made."""

    async def compacted(self, summary: Summary) -> None: ...
