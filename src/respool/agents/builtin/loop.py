"""Respool's own loop."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass

from respool.agents.builtin.tool_runner import ToolRunner
from respool.agents.protocol import ContextWindow, Turn
from respool.history.entries import AssistantMessage, Stop
from respool.history.runs import Ending, Status
from respool.history.usage import Charge
from respool.models.client import Models
from respool.models.errors import ModelError
from respool.models.failover import Attempt
from respool.models.providers import Route

_CUT_SHORT = {
    Stop.LENGTH: Ending(
        Status.COMPLETED, "max_output_tokens", "The answer reached the limit on output tokens."
    ),
    Stop.FILTERED: Ending(
        Status.COMPLETED, "content_filter", "The provider's content filter ended the answer."
    ),
}


@dataclass(slots=True)
class BuiltinAgent:
    """Calls the model and runs its tools, step by step, until the turn is over."""

    models: Models
    route: Route
    window: ContextWindow
    tools: ToolRunner | None = None

    async def run(self, turn: Turn) -> Ending:
        """Stopping a run cancels this. Calls that `tools` do not answer are left for the caller."""
        while True:
            if self.tools:
                await self.tools.answer_open_calls()
                if turn.journal.open_calls():
                    return Ending(Status.COMPLETED)
            turn.journal.add(*await turn.steering())
            turn.journal.check_limits()
            message = await self._ask(turn)
            if ending := _CUT_SHORT.get(message.stop):
                return ending
            if not (self.tools and message.calls) and not await self._was_steered(turn):
                return Ending(Status.COMPLETED)

    async def _was_steered(self, turn: Turn) -> bool:
        if steering := await turn.steering():
            await turn.journal.commit()
            turn.journal.add(*steering)
        return bool(steering)

    async def _ask(self, turn: Turn) -> AssistantMessage:
        """One model step. If no route completes it, what the last one wrote is kept, and marked."""
        attempts: list[Attempt] = []

        def ask(attempt: Attempt) -> Awaitable[AssistantMessage]:
            attempts.append(attempt)
            return self._attempt(turn, attempt)

        try:
            message = await self.models.failover.answer(self.route, ask, turn.journal.progress.retrying)
        except (ModelError, asyncio.CancelledError) as error:
            last = attempts[-1]
            if last.draft and last.draft.has_output:
                stop = Stop.FAILED if isinstance(error, ModelError) else Stop.STOPPED
                with self.window.asking(last.notice):
                    turn.journal.add(last.draft.message(last.route.id, stop))
            raise
        turn.journal.add(message)
        return message

    async def _attempt(self, turn: Turn, attempt: Attempt) -> AssistantMessage:
        """A refusal that editing the context can avoid is mended, a bounded number of times."""
        while True:
            request = await self.window.fit(attempt.route)
            draft = attempt.draft = turn.draft()
            try:
                async with turn.journal.calling(Charge(attempt.route.name)):
                    with self.window.asking(attempt.notice):
                        message = await self.models.call(attempt.route, request, draft, turn.journal.bill)
            except ModelError as error:
                if draft.has_answer or draft.was_shown or not await self.window.mend(error):
                    raise
            else:
                if draft.cut_at:
                    turn.journal.warn(
                        "answer_too_long", f"The answer was cut at the limit of {draft.cut_at}."
                    )
                return self.window.measured(message, draft)
