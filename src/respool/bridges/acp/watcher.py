"""Follows a session's events for as long as the editor has it open, whoever causes them."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from acp import RequestError, schema

from respool.bridges.acp.approvals import Approver
from respool.bridges.acp.commands import Commands
from respool.bridges.acp.editor import Editor
from respool.bridges.acp.options import Options
from respool.bridges.acp.transcript import Transcript
from respool.bridges.link import ServerLink
from respool.client import ApiError, Client
from respool.client.results import Approval, Event, Run
from respool.client.wording import SCOPE_LABELS
from respool.errors import NotFound, RespoolError

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Question:
    """One that the user's next message answers."""

    run_id: str
    call_id: str


@dataclass(eq=False)
class Watcher:
    """Shows each event, asks what runs wait for, and tells a prompt when its run has ended."""

    link: ServerLink
    editor: Editor
    transcript: Transcript
    options: Options
    commands: Commands
    session_id: str
    cursor: int = 0
    question: Question | None = None
    # The last run whose agent has asked about its plan itself.
    asked_about_plan: str | None = None
    # Held while a run is made, so that none of its events is handled before it is known as the editor's own.
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _awaited: dict[str, asyncio.Future[None]] = field(default_factory=dict)
    _typed_here: set[str] = field(default_factory=set)
    _asking: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Begin, or go on after a failure."""
        if self._task is None or self._task.done():
            self._task = self._spawn(self._watch())

    def close(self) -> None:
        """Leave the session's runs to go on, and their approvals to wait."""
        self._stop_asking(*self._asking)
        self._release(*self._awaited)
        if self._task:
            self._task.cancel()

    async def follow(self, send: Callable[[Client], Run], *, is_typed: bool = False) -> Run:
        """Start a run, and return it once it has ended, is held, or wants the user's words."""
        ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        async with self._lock:
            run = await self.link.call(send)
            self._awaited[run.id] = ended
            if is_typed:
                self._typed_here.add(run.id)
        self.start()
        try:
            await self._ask_what_waits(besides=run.id)
            if not run.held:
                await ended
        finally:
            del self._awaited[run.id]
        return await self.link.call(lambda client: client.get_run(run.id))

    async def stop(self, *, only_own: bool) -> None:
        """Stop the editor's own runs, the last first, and then any that holds the session."""
        async with self._lock:
            own = list(self._awaited)
        session = await self.link.call(lambda client: client.get_session(self.session_id))
        for run_id in reversed(own):
            await self._stop(run_id)
        if session.active_run_id and session.active_run_id not in own and not only_own:
            await self._stop(session.active_run_id)

    async def report_usage(self) -> None:
        """The protocol needs the window's size, so there is no report where that is unknown."""
        try:
            context = await self.link.call(lambda client: client.get_context(self.session_id, messages=False))
        except ApiError:  # the model cannot be used, which a run will say
            return
        if context.window:
            usage = await self.link.call(lambda client: client.get_usage(session=self.session_id))
            dollars = usage.total.cost_usd
            cost = None if dollars is None else schema.Cost(amount=float(dollars), currency="USD")
            await self.editor.send(schema.UsageUpdate(used=context.tokens, size=context.window, cost=cost))

    def _spawn(self, work: Coroutine[object, object, None]) -> asyncio.Task[None]:
        """A fault in the task is logged and fails the prompts, which would otherwise wait for ever."""

        def check(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                log.error("The session could not be followed.", exc_info=error)
                for ended in self._unreleased(tuple(self._awaited)):
                    ended.set_exception(error)

        task = asyncio.create_task(work)
        task.add_done_callback(check)
        return task

    async def _watch(self) -> None:
        with suppress(ConnectionError):  # the editor has gone
            try:
                await self._show_events()
                raise NotFound("The session was deleted.", code="session_not_found")
            except (ApiError, RespoolError) as error:
                await self._fail(error, *self._awaited)

    async def _show_events(self) -> None:
        await self._ask_what_waits()
        await self.options.announce_commands()
        await self.report_usage()
        events = self.link.events(self.session_id, self.cursor, lambda: bool(self._awaited))
        async with aclosing(events):
            async for event in events:
                async with self._lock:
                    await self._show(event)
                self.cursor = self.cursor if event.id is None else event.id

    async def _show(self, event: Event) -> None:
        run_id, call_id = event.run_id or "", event.call_id or ""
        match event.type:
            case "text.delta" | "reasoning.delta":
                await self.transcript.stream(event)
            case "entry.added":
                await self._show_entry(event)
            case "output.updated":
                await self.transcript.show_output(call_id, event.text)
            case "approval.requested" if event.approval:
                self._ask(run_id, event.approval)
            case "approval.answered":
                self._stop_asking(call_id)
                await self.transcript.show_answer(call_id, is_allowed=event.decision == "allow")
                await self._end_planning_if_accepted(run_id)
            case "run.finished":
                await self._conclude(event)
            case _:
                await self._show_news(event)

    async def _show_entry(self, event: Event) -> None:
        assert event.entry
        if event.entry.kind == "user" and event.run_id in self._typed_here:
            self._typed_here.remove(event.run_id)  # the editor shows it already
            return
        self._stop_asking(event.entry.call_id or "")
        await self.transcript.add(event.entry)

    async def _show_news(self, event: Event) -> None:
        fields = event.model_extra or {}
        match event.type:
            case "retry.scheduled":
                await self.editor.say(f"*Retry {event.attempt}.* {event.reason or ''}")
            case "session.updated":
                await self.options.refresh()
            case "session.rewound":
                if event.checkpoint_id in self.commands.expected_rewinds:
                    self.commands.expected_rewinds.remove(event.checkpoint_id)
                else:
                    what = SCOPE_LABELS[fields.get("scope", "both")]
                    await self.editor.say(
                        f"Somebody rewound {what} outside this editor. `/redo` reverses that."
                    )
                await self._release_held()
                await self.report_usage()
        if event.type == "reset" or fields.get("erased"):
            await self.editor.say("The session's history has changed. Open it again to see it as it is now.")

    async def _conclude(self, event: Event) -> None:
        if event.checkpoint_id:  # not a run that was withdrawn from behind the one in progress
            self._stop_asking(*self._asking)
            self.question = None
            await self.transcript.end_run()
        for warning in event.warnings:
            await self.editor.say(warning.message)
        if event.error and event.run_id not in self._awaited:
            await self.editor.say(event.error.message)
        await self.options.refresh()
        await self.report_usage()
        self._release(event.run_id or "")
        await self._release_held()

    async def _end_planning_if_accepted(self, run_id: str) -> None:
        """An agent may ask about its plan itself, and the answer may come from anywhere."""
        if run_id == self.asked_about_plan and not (await self._run(run_id)).planning:
            self.asked_about_plan = None
            await self.options.refresh(is_planning=False)

    async def _release_held(self) -> None:
        """A held run waits for a person, and no event says so."""
        for run_id in [run_id for run_id, ended in self._awaited.items() if not ended.done()]:
            if (await self._run(run_id)).held:
                self._release(run_id)

    async def _ask_what_waits(self, besides: str | None = None) -> None:
        """Ask what no event will: what waited before the session was opened, or was put aside."""
        session = await self.link.call(lambda client: client.get_session(self.session_id))
        if session.status == "waiting" and session.active_run_id and session.active_run_id != besides:
            run = await self._run(session.active_run_id)
            for approval in run.pending_approvals:
                self._ask(run.id, approval)

    def _ask(self, run_id: str, approval: Approval) -> None:
        call_id = approval.call_id
        if approval.kind == "plan":
            self.asked_about_plan = run_id
        if call_id not in self._asking or self._asking[call_id].done():
            self._asking[call_id] = self._spawn(self._settle(run_id, call_id))

    def _stop_asking(self, *call_ids: str) -> None:
        for call_id in call_ids:
            if task := self._asking.pop(call_id, None):
                task.cancel()
            if self.question and self.question.call_id == call_id:
                self.question = None

    async def _settle(self, run_id: str, call_id: str) -> None:
        with suppress(ConnectionError):  # the editor has gone, and the approval waits
            try:
                outcome = await Approver(self.link, self.editor, self.transcript).settle(run_id, call_id)
                if outcome == "cancelled" and run_id in self._awaited:
                    await self._stop(run_id)
                elif outcome == "wants_words":
                    self.question = Question(run_id, call_id)
                    await self.editor.say("Your next message is the answer to that question.")
                    self._release(run_id)
            except (ApiError, RespoolError, RequestError) as error:
                await self._fail(RespoolError(f"The run still waits for an answer. {error}"), *self._awaited)

    async def _run(self, run_id: str) -> Run:
        return await self.link.call(lambda client: client.get_run(run_id))

    async def _stop(self, run_id: str) -> None:
        try:
            await self.link.call(lambda client: client.stop_run(run_id))
        except ApiError as error:
            if error.status != 409:  # which means that it has just ended
                raise

    def _release(self, *run_ids: str) -> None:
        for ended in self._unreleased(run_ids):
            ended.set_result(None)

    async def _fail(self, error: ApiError | RespoolError, *run_ids: str) -> None:
        """Fail the prompts that wait or, if there is none, say it."""
        waiting = self._unreleased(run_ids)
        for ended in waiting:
            ended.set_exception(error)
        if not waiting:
            await self.editor.say(error.message)

    def _unreleased(self, run_ids: tuple[str, ...]) -> list[asyncio.Future[None]]:
        return [ended for run_id, ended in self._awaited.items() if run_id in run_ids and not ended.done()]
