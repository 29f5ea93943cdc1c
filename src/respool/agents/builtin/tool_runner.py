"""Runs a step's tool calls, one after another, and gives each exactly one outcome."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from respool import tracing
from respool.agents.protocol import Turn
from respool.context.excerpts import excerpted
from respool.history import pairing
from respool.history.approvals import Answer, Approval
from respool.history.entries import Outcome, ToolResult
from respool.history.parts import Text, ToolCall
from respool.tasks import uninterrupted
from respool.tools.base import OutcomeUnknown, Output, Proposing, ToolError
from respool.tools.shell import OUTSIDE
from respool.tools.toolbox import Toolbox

_LEAVES_SANDBOX = "This command would run outside the sandbox, and could do all that the server's user can."


@dataclass(frozen=True, slots=True)
class ToolRunner:
    """Answers a turn's tool calls.

    `result_cap` gives the bytes that a result may take in the context, in a step of so many calls.
    `runs_here` tells our calls from those that the turn's client answers.
    """

    toolbox: Toolbox
    turn: Turn
    result_cap: Callable[[int], int]
    runs_here: Callable[[ToolCall], bool]

    async def answer_open_calls(self) -> None:
        journal = self.turn.journal
        calls = [call for call in journal.open_calls() if self.runs_here(call)]
        for call in calls:
            await self.answer(call, len(calls), journal.add)
            await journal.commit()

    async def answer(self, call: ToolCall, calls_in_step: int, store: Callable[[ToolResult], None]) -> None:
        """Check a call, get its approval, run it, and `store` its result."""

        def record(result: ToolResult) -> None:
            span.returned(result)
            store(result)

        with tracing.current().tool_call(call) as span:
            await self._answer(call, partial(_keep, record, self.result_cap(calls_in_step)))

    async def _answer(
        self, call: ToolCall, keep: Callable[[Callable[[], ToolResult]], Awaitable[None]]
    ) -> None:
        try:
            tool, arguments = await asyncio.to_thread(self.toolbox.check, call.name, call.arguments)
            proposal = await tool.propose(arguments) if isinstance(tool, Proposing) else None
        except ToolError as error:
            refusal = ToolResult(call.call_id, (Text(str(error)),), Outcome.ERROR)
            await keep(lambda: refusal)
            return
        command = arguments["command"] if tool.name == "shell" else None
        approval = Approval(call.call_id, tool.name, call.arguments, tool.effect, command=command)
        if command and arguments.get(OUTSIDE):
            approval = replace(approval, text=_LEAVES_SANDBOX, leaves_sandbox=True)
        if proposal:
            approval = replace(approval, effect="execute", text=proposal, is_proposal=True)
        answer = await self.turn.approve(approval)
        if not answer.is_allowed or answer.result is not None:
            await keep(lambda: _instead_of(call, answer))
            return
        await self.turn.begin(call.call_id)
        output = Output(partial(self.turn.journal.progress.printed, call.call_id, command or tool.name))
        outcome, complaint = Outcome.OK, []
        try:
            await tool.run(arguments, output)
        except ToolError as error:
            outcome = Outcome.UNKNOWN if isinstance(error, OutcomeUnknown) else Outcome.ERROR
            complaint = [Text(str(error))]
        except asyncio.CancelledError:
            await keep(lambda: pairing.close(call, Outcome.INTERRUPTED, *output.parts()))
            raise
        await keep(lambda: ToolResult(call.call_id, (*output.parts(), *complaint), outcome))


async def _keep(store: Callable[[ToolResult], None], cap: int, result: Callable[[], ToolResult]) -> None:
    """Output can be megabytes long, so it is prepared in a thread. A stop must not lose it meanwhile."""

    async def prepare() -> None:
        store(await asyncio.to_thread(lambda: excerpted(result(), cap)))

    await uninterrupted(prepare())


def _instead_of(call: ToolCall, answer: Answer) -> ToolResult:
    said = () if answer.result is None else (Text(answer.result),)
    return ToolResult(call.call_id, said) if answer.is_allowed else pairing.close(call, Outcome.DENIED, *said)
