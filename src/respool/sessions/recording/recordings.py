"""Turns the events of agents' hooks into sessions and runs.

A hook waits only for its snapshot. The transcript is read after it has had its answer, under the session's lock.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import psutil

from respool.errors import Conflict, NotFound, RespoolError
from respool.history.ids import now
from respool.history.runs import STOPPED, Notice, Run
from respool.history.sessions import Session
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.manage.relocate import relocate
from respool.sessions.recording import slicing
from respool.sessions.recording.follower import AGENT_GONE, COMPLETED, ENDINGS, ESCAPED, Follower, state_of
from respool.sessions.recording.notes import what_was_undone
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.external_agents import ExternalAgents
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, imports, recordings, rewinds, sessions, spans
from respool.store.tables.recordings import Recording
from respool.tasks import BackgroundTasks
from respool.transcripts.conversation import Conversation
from respool.transcripts.records import Header
from respool.workspace import sizing
from respool.workspace.changes import Snapshot

log = logging.getLogger(__name__)

MAX_FOLLOWERS = 256
POLL_SECONDS = 0.3
RETRY_SECONDS = 2
# How long a turn that looks over stays open without its hook. An agent may go on after an answer, or retry.
QUIET_SECONDS = {"interrupted": 0, "answered": 10, "failed": 120}
# An agent that Respool drives writes its last rows just after the run has ended. No turn is as quick as that.
_TRAILING_MS = 200
_EXIT_SECONDS = 5
_COMPACTION_SECONDS = 1
# Reading a long transcript again and again takes at most this share of a core.
_READING_SHARE = 0.1

_GOES_ON = Notice(
    "agent_goes_on",
    "Respool cannot stop an agent in its own terminal. It has only ended the record of this turn.",
)


@dataclass(frozen=True, slots=True)
class HookEvent:
    """What a hook reports. It began at `at`, and the agent goes on at `deadline` without an answer."""

    agent: str
    event: Literal["start", "prompt", "stop", "end", "note"]
    native_id: str
    cwd: str
    at: int
    deadline: int
    file: str | None = None
    pid: int | None = None
    is_interrupted: bool = False


@dataclass(frozen=True, slots=True)
class HookAnswer:
    """`context` goes to the model with its prompt."""

    session_uid: str | None = None
    context: str | None = None


Reply = Callable[[HookAnswer], None]


@dataclass(slots=True)
class Recordings:
    """The conversations that this node records. They are all the operator's."""

    db: Database
    locks: SessionLocks
    workspaces: Workspaces
    agents: ExternalAgents
    tasks: BackgroundTasks
    on_session_freed: Callable[[int], None]
    _followers: dict[tuple[str, str], Follower] = field(default_factory=dict)
    _pids: set[int] = field(default_factory=set)

    @property
    def has_open_agent(self) -> bool:
        """Whether a hook is to be expected."""
        self._pids = set(filter(_is_alive, self._pids))
        return bool(self._pids)

    async def hear(self, event: HookEvent) -> HookAnswer:
        answer: asyncio.Future[HookAnswer] = asyncio.Future()

        def reply(given: HookAnswer) -> None:
            if not answer.done():
                answer.set_result(given)

        async def handle() -> None:
            try:
                await self._handle(event, reply)
            except RespoolError as error:
                log.warning("A %s event of %s was not recorded. %s", event.event, event.agent, error.message)
                if not answer.done():
                    answer.set_exception(error)
            finally:
                reply(HookAnswer())

        self._pids.update(filter(None, [event.pid]))
        self.tasks.start(handle())
        return await answer

    async def pick_up(self, run: Run) -> None:
        """Go on following a turn after a restart. Its agent has lost nothing by that."""
        recording = await self.db.read(lambda tx: recordings.of_run(tx, run.session_id, run.id))
        assert recording
        follower = self._follower(recording.agent, recording.native_id)
        _, session, _ = await follower.state()
        if session.node != self.db.node:
            await follower.close(AGENT_GONE, None, None)
        elif recording.pid and _is_alive(recording.pid):
            self._pids.add(recording.pid)
            self.tasks.start(self._follow(follower, run.id))
        else:
            await self._close_late(follower, await follower.read())

    async def stop(self, run: Run) -> None:
        """End the record of a turn. Call it with the session locked."""
        recording = await self.db.read(lambda tx: recordings.of_run(tx, run.session_id, run.id))
        follower = recording and self._follower(recording.agent, recording.native_id)
        if follower:
            _, session, current = await follower.state()
            if current and current.id == run.id:
                snapshot = await self.workspaces.snapshot(self.db, session, is_vital=True)
                conversation = await follower.read()
                alive = await self._last_alive(follower, conversation, run)
                await follower.close(STOPPED, conversation, snapshot, last_alive=alive, warning=_GOES_ON)

    async def catch_up(self, session: Session) -> None:
        """Before Respool drives an agent, take in the turns that it made elsewhere. The session is locked."""
        position = AgentPosition.read(session.position).resumable
        if position is None or session.node != self.db.node:
            return
        follower = self._follower(session.agent, position.session)
        await follower.locate(session)
        [last] = await self.db.read(lambda tx: checkpoints.newest(tx, session.id, None, 1))
        changed_at = await follower.changed_at()
        if changed_at > max(last.created_at + _TRAILING_MS, follower.caught_up_to):
            await self.db.write(lambda tx: _attach(tx, session.agent, position.session, session.id))
            await follower.sync(await follower.read(), is_over=True)
            follower.caught_up_to = changed_at

    async def before_import(self, header: Header) -> None:
        """A transcript that is recorded is not imported. Its session takes in what it has missed."""
        source = imports.digest(header.source, header.id)
        if recording := await self.db.read(lambda tx: recordings.of_source(tx, source)):
            follower = self._follower(recording.agent, recording.native_id)
            async with self.locks.on(recording.session_id):
                _, session, _ = await follower.state()
                if not session.deleted_at and session.node == self.db.node:
                    await follower.sync(await follower.read())

    async def _handle(self, event: HookEvent, reply: Reply) -> None:
        folder = await self.workspaces.grant_root(event.cwd)
        follower = self._follower(event.agent, event.native_id)
        async with follower.finding:
            session = await self._session_for(event, folder)
        if session is None:
            reply(HookAnswer())
            if event.event == "start":
                await self._warm_up(folder)
            return
        async with self.locks.on(session.id, session.workspace):
            follower.file = Path(event.file) if event.file else follower.file
            if event.event == "prompt":
                await self._prompt(follower, event, folder, reply)
            else:
                await self._other(follower, event, reply)
        self.on_session_freed(session.id)
        if event.event == "end" and event.pid:
            await self._read_last_rows(follower, session.id, event.pid)
        elif (event.agent, event.event) == ("claude", "note"):
            await self._read_compaction(follower, session.id, event.at)

    async def _read_compaction(self, follower: Follower, session_id: int, reported_at: int) -> None:
        """Claude Code writes a compaction only after it has reported it."""
        await asyncio.sleep(_COMPACTION_SECONDS)
        async with self.locks.on(session_id):
            _, _, run = await follower.state()
            if run is None:
                await follower.sync(await follower.read(), next_turn_at=reported_at)

    async def _read_last_rows(self, follower: Follower, session_id: int, pid: int) -> None:
        """Claude Code writes the cost of its side calls as it leaves a conversation, after the last hook."""
        for _ in range(round(_EXIT_SECONDS / POLL_SECONDS)):
            await asyncio.sleep(POLL_SECONDS)
            if not _is_alive(pid):
                break
        async with self.locks.on(session_id):
            await follower.sync(await follower.read())

    async def _session_for(self, event: HookEvent, folder: str) -> Session | None:
        """Only a prompt makes a new one, so that opening an agent and closing it leaves nothing."""

        def read(tx: Transaction) -> tuple[Recording | None, Session | None]:
            recording = recordings.find(tx, *named)
            found = recording.session_id if recording else recordings.holder_of(tx, *named, folder)
            session = sessions.get(tx, found) if found else None
            return recording, session if session and not session.deleted_at else None

        named = event.agent, event.native_id
        recording, session = await self.db.read(read)
        if session and recording is None:
            await self.db.write(lambda tx: _attach(tx, *named, session.id))
        if session and session.workspace != folder:
            with suppress(Conflict):  # the turn then says that it was not recorded
                await relocate(self.db, self.workspaces, folder, None)
        if session or event.event != "prompt":
            return session
        refusal = await asyncio.to_thread(
            sizing.why_too_large, Path(folder), self.workspaces.settings.snapshots
        )
        snapshots = self.workspaces.snapshots
        start = await (snapshots.declined(refusal) if refusal else snapshots.take(Path(folder)))

        def write(tx: Transaction) -> Session:
            files = {"snapshot_id": start.id, "folder_id": start.folder_id, "no_snapshots": refusal}
            made = sessions.create(tx, "native", agent=event.agent, workspace=folder, **files)
            # What a deleted session held must not come back.
            since = sessions.get(tx, recording.session_id).deleted_at if recording else None
            recordings.put(tx, Recording(*named, made.id, since or 0))
            return made

        return await self.db.write(write)

    async def _warm_up(self, folder: str) -> None:
        """The first snapshot of a folder is the slow one, so it is taken while the user types."""
        caps = self.workspaces.settings.snapshots
        if await asyncio.to_thread(sizing.why_too_large, Path(folder), caps) is None:
            await self.workspaces.snapshots.take(Path(folder))

    async def _prompt(self, follower: Follower, event: HookEvent, folder: str, reply: Reply) -> None:
        recording, session, run = await follower.state()
        if session.deleted_at or (session.active_run_id and run is None):
            return  # another run has the session, so this turn is taken in later
        await self.workspaces.undo_unfinished_rewinds(self.db, folder)
        snapshot = await self.workspaces.snapshot(self.db, session)
        is_covered = now() <= event.deadline and Path(folder).is_relative_to(session.workspace or "")
        # How an open turn stands can be read only while the agent has not gone on.
        conversation = await follower.read() if run else None
        reply(HookAnswer(session.uid, await what_was_undone(self.db, self.workspaces.snapshots, recording)))
        if now() <= event.deadline:
            await self.db.write(partial(_note_told, recording=recording))
        if run is None:
            await follower.sync(await follower.read(), is_over=True, next_turn_at=event.at)
        elif event.pid == recording.pid and _is_in_full_swing(conversation, run):
            return  # the prompt steers that turn
        else:
            await self._close_late(follower, conversation, snapshot, next_turn_at=event.at)
        await follower.open(event.at, event.pid, snapshot if is_covered else None)
        _, _, run = await follower.state()
        assert run
        self.tasks.start(self._follow(follower, run.id))

    async def _other(self, follower: Follower, event: HookEvent, reply: Reply) -> None:
        recording, session, run = await follower.state()
        if run and event.at < run.created_at:
            # Its prompt has overtaken this event, as when both waited for the server to start.
            return reply(HookAnswer(session.uid))
        if run and event.event == "stop":
            snapshot = await self.workspaces.snapshot(self.db, session, is_vital=True)
            last_alive = None if now() <= event.deadline else event.at
            reply(HookAnswer(session.uid))
            conversation = await follower.read_when_flushed(run)
            ending = ESCAPED if event.is_interrupted else ENDINGS.get(state_of(conversation, run), COMPLETED)
            return await follower.close(ending, conversation, snapshot, last_alive=last_alive)
        conversation = await follower.read()
        has_left = event.event != "note" or event.pid != recording.pid
        if run and (has_left or state_of(conversation, run) == "interrupted"):
            await self._close_late(follower, conversation)
        else:
            await follower.sync(conversation)
        return reply(HookAnswer(session.uid))

    async def _follow(self, follower: Follower, run_id: int) -> None:
        """An outage of the store must not leave the turn open for good."""
        while True:
            try:
                return await self._watch(follower, run_id)
            except NotFound:  # its session was deleted
                return None
            except RespoolError as error:
                log.warning("A turn of %s could not be recorded. %s", follower.agent, error.message)
                await asyncio.sleep(RETRY_SECONDS)

    async def _watch(self, follower: Follower, run_id: int) -> None:
        """Show a turn as it goes, and close it if its hook does not come."""
        clock, pause, seen_at, conversation = asyncio.get_running_loop().time, POLL_SECONDS, 0, None
        while True:
            await asyncio.sleep(pause)
            recording, session, run = await follower.state()
            if run is None or run.id != run_id:
                return
            is_gone = recording.pid is not None and not _is_alive(recording.pid)
            if recording.pid and not is_gone and state_of(conversation, run) == "working":
                follower.last_alive = now()
            version, began, changed_at = follower.version, clock(), await follower.changed_at()
            is_new = changed_at != seen_at
            conversation = await follower.read() if is_new else conversation
            pause = max(POLL_SECONDS, (clock() - began) / _READING_SHARE)
            is_over = is_gone or _has_gone_quiet(follower.agent, conversation, run, changed_at)
            if is_new or is_over:
                async with self.locks.on(session.id):
                    if follower.version == version:
                        seen_at = changed_at
                        advance = partial(self._close_late, follower) if is_over else follower.sync
                        await advance(conversation)

    async def _close_late(
        self,
        follower: Follower,
        conversation: Conversation | None,
        snapshot: Snapshot | None = None,
        next_turn_at: int | None = None,
    ) -> None:
        """Close a turn whose end no hook reported: after Esc, a crash or a closed terminal."""
        recording, session, run = await follower.state()
        assert run
        snapshot = snapshot or await self.workspaces.snapshot(self.db, session, is_vital=True)
        ending = ENDINGS.get(state_of(conversation, run))
        if ending is None:
            ending = ESCAPED if recording.pid and _is_alive(recording.pid) else AGENT_GONE
        last_alive = await self._last_alive(follower, conversation, run, next_turn_at)
        await follower.close(ending, conversation, snapshot, last_alive=last_alive, next_turn_at=next_turn_at)
        self.on_session_freed(session.id)

    async def _last_alive(
        self, follower: Follower, conversation: Conversation | None, run: Run, before: int | None = None
    ) -> int:
        """Until when a turn is known to have been at work. One without a step has done nothing to the files."""
        if conversation and not slicing.has_step_since(conversation, run.created_at):
            await self.db.write(partial(_drop_span, run_id=run.id), is_vital=True)
        times = [each.at for each in slicing.entries_of(conversation.turns if conversation else [])]
        written = max((each for each in times if before is None or each < before), default=run.created_at)
        return max(written, follower.last_alive)

    def _follower(self, agent: str, native_id: str) -> Follower:
        """The one that was used longest ago is forgotten, which loses only time."""
        follower = self._followers.pop((agent, native_id), None)
        follower = follower or Follower(self.db, self.workspaces, self.agents, agent, native_id)
        self._followers[agent, native_id] = follower
        if len(self._followers) > MAX_FOLLOWERS:
            del self._followers[next(iter(self._followers))]
        return follower


def _attach(tx: Transaction, agent: str, native_id: str, session_id: int) -> None:
    if recordings.find(tx, agent, native_id) is None:
        recordings.put(tx, Recording(agent, native_id, session_id, 0, rewinds.latest_id(tx, session_id)))


def _note_told(tx: Transaction, recording: Recording) -> None:
    recordings.update(tx, recording, told_rewind_id=rewinds.latest_id(tx, recording.session_id))


def _drop_span(tx: Transaction, run_id: int) -> None:
    if span := spans.open_in(tx, run_id):
        spans.end(tx, span, span.before_id, has_changes=False)


def _is_in_full_swing(conversation: Conversation | None, run: Run) -> bool:
    """Esc before the first step leaves no trace in a transcript, so a turn without a step does not count."""
    has_step = conversation is not None and slicing.has_step_since(conversation, run.created_at)
    return has_step and state_of(conversation, run) == "working"


def _has_gone_quiet(agent: str, conversation: Conversation | None, run: Run, changed_at: int) -> bool:
    state = state_of(conversation, run)
    if state == "working":
        return False
    # Codex runs no hook after a failure, and has done its retries by then.
    seconds = 0 if (agent, state) == ("codex", "failed") else QUIET_SECONDS[state]
    return now() - changed_at >= seconds * 1000


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
