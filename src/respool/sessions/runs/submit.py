"""Giving a session input. It is stored before it is acknowledged, so nothing sent is dropped."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Literal

from respool import tracing
from respool.config.limits import Limits
from respool.context.view import Context
from respool.errors import Conflict, InvalidRequest, OverLimit
from respool.history.attachments import retyped
from respool.history.chats import Address
from respool.history.entries import UserMessage, are_large, files, images, text_of
from respool.history.parts import Text
from respool.history.runs import MERGED, SUPERSEDED, Run, Status, new_queued_run, successor_of
from respool.history.sessions import BUILTIN, Session
from respool.processes.environment import Variables
from respool.sessions.core import access, schedule_outcomes
from respool.sessions.core.environments import Environments
from respool.sessions.core.lookups import require_here, run_named, session_named
from respool.sessions.runs import own_commands
from respool.sessions.runs.admission import Admission
from respool.sessions.runs.builtin import BuiltinAgents
from respool.sessions.runs.live import LiveRuns
from respool.sessions.runs.scheduler import Scheduler
from respool.sessions.runs.views import queued_run
from respool.store.ahead import written_ahead
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import chats, deliveries, entries, events, idempotency, inbox, runs, sessions
from respool.tasks import in_thread_if, uninterrupted
from respool.text import is_blank

Mode = Literal["queue", "steer", "interrupt"]

MAX_WAITING_INPUTS = 100

# A caller hears "running" if the run starts this soon, and otherwise "queued".
_START_SECONDS = 0.5

_GO_ON = UserMessage((Text("Your last turn was cut short. Go on from where it ended."),), "developer")


@dataclass(frozen=True, slots=True)
class Input:
    """A message for a session, and what to do if that is busy.

    Attended input and commands leave all held runs held. Any other lets those go on that are not attended themselves.
    `environment` is that of the local command that sends it. Steering leaves its run's as it is.
    `deliver` is a chat that gets the answer. The message that it replies to, if any, makes one run and no more.
    """

    message: UserMessage
    mode: Mode = "queue"
    limits: Limits | None = None
    key: idempotency.Key | None = None
    is_attended: bool = False
    environment: Variables | None = field(default=None, repr=False)
    is_planning: bool = False
    is_command: bool = False
    end_user: str | None = None
    deliver: Address | None = None

    def can_steer(self, run: Run) -> bool:
        """A run that may change things must not take input that was meant only for planning."""
        return not (run.is_response or run.is_command) and (run.is_planning or not self.is_planning)


@dataclass(frozen=True, slots=True)
class _Accepted:
    """Stored input. `run` will take it, once `superseded` is out of its way."""

    run: Run
    superseded: Run | None = None


@dataclass(frozen=True, slots=True)
class Submitter:
    """Takes input for native sessions, and has their queue go on."""

    admission: Admission
    live: LiveRuns
    scheduler: Scheduler
    builtin: BuiltinAgents
    environments: Environments

    async def submit(self, db: Database, session_uid: str, given: Input) -> Run:
        """Returns the run that takes the input: a new one or, for steering, the one in progress."""
        if given.deliver:
            access.require_bridge(db.caller, given.deliver.bridge)
            # Before any other check: the session, the budget or the config may have changed since the first time.
            if earlier := await db.read(lambda tx: _run_of_message(tx, given.deliver)):
                return earlier
        session = await db.read(lambda tx: session_named(tx, session_uid))
        await self.require_runnable(db, session, given.message, is_command=given.is_command)
        self.environments.remember(session.uid, given.environment)
        await self.scheduler.prepare(session)

        async def accept() -> Run:
            async with written_ahead(db, [given.message]):
                accepted = await db.write(lambda tx: self._accept(tx, session_named(tx, session_uid), given))
            if accepted.run.status is Status.QUEUED:
                tracing.current().queued(accepted.run.uid)
            if accepted.superseded and (live := self.live.get(accepted.superseded.uid)):
                live.stop(SUPERSEDED)
            await self.start_soon(session.id)
            return accepted.run

        return await uninterrupted(accept())

    async def resume(
        self,
        db: Database,
        run_uid: str,
        key: idempotency.Key | None,
        *,
        is_attended: bool,
        environment: Variables | None = None,
    ) -> Run:
        """Send a held run, or carry on in a new run from one that was cut short. The options are as in `Input`."""

        def write(tx: Transaction) -> Run:
            if made := idempotency.lookup(tx, key):
                return run_named(tx, made)
            run = run_named(tx, run_uid)
            session = sessions.get(tx, run.session_id)
            require_here(session, tx.node)
            self._admit(tx, session, run.end_user, is_command=run.is_command)
            if run.status is Status.QUEUED:
                runs.release(tx, run)
                if is_attended and session.active_run_id:  # no start will tell the session's watchers yet
                    events.add(tx, session.id, "session.updated")
            else:
                _require_resumable(tx, session, run)
                successor = successor_of(run, is_attended=is_attended)
                successor = self._enqueue(tx, session, successor, _GO_ON, is_urgent=True)
                deliveries.hand_on(tx, run, successor)
                schedule_outcomes.run_resumed(tx, run, successor)
                run = successor
            self.environments.remember(session.uid, environment)
            self.environments.bind(run.uid, session.uid, environment)
            if not (is_attended or run.is_command):
                runs.release_unattended(tx, session.id)
            idempotency.claim(tx, key, run.uid)
            return run

        run = await db.write(write)
        tracing.current().queued(run.uid)
        await self.start_soon(run.session_id)
        return run

    async def edit(self, db: Database, run_uid: str, text: str) -> None:
        """Change the text of a queued run. It keeps its place, its hold and its attachments."""

        def read(tx: Transaction) -> tuple[Run, Session, UserMessage]:
            run = queued_run(tx, run_uid)
            return run, sessions.get(tx, run.session_id), retyped(inbox.joined(tx, run.id), text)

        def write(tx: Transaction) -> None:
            run = queued_run(tx, run_uid)
            inbox.clear(tx, run.id)
            inbox.put(tx, run.id, edited)
            events.add(tx, run.session_id, "session.updated")

        queued, session, edited = await db.read(read)
        await self._require_acceptable(db, session, edited, is_command=queued.is_command)
        async with written_ahead(db, [edited]):
            await db.write(write)

    def enqueue_alone(
        self, tx: Transaction, session: Session, message: UserMessage, *, is_planning: bool = False
    ) -> Run:
        """Queue the message that follows a rewind, and hold all others. Call `start_soon` after the commit."""
        self.admission.admit_input(tx, sessions.get(tx, session.id))  # it was read before the rewind
        runs.hold_queue(tx, session.id, "rewound")
        run = replace(new_queued_run(session.id, None, is_attended=True), is_planning=is_planning)
        return self._enqueue(tx, session, run, message, is_urgent=True)

    def enqueue(self, tx: Transaction, session: Session, run: Run, message: UserMessage) -> Run:
        """Admit and queue a run that nobody waits for. Held runs stay held. Wake the queue after the commit."""
        self.admission.admit_input(tx, session, run.end_user)
        return self._enqueue(tx, session, run, message, is_urgent=False)

    async def start_soon(self, session_id: int) -> None:
        """Wake the session's queue, and give its next run a moment to start. That needs the session's lock."""
        await asyncio.wait([self.scheduler.wake(session_id)], timeout=_START_SECONDS)

    async def require_runnable(
        self, db: Database, session: Session, message: UserMessage, *, is_command: bool = False
    ) -> None:
        """Refuse a message that is empty or too large, or that this server or this caller cannot run."""
        require_here(session, db.node)
        self.admission.require_capacity()
        await self.builtin.sandboxes.require_available(db, session)
        await self._require_acceptable(db, session, message, is_command=is_command)

    async def _require_acceptable(
        self, db: Database, session: Session, message: UserMessage, *, is_command: bool
    ) -> None:
        if is_command:
            own_commands.require_allowed(
                self.builtin.settings, db.caller, session, own_commands.command_in(message)
            )
            return
        if is_blank(text_of(message)) and not (images(message) or files(message)):
            raise InvalidRequest("The message is empty.", param="input", code="empty_input")
        access.require_agent(db.caller, session.agent)
        access.require_model(db.caller, self.builtin.models.router, session.model, session.agent)
        if session.agent != BUILTIN:
            _refuse_files(message)
            return
        _, profile = await self.builtin.model(session.model)
        if profile.stated_window:
            setup = await self.builtin.setup_of(db, session, profile)
            context = await in_thread_if(are_large([message]), lambda: Context().staging([message]))
            self.builtin.refuse_what_cannot_fit(context, setup, profile)

    def _accept(self, tx: Transaction, session: Session, given: Input) -> _Accepted:
        if made := idempotency.lookup(tx, given.key):
            return _Accepted(run_named(tx, made))
        if earlier := _run_of_message(tx, given.deliver):
            return _Accepted(earlier)
        self._admit(tx, session, given.end_user, is_command=given.is_command)
        active = runs.get(tx, session.active_run_id) if session.active_run_id else None
        superseded = active if given.mode == "interrupt" else None
        if superseded:
            runs.ask_to_stop(tx, superseded.id, SUPERSEDED)
        if given.mode == "steer" and active and given.can_steer(active):
            _require_place(inbox.count(tx, active.id))
            inbox.put(tx, active.id, given.message)
            run = active
        else:
            limits = given.limits.stored() if given.limits else None
            run = new_queued_run(session.id, limits, is_attended=given.is_attended)
            run = replace(
                run, is_planning=given.is_planning, is_command=given.is_command, end_user=given.end_user
            )
            run = self._enqueue(tx, session, run, given.message, is_urgent=given.mode != "queue")
            self.environments.bind(run.uid, session.uid, given.environment)
        if given.deliver:
            _add_delivery(tx, given.deliver, run)
        self.environments.remember(session.uid, given.environment)
        if not (given.is_attended or given.is_command):
            runs.release_unattended(tx, session.id)
        idempotency.claim(tx, given.key, run.uid)
        return _Accepted(run, superseded)

    def _admit(self, tx: Transaction, session: Session, end_user: str | None, *, is_command: bool) -> None:
        if is_command:
            self.admission.admit_command(tx, session)
        else:
            self.admission.admit_input(tx, session, end_user)

    def _enqueue(
        self, tx: Transaction, session: Session, run: Run, message: UserMessage, *, is_urgent: bool
    ) -> Run:
        _require_place(len(runs.queued(tx, session.id)))
        run = self.admission.store(tx, session, run, is_urgent=is_urgent)
        inbox.put(tx, run.id, message)
        self.environments.bind(run.uid, session.uid, None)
        return run


def _run_of_message(tx: Transaction, to: Address | None) -> Run | None:
    """The run that a chat's message made when it first came."""
    taken = chats.taken(tx, to.bridge, to.chat, to.reply_to) if to and to.reply_to else None
    run = runs.find(tx, taken.run_uid) if taken and taken.run_uid else None
    if taken and not run:
        message = "This message has been taken already: as a command, or by a run that is gone."
        raise Conflict(message, param="deliver.reply_to", code="message_taken")
    return run


def _add_delivery(tx: Transaction, to: Address, run: Run) -> None:
    deliveries.add(tx, to, run=run)
    if to.reply_to:
        chats.take(tx, to, to.reply_to, run)


def _refuse_files(message: UserMessage) -> None:
    """A driver passes on text and images, and would leave anything else out."""
    if names := ", ".join(file.name for file in files(message)):
        advice = "Put the file in the workspace and name it in the message, or use the built-in agent."
        refusal = f"This agent takes text files and images, so it cannot be given {names}. {advice}"
        raise InvalidRequest(refusal, param="input", code="files_not_supported")


def _require_place(waiting: int) -> None:
    if waiting >= MAX_WAITING_INPUTS:
        message = f"{MAX_WAITING_INPUTS} inputs are already waiting in this session. Let some run, or withdraw them."
        raise OverLimit(message, code="queue_full")


def _require_resumable(tx: Transaction, session: Session, run: Run) -> None:
    if run.is_command:
        raise Conflict("A command is never run a second time. Send it again.", code="run_not_resumable")
    is_done = run.status is Status.COMPLETED and run.code in (None, MERGED.code)
    if not run.status.is_final or is_done or run.is_response:
        raise Conflict(
            "Only a native run that was cut short or is held can be resumed.", code="run_not_resumable"
        )
    last = entries.find(tx, session.head_id)
    if session.active_run_id or last is None or last.run_id != run.id:
        raise Conflict(
            "The session has moved on since this run. Send it new input.", code="run_not_resumable"
        )
