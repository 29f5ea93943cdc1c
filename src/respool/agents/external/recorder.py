"""Turns what an external agent reports into entries, deltas, charges and approvals.

Whatever a driver reports, and in whatever order, the history stays valid. Calls go by the agent's own ids here.
"""

import asyncio
from dataclasses import replace
from decimal import Decimal
from typing import Literal

import orjson

from respool.agents.external.confinement import Confinement
from respool.agents.external.reasons import plain_reason
from respool.agents.external.spans import TurnSpans
from respool.agents.external.steps import StepQueue, TrackedCall
from respool.agents.protocol import DrivenTurn, Position, Summary
from respool.context.excerpts import MAX_RESULT_BYTES, excerpted
from respool.history.approvals import Answer, Approval
from respool.history.entries import AssistantMessage, Outcome, Stop, ToolResult, UserMessage
from respool.history.ids import new_uid, now
from respool.history.parts import Image, Text, ToolCall
from respool.history.progress import Retry
from respool.history.usage import STANDARD, Charge, Purpose, Terms, Usage
from respool.models.draft import Draft
from respool.safe_json import JsonObject, as_object, as_text, cleaned
from respool.tasks import Bell
from respool.text import clean
from respool.tools.base import Effect, Output

_TAIL_BYTES = 8192
_STOPPING = Answer(False, "The run is being stopped.")
NO_REASON = "The user did not allow this call."


class Recorder:
    """What a driver reports one turn to.

    `between_steps` rings when all of a step's calls have their results, so that the model is asked again.
    """

    def __init__(self, turn: DrivenTurn, route: str, confinement: Confinement | None = None) -> None:
        self.between_steps = Bell()
        self.has_begun = asyncio.Event()
        self.steering: list[UserMessage] = []
        self._turn = turn
        self._route = route
        self._confinement = confinement
        self._steps = StepQueue()
        self._spans = TurnSpans(route)
        self._draft: Draft | None = None
        self._calls: dict[str, TrackedCall] = {}
        self._of_earlier_steps: list[TrackedCall] = []
        self._billed: set[str] = set()
        self._made_at: dict[str | None, int] = {}
        self._asking: set[asyncio.Task[Answer]] = set()
        self.is_stopping = False

    def text(self, piece: str) -> None:
        if as_text(piece):
            self._writing().write("text", piece)

    def reasoning(self, piece: str) -> None:
        if as_text(piece):
            self._writing().write("reasoning", piece)

    def call(self, native_id: str, name: str, arguments: JsonObject, *, is_gated: bool = False) -> None:
        """Add a whole call to the step. One that `is_gated` cannot start before `approve` has allowed it.

        A repeat is ignored, unless the id is that of an earlier step's call: some providers reuse ids.
        """
        known = self._calls.get(native_id)
        if known and not (known.result and known in self._of_earlier_steps):
            return
        draft = self._writing()
        part = draft.begin_call(as_text(name) or "unnamed", as_text(native_id) or None)
        draft.append(part, _json(arguments))
        call = TrackedCall(part.call_id, part.name, part.text, may_have_started=not is_gated)
        call.command = clean(as_text(as_object(arguments).get("command")))
        self._calls[native_id] = self._steps.calls[call.id] = call
        self._spans.tool_called(ToolCall(call.id, call.name, call.arguments))

    async def end_step(self, stop: Stop = Stop.DONE) -> None:
        """The model's answer is whole. Earlier steps' calls that still have no result will get none."""
        self._seal(stop)
        for call in self._of_earlier_steps:
            call.close(Outcome.INTERRUPTED if self.is_stopping else Outcome.UNANSWERED)
        self._of_earlier_steps = list(self._steps.calls.values())
        await self._flush()

    async def started(self, native_id: str) -> None:
        """A call runs, for an agent that does not say where its steps end."""
        call = self._calls.get(native_id)
        if call and self._draft:
            self._seal_if_it_holds(call)
            await self._flush()

    def output(self, native_id: str, piece: str, *, replaces: bool = False) -> None:
        """What a running call has printed. Watchers see it, and it is kept if the call never gets a result."""
        if call := self._calls.get(native_id):
            call.output = Output() if replaces else call.output
            call.output.write(as_text(piece))
            if not call.output.is_empty:
                self._turn.journal.progress.printed(call.id, call.command or call.name, call.output)

    def output_ended(self, native_id: str) -> None:
        """A result implies this, but a call may go on printing after `left_running`."""
        if call := self._calls.get(native_id):
            self._turn.journal.progress.output_ended(call.id)

    def retrying(self, agent: str, retry: Retry) -> None:
        """The agent's model call failed, and it will make it again."""
        reason = plain_reason(retry.reason)
        self.warn("agent_retried", f"{agent} retried a model call: {reason}")
        self._turn.journal.progress.retrying(replace(retry, reason=f"{agent}'s model call failed: {reason}"))

    async def result(self, native_id: str, *content: str | Image, is_error: bool = False) -> None:
        """Only a call's first result counts. An error that comes while the run stops is an interruption."""
        call = self._calls.get(native_id)
        if call is None or call.result:
            return
        self.output_ended(native_id)
        self._seal_if_it_holds(call)
        if content:
            call.output = _output_of(content)
        if is_error and self.is_stopping:
            call.close(Outcome.INTERRUPTED)
        else:
            call.result = ToolResult(call.id, call.output.parts(), Outcome.ERROR if is_error else Outcome.OK)
        await self._flush()
        if self._confinement and (call.command or is_error) and not self.is_stopping:
            cause = await self._confinement.cause(int(is_error), call.output.tail(_TAIL_BYTES))
            if cause:
                self.warn("sandbox_blocked", f"A command ran into the sandbox, which {cause}.")

    async def left_running(self, native_id: str, note: str) -> None:
        """The model goes on beside a call, with what that has printed so far."""
        call = self._calls.get(native_id)
        if call and call.may_have_started and not self.is_stopping:
            so_far = call.output
            texts = [part.text for part in so_far.parts() if isinstance(part, Text)]
            await self.result(native_id, *texts, note)
            call.output = so_far  # watchers go on seeing it
            self.output(native_id, "")

    async def approve(
        self,
        native_id: str | None,
        tool: str,
        arguments: JsonObject,
        effect: Effect,
        *,
        command: str | None = None,
        text: str | None = None,
        is_listed: bool = False,
    ) -> Answer:
        """Whether a call may run. If not, give the agent `result` as the reason. Cancel this to take it back.

        The call need not be one of ours: it may be a child agent's. Rules know any tool with a `command` as `shell`.
        One that `is_listed` in the agent's own settings is asked about only if a rule of ours says so.
        """
        name = "shell" if command is not None else clean(tool)
        command, text = (None if each is None else clean(each) for each in (command, text))
        approval = Approval("", name, _json(arguments), effect, "tool", command, text, is_listed=is_listed)
        call = self._calls.get(native_id or "")
        if call and not call.approvals:
            call.may_have_started = False
        answer = await self._ask(call, approval)
        may_run = answer.is_allowed and answer.result is None
        if call and may_run:
            call.may_have_started = True
            await self._turn.begin(call.id)
        elif call and not call.may_have_started:
            call.refuse(answer, is_stopping=self.is_stopping)
            await self._flush()
        return Answer(True) if may_run else Answer(False, answer.result or NO_REASON)

    def hold_again(self, native_id: str | None) -> None:
        """A call that was let go has not started after all. The next `approve` decides on it as if it were new."""
        if call := self._calls.get(native_id or ""):
            call.approvals = 0

    async def ask(
        self,
        native_id: str | None,
        kind: Literal["question", "plan"],
        text: str,
        choices: tuple[str, ...] = (),
    ) -> Answer:
        """Put a question or a plan to the user. What they say is the answer's `result`."""
        call = self._calls.get(native_id or "")
        tool, arguments = (call.name, call.arguments) if call else (kind, "{}")
        approval = Approval("", tool, arguments, "read", kind, None, clean(text), tuple(map(clean, choices)))
        return await self._ask(call, approval)

    async def declined(self, native_id: str, reason: str) -> None:
        """The user has refused a question or a plan, and the agent's own result for its call would not say why."""
        if call := self._calls.get(native_id):
            call.may_have_started = False
            call.refuse(Answer(False, reason), is_stopping=self.is_stopping)
            await self._flush()

    async def bill(
        self,
        model: str,
        usage: Usage | None,
        native_id: str | None,
        *,
        cost_usd: Decimal | None = None,
        purpose: Purpose = "turn",
        terms: Terms = STANDARD,
        calls: int | None = 1,
    ) -> None:
        """One model call or a sum of `calls`, never a running total. Each `native_id` counts once in a turn."""
        if native_id not in self._billed:
            self._billed.update([native_id] if native_id else [])
            charge = Charge(
                clean(model), usage, purpose=purpose, calls=calls, recorded_cost_usd=cost_usd, terms=terms
            )
            with self._spans.model_call(charge, is_writing=self._draft is not None):
                await self._turn.bill(replace(charge, created_at=self._made_at.get(native_id)))

    def saw_call(self, native_id: str) -> None:
        """Note the time of a model call that may be billed late, so that it does not pass for the turn's last."""
        self._made_at.setdefault(native_id, now())

    @property
    def is_planning(self) -> bool:
        """Whether to use the agent's own plan mode. `approve` refuses changes in any case."""
        return self._turn.is_planning

    @property
    def wants_cost(self) -> bool:
        return self._turn.journal.limits.wants_cost

    def spent(self, cost_usd: Decimal) -> None:
        """The agent's running total has grown by this much."""
        self._turn.journal.limits.report(cost_usd)

    async def steered(self, message: UserMessage) -> None:
        """The agent has taken a message that `Driver.steer` was given."""
        self.steering = [each for each in self.steering if each is not message]
        self._seal(Stop.DONE)
        self._steps.put(message)
        await self._flush()

    async def compacted(self, summary: Summary) -> None:
        self.close(Stop.DONE, Outcome.UNANSWERED)
        with self._spans.compaction(summary.trigger):
            await self._turn.compacted(replace(summary, text=clean(summary.text)))

    async def reached(self, position: Position) -> None:
        """Store the agent's position. Call it as soon as the turn has a mark."""
        await self._turn.reach(position)
        self.has_begun.set()

    def warn(self, code: str, message: str) -> None:
        self._turn.journal.warn(code, clean(message))

    def stop(self) -> None:
        """Refuse all that is asked, now and from now on."""
        self.is_stopping = True
        for asking in self._asking:
            asking.cancel()

    def close(self, stop: Stop, if_started: Outcome) -> None:
        """Hand the turn all that is still held here."""
        self._seal(stop)
        for call in self._steps.calls.values():
            call.close(if_started)
        self._stage()

    def _writing(self) -> Draft:
        self._draft = self._draft or self._turn.draft()
        return self._draft

    def _seal(self, stop: Stop) -> None:
        """Calls are reported whole and may be running, so none is marked as cut off."""
        if self._draft:
            stop = Stop.STOPPED if self.is_stopping and stop is Stop.FAILED else stop
            self._steps.put(replace(self._draft.message(self._route, Stop.DONE), stop=stop))
            self._draft = None
            self._spans.step_ended()

    def _seal_if_it_holds(self, call: TrackedCall) -> None:
        if self._draft and any(part.call_id == call.id for part in self._draft.parts):
            self._seal(Stop.DONE)

    def _stage(self) -> list[TrackedCall]:
        """Returns the calls that are new to the history."""
        calls = []
        for message in self._steps.ready():
            self._turn.journal.add(
                excerpted(message, MAX_RESULT_BYTES) if isinstance(message, ToolResult) else message
            )
            if isinstance(message, AssistantMessage):
                calls += [self._steps.calls[call.call_id] for call in message.calls]
            elif isinstance(message, ToolResult):
                self._spans.tool_returned(message)
                if not self._turn.journal.open_calls():
                    self.between_steps.ring()
        return calls

    async def _flush(self) -> None:
        for call in self._stage():
            if call.may_have_started and not (call.result or call.approvals):
                await self._turn.begin(call.id)
        await self._turn.journal.commit()

    async def _ask(self, call: TrackedCall | None, approval: Approval) -> Answer:
        call_id = call.id if call and not call.approvals else f"ask_{new_uid()}"
        if call:
            call.approvals += 1
            self._seal_if_it_holds(call)
        await self._flush()
        if self.is_stopping:
            return _STOPPING
        asking = asyncio.create_task(self._turn.approve(replace(approval, call_id=call_id)))
        self._asking.add(asking)
        try:
            await asyncio.wait([asking])
        finally:
            self._asking.remove(asking)
            asking.cancel()
        return _STOPPING if self.is_stopping else asking.result()


def _json(arguments: JsonObject) -> str:
    return orjson.dumps(cleaned(arguments if isinstance(arguments, dict) else {"input": arguments})).decode()


def _output_of(content: tuple[str | Image, ...]) -> Output:
    output = Output()
    output.write("\n".join(each for each in content if isinstance(each, str)))
    for image in content:
        if isinstance(image, Image):
            output.attach(image)
    return output
