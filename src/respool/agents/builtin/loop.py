"""Respool's own loop."""

import asyncio
from dataclasses import dataclass

from respool.agents.builtin.tool_runner import ToolRunner
from respool.agents.protocol import ContextWindow, Turn
from respool.history.entries import AssistantMessage, Stop
from respool.history.runs import Ending, Status
from respool.models.client import Models
from respool.models.dialects import Dialect
from respool.models.draft import Draft
from respool.models.errors import ModelError
from respool.models.providers import Route
from respool.models.request import Request, Setup
from respool.models.wires.unsent import unsent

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
        """One model step. A refusal that editing the context can avoid is mended, a bounded number of times."""
        while True:
            request = await self.window.fit()
            draft = turn.draft()
            try:
                return await self._stream(turn, request, draft)
            except ModelError as error:
                if draft.was_shown or not await self.window.mend(error):
                    raise

    async def _stream(self, turn: Turn, request: Request, draft: Draft) -> AssistantMessage:
        """If the answer is cut short, what was already shown is kept, and marked."""
        profile = await self.models.profiles.of(self.route)
        dialect = profile.dialect
        try:
            message = await self.models.call(
                self.route, request, draft, turn.journal.bill, turn.journal.progress.retrying
            )
        except (ModelError, asyncio.CancelledError) as error:
            if draft.was_shown:
                stop = Stop.FAILED if isinstance(error, ModelError) else Stop.STOPPED
                turn.journal.add(draft.message(self.route.id, stop))
            raise
        if profile.dialect != dialect:
            self._warn_of_lesson(turn, request.setup, dialect, profile.dialect)
        turn.journal.add(self.window.measured(message, draft.usage))
        return message

    def _warn_of_lesson(self, turn: Turn, setup: Setup, before: Dialect, after: Dialect) -> None:
        """A refusal may have just taught us to leave out what the turn asked for."""
        known = unsent(setup, (), self.route, before)
        for notice in unsent(setup, (), self.route, after):
            if notice not in known:
                turn.journal.warn(notice.code, notice.message)
