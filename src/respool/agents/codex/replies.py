"""What Codex asks without waiting for the answer: a plan, and the questions of its newer models.

Neither is a request in its protocol. Its client puts them to the user, and sends the reply as a message.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from respool.agents.external.driver import AgentError
from respool.agents.external.permissions import ask_each
from respool.agents.external.recorder import Recorder
from respool.history.entries import UserMessage
from respool.history.parts import Text
from respool.safe_json import JsonObject, as_text

_GO_AHEAD = "The plan is accepted. Carry it out."


class Replies:
    """Gets the user's replies during one run. `steer` passes one on, if a turn is under way."""

    def __init__(self, record: Recorder, steer: Callable[[UserMessage], Awaitable[None]]) -> None:
        self._record = record
        self._steer = steer
        self._asking: list[asyncio.Task[UserMessage]] = []

    def ask(self, questions: list[JsonObject]) -> None:
        """Codex works on meanwhile."""
        self._asking.append(asyncio.create_task(self._answer(questions)))

    async def after_turn(self, plan: str | None) -> list[UserMessage]:
        """The input of another turn, if that one ended with something to answer. Waiting steering goes with it."""
        answers = await asyncio.gather(*self._asking)
        self._asking.clear()
        is_untaken = any(each is answer for each in self._record.steering for answer in answers)
        verdict = await self._verdict(plan) if plan and not is_untaken else []
        if self._record.is_stopping or not (is_untaken or verdict):
            return []
        messages = [*verdict, *self._record.steering]
        for message in messages:
            await self._record.steered(message)
        return messages

    async def withdraw(self) -> None:
        for task in self._asking:
            task.cancel()
        await asyncio.gather(*self._asking, return_exceptions=True)

    async def _answer(self, questions: list[JsonObject]) -> UserMessage:
        titles = [as_text(each.get("title")) for each in questions]
        form = [
            {"question": title, "options": [{"label": label} for label in each.get("options") or ()]}
            for title, each in zip(titles, questions, strict=True)
        ]
        said = await ask_each(self._record, None, form)
        if not isinstance(said, str):
            said = "\n\n".join(f"{title}\n{answer}" for title, answer in zip(titles, said, strict=True))
        message = UserMessage((Text(said),))
        if not self._record.is_stopping:
            self._record.steering.append(message)
            with suppress(AgentError):  # its turn has just ended
                await self._steer(message)
        return message

    async def _verdict(self, plan: str) -> list[UserMessage]:
        """Nothing if the user declines without a word."""
        answer = await self._record.ask(None, "plan", plan)
        said = "\n".join(filter(None, (_GO_AHEAD if answer.is_allowed else None, answer.result)))
        return [UserMessage((Text(said),))] if said else []
