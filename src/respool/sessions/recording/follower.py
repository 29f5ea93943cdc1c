"""Follows one conversation of an agent: reads its transcript, and opens and closes its runs."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from respool import tracing
from respool.errors import InvalidRequest
from respool.history.runs import NOT_RECORDED, Ending, Notice, Run, Status, new_queued_run
from respool.history.sessions import Session
from respool.sessions.core import webhook_events
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.sessions.recording.syncing import Sync, position_in
from respool.sessions.runs import holds
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.external_agents import ExternalAgents
from respool.sessions.runs.file_changes import FileTracker, warnings_of
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, recordings, runs, sessions, spans
from respool.store.tables.recordings import Recording
from respool.transcripts.builder import TurnState
from respool.transcripts.conversation import Conversation, changed_at, read_conversation
from respool.transcripts.records import CallRecord
from respool.transcripts.source import READ_ERRORS
from respool.workspace.changes import Snapshot

log = logging.getLogger(__name__)

COMPLETED = Ending(Status.COMPLETED)
ESCAPED = Ending(Status.STOPPED, "stopped", "The turn was interrupted in the agent.")
AGENT_FAILED = Ending(Status.FAILED, "agent_failed", "The agent's turn failed. Its terminal says why.")
AGENT_GONE = Ending(Status.INTERRUPTED, "agent_exited", "The agent ended before this turn had finished.")
ENDINGS = {"answered": COMPLETED, "interrupted": ESCAPED, "failed": AGENT_FAILED}

_UNREADABLE = Notice(
    "transcript_unreadable",
    "The agent's transcript could not be read, so this turn's words are missing for now.",
)
# An agent may write the end of a turn just after it has reported it.
_FLUSH_SECONDS = 2
_POLL_SECONDS = 0.05


@dataclass(slots=True)
class Follower:
    """One conversation. Whatever writes needs the session's lock.

    `file` is where its agent last said that it is. `version` rises with each write, so that a reading which was made
    without the lock can be told to be stale.
    """

    db: Database
    workspaces: Workspaces
    agents: ExternalAgents
    agent: str
    native_id: str
    environment: Mapping[str, str] = field(default_factory=dict)
    file: Path | None = None
    version: int = 0
    last_alive: int = 0  # when its agent was last known to be at work
    caught_up_to: int = 0  # the last change that was taken in before a driven run
    finding: asyncio.Lock = field(default_factory=asyncio.Lock)  # held while its session is found or made
    _billed: set[CallRecord] = field(default_factory=set)

    async def read(self) -> Conversation | None:
        try:
            return await asyncio.to_thread(read_conversation, *self._where())
        except READ_ERRORS as error:
            log.warning(
                "The transcript of %s's conversation %s cannot be read: %s", self.agent, self.native_id, error
            )
            return None

    async def changed_at(self) -> int:
        try:
            return await asyncio.to_thread(changed_at, *self._where()) or 0
        except READ_ERRORS:
            return 0  # reading it says why

    async def read_when_flushed(self, run: Run) -> Conversation | None:
        """The conversation once it shows the end of its turn, or after a short wait."""
        deadline, seen_at, conversation = time.monotonic() + _FLUSH_SECONDS, None, None
        while seen_at is None or time.monotonic() < deadline:
            latest = await self.changed_at()
            if latest != seen_at:
                seen_at, conversation = latest, await self.read()
                if state_of(conversation, run) != "working":
                    break
            await asyncio.sleep(_POLL_SECONDS)
        return conversation

    async def state(self) -> tuple[Recording, Session, Run | None]:
        """With the run that holds the session, if that is one of this conversation's."""

        def read(tx: Transaction) -> tuple[Recording, Session, Run | None]:
            recording = recordings.find(tx, self.agent, self.native_id)
            assert recording
            session = sessions.get(tx, recording.session_id)
            is_open = session.active_run_id and session.active_run_id == recording.run_id
            return recording, session, runs.get(tx, session.active_run_id or 0) if is_open else None

        recording, session, run = await self.db.read(read)
        await self.locate(session)
        return recording, session, run

    async def locate(self, session: Session) -> None:
        """Until a hook names the transcript, the session's position may, or else its environment says where to look."""
        if self.file is None:
            self.environment = await self.agents.environment(session)
        position = AgentPosition.read(session.position).position
        if self.file is None and position and position.file and position.session == self.native_id:
            self.file = Path(position.file)

    async def sync(
        self, conversation: Conversation | None, *, is_over: bool = False, next_turn_at: int | None = None
    ) -> str | None:
        """Store what is new. Returns the agent's position behind the open run's entries, if it has any."""
        recording, session, run = await self.state()
        if conversation is None or session.deleted_at or (session.active_run_id and run is None):
            return None
        self.version += 1
        self.file = conversation.file
        sync = Sync(self.db, self.workspaces.settings, recording, conversation, run, self._billed)
        try:
            return await sync.apply(is_over=is_over, next_turn_at=next_turn_at)
        except InvalidRequest as error:  # no transcript may wedge its session
            log.warning(
                "%s's conversation %s is not recorded whole. %s", self.agent, self.native_id, error.message
            )
            return None

    async def open(self, prompted_at: int, pid: int | None, snapshot: Snapshot | None) -> None:
        """Begin a run. Without a snapshot from before the agent acted, its changes to files are nobody's."""

        def write(tx: Transaction) -> None:
            session = sessions.get(tx, recording.session_id)
            warnings = tuple(warnings_of(snapshot)) if snapshot else (NOT_RECORDED,)
            run = replace(new_queued_run(session.id, None), status=Status.RUNNING, created_at=prompted_at)
            run = replace(run, start_id=session.head_id, end_id=session.head_id, is_recorded=True)
            run = runs.create(tx, replace(run, warnings=warnings))
            position = session.position or position_in(recording, self.file, None)
            heads.give_to_run(tx, session, run.id, archived_at=None, position=position)
            if snapshot:
                spans.begin(tx, session.id, run.id, snapshot.id, prompted_at)
            recordings.update(tx, recording, run_id=run.id, pid=pid)

        recording, _, _ = await self.state()
        self.version += 1
        self.last_alive = prompted_at
        await self.db.write(write)

    async def close(
        self,
        ending: Ending,
        conversation: Conversation | None,
        snapshot: Snapshot | None,
        *,
        last_alive: int | None = None,
        next_turn_at: int | None = None,
        warning: Notice | None = None,
    ) -> None:
        """End the open run. If `snapshot` comes late, what changed after `last_alive` may not be the run's."""
        _, session, run = await self.state()
        assert run
        # This may make checkpoints before the run, which must have the files from before it too.
        position = await self.sync(conversation, is_over=True, next_turn_at=next_turn_at)
        if snapshot:
            files = FileTracker(self.db, self.workspaces, session, run.id, lambda code, message: None)
            await files.close_at(snapshot, last_alive)
        found = [*(warnings_of(snapshot) if snapshot else ()), warning, None if conversation else _UNREADABLE]
        finish = partial(
            _finish, run_id=run.id, ending=ending, position=position, found=[*filter(None, found)]
        )
        self.version += 1
        await self.db.write(finish, is_vital=True)
        with tracing.root.run(run) as span:
            span.identify(session)
            span.settled(run.ended(ending))

    def _where(self) -> tuple[str, str, Path | None, Mapping[str, str]]:
        return self.agent, self.native_id, self.file, self.environment


def state_of(conversation: Conversation | None, run: Run) -> TurnState:
    """How the transcript says that a run stands. Until it has some of that run, it speaks of the turn before."""
    if (
        conversation is None
        or not conversation.turns
        or conversation.turns[-1].entries[-1].at < run.created_at
    ):
        return "working"
    return conversation.state


def _finish(tx: Transaction, run_id: int, ending: Ending, position: str | None, found: list[Notice]) -> None:
    run = runs.get(tx, run_id)
    if position:
        sessions.update(tx, run.session_id, position=position)
    heads.follow(tx, run.session_id, run.end_id, release=True)
    checkpoint_id = checkpoints.mark(tx, run.session_id, "turn", run.end_id)
    warnings = {each.code: each for each in (*found, *run.warnings)}
    ended = runs.finish(
        tx, replace(run, checkpoint_id=checkpoint_id, warnings=(*warnings.values(),)), run.end_id, ending
    )
    webhook_events.run_ended(tx, ended)
    holds.settle_queue(tx, run, ending)
