"""The two sides of a run: the agent that does the work, and the turn that records it."""

from typing import Protocol

from respool.history.entries import AssistantMessage, Message
from respool.history.runs import Ending
from respool.history.usage import Charge, Usage
from respool.models.draft import Draft
from respool.models.errors import ModelError
from respool.models.request import Request


class Turn(Protocol):
    """What is added or billed is kept however the run ends."""

    def draft(self) -> Draft:
        """A message that watchers of the run see as it is written."""

    def add(self, *messages: Message) -> None: ...

    def bill(self, charge: Charge) -> None: ...


class Window(Protocol):
    """Keeps a turn's conversation acceptable to its model, for an agent that calls the model itself."""

    async def fit(self) -> Request:
        """The next request, compacted first if need be."""

    async def mend(self, refusal: ModelError) -> bool:
        """Edit the context to avoid what the provider refused. False if that cannot be done, or was done enough."""

    def measured(self, message: AssistantMessage, usage: Usage | None) -> AssistantMessage:
        """`message`, marked with what the provider counted of the request that it answers."""


class Agent(Protocol):
    async def run(self, turn: Turn) -> Ending:
        """Work until the turn is over. Stopping a run cancels this."""
