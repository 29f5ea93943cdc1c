"""The two sides of a run: the agent that does the work, and the turn that records it."""

from typing import Protocol

from respool.history.entries import Message
from respool.history.runs import Ending
from respool.history.usage import Charge
from respool.models.draft import Draft
from respool.models.request import Request, Setup


class Turn(Protocol):
    """What is added or billed is kept however the run ends."""

    def request(self, setup: Setup) -> Request:
        """The conversation so far, for the next model call."""

    def draft(self) -> Draft:
        """A message that watchers of the run see as it is written."""

    def add(self, *messages: Message) -> None: ...

    def bill(self, charge: Charge) -> None: ...


class Agent(Protocol):
    async def run(self, turn: Turn) -> Ending:
        """Work until the turn is over. Stopping a run cancels this."""
