"""Runs a step's tool calls, one after another, and gives each exactly one outcome."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from respool.agents.protocol import ToolTurn
from respool.context.excerpts import excerpted
from respool.history import pairing
from respool.history.approvals import Answer, Approval
from respool.history.entries import Outcome, ToolResult
from respool.history.parts import Text, ToolCall
from respool.safe_json import JsonObject
from respool.tasks import uninterrupted
from respool.tools.base import OutcomeUnknown, Output, Tool, ToolError
from respool.tools.toolbox import Toolbox


@dataclass(frozen=True, slots=True)
class ToolRunner:
    """`result_cap` gives the bytes that a result may take in the context, in a step of so many calls."""

    toolbox: Toolbox
    turn: ToolTurn
    result_cap: Callable[[int], int]

    async def answer_open_calls(self) -> None:
        calls = self.turn.open_calls()
        for call in calls:
            await self._answer(call, self.result_cap(len(calls)))
            await self.turn.commit()

    async def _answer(self, call: ToolCall, cap: int) -> None:
        try:
            tool, arguments = await asyncio.to_thread(self.toolbox.check, call.name, call.arguments)
        except ToolError as error:
            refusal = ToolResult(call.call_id, (Text(str(error)),), Outcome.ERROR)
            await self._keep(lambda: refusal, cap)
            return
        command = arguments["command"] if tool.name == "shell" else None
        answer = await self.turn.approve(
            Approval(call.call_id, tool.name, call.arguments, tool.effect, command=command)
        )
        if answer.is_allowed and answer.result is None:
            await self.turn.begin(call.call_id)
            await self._run(call, tool, arguments, cap)
        else:
            await self._keep(lambda: _instead_of(call, answer), cap)

    async def _run(self, call: ToolCall, tool: Tool, arguments: JsonObject, cap: int) -> None:
        output, outcome, complaint = Output(), Outcome.OK, []
        try:
            await tool.run(arguments, output)
        except ToolError as error:
            outcome = Outcome.UNKNOWN if isinstance(error, OutcomeUnknown) else Outcome.ERROR
            complaint = [Text(str(error))]
        except asyncio.CancelledError:
            await self._keep(lambda: pairing.close(call, Outcome.INTERRUPTED, *output.parts()), cap)
            raise
        await self._keep(lambda: ToolResult(call.call_id, (*output.parts(), *complaint), outcome), cap)

    async def _keep(self, result: Callable[[], ToolResult], cap: int) -> None:
        """Output can be megabytes long, so it is prepared in a thread. A stop must not lose it meanwhile."""

        async def prepare() -> None:
            self.turn.add(await asyncio.to_thread(lambda: excerpted(result(), cap)))

        await uninterrupted(prepare())


def _instead_of(call: ToolCall, answer: Answer) -> ToolResult:
    said = () if answer.result is None else (Text(answer.result),)
    return ToolResult(call.call_id, said) if answer.is_allowed else pairing.close(call, Outcome.DENIED, *said)
