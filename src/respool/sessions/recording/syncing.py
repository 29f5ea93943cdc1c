"""Brings a session up to date with its agent's transcript.

A stored position anchors an entry to a place in the transcript. What follows the last anchor on the agent's path is
new. So one session can hold turns that Respool drove beside recorded ones, and follows the agent's own rewinds.
"""

import asyncio
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from respool.agents.protocol import Position
from respool.config import Settings
from respool.history.entries import Compaction, Entry
from respool.history.ids import new_uid
from respool.history.runs import NOT_RECORDED, Run
from respool.history.sessions import Session
from respool.sessions.journal import heads
from respool.sessions.recording import slicing
from respool.sessions.recording.slicing import Records
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.transfer import billing
from respool.sessions.transfer.merge import TurnMerger, with_blobs
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.gc import references
from respool.store.tables import checkpoints, entries, events, imports, recordings, runs, sessions
from respool.store.tables.recordings import Recording
from respool.transcripts.conversation import Conversation
from respool.transcripts.records import CallRecord, ImportBatch, RunRecord


@dataclass(slots=True)
class Sync:
    """One reading of a conversation, on its way into the store. The session must be locked.

    `run` is the recorded run that holds the session, if one does. `billed` spares the ledger the calls that an
    earlier reading gave it.
    """

    db: Database
    settings: Settings
    recording: Recording
    conversation: Conversation
    run: Run | None
    billed: set[CallRecord]
    # The stored entry for each number in the conversation, as far as that is known.
    _ids: dict[int, int | None] = field(default_factory=dict)
    _marks: dict[int, str] = field(default_factory=dict)
    _runs: list[tuple[int, str]] = field(default_factory=list)

    async def apply(self, *, is_over: bool, next_turn_at: int | None = None) -> str | None:
        """Store what is new, short of a turn that was prompted at `next_turn_at`.

        Returns the agent's position behind the last entry of `run`.
        """
        self._marks = {number: mark for mark, number in self.conversation.marks.items()}
        anchor = await self.db.read(self._find_anchors)
        new = await asyncio.to_thread(self._records_behind, anchor)
        records = new if is_over or self.conversation.state != "working" else slicing.without_last_step(new)
        if next_turn_at:
            records, _ = slicing.split_at(records, next_turn_at, self.run.created_at if self.run else 0)
        missed, own = slicing.split_at(records, self.run.created_at) if self.run else (records, [])
        for turn in slicing.turns_of(missed, set(self._marks)):
            if slicing.matters(turn):
                await self.db.write(partial(self._add_missed, turn=turn))
        if own:
            await self.db.write(partial(self._add_to_run, turn=own))
        elif not (self.run or next_turn_at or slicing.matters(missed)):
            await self.db.write(partial(self._stand_still, anchor=anchor, notes=missed))
        left_out = slicing.entries_of(new)[len(slicing.entries_of(records)) :]
        await self._bill(left_out[0].at if left_out else None)
        return self._position(own[-1].entries[-1].id) if own else None

    def _find_anchors(self, tx: Transaction) -> int:
        """Returns the number of the last entry that is known to be stored."""
        session, marks = self._session(tx), self.conversation.marks
        # The checkpoint before a compaction in the middle of a turn has the position of that turn's start.
        points = [each for each in checkpoints.of(tx, session.id) if each.reason != "compaction"]
        stored = [(each.position, each.entry_id) for each in points]
        stored.append((session.position, runs.get(tx, self.run.id).start_id if self.run else session.head_id))
        forgotten = [
            each.id for each in slicing.entries_of(self.conversation.turns) if each.at < self.recording.since
        ]
        found: dict[int, int | None] = {max(forgotten, default=0): None}
        for text, entry_id in stored:
            position = AgentPosition.read(text).position
            if position and position.session == self.recording.native_id and position.mark in marks:
                found[marks[position.mark]] = entry_id
        last = max(found)
        path = entries.ancestry(tx, found[last])
        self._ids = {number: entry_id for number, entry_id in found.items() if path.holds(tx, entry_id)}
        return last

    def _records_behind(self, anchor: int) -> Records:
        return [*map(with_blobs, slicing.behind(self.conversation, anchor))]

    def _add_missed(self, tx: Transaction, turn: Records) -> None:
        """Store a turn that no hook announced, or a compaction between two turns."""
        first, last = turn[0].entries[0], turn[-1].entries[-1]
        warnings = (NOT_RECORDED,) if slicing.may_have_acted(turn) else ()
        record = RunRecord(self._model_at(last.at), first.at, last.at, id=new_uid(), warnings=warnings)
        is_a_turn = slicing.is_a_turn(turn)
        self._merge(tx, [replace(each, run=record if is_a_turn else None) for each in turn], None)
        session_id, position = self.recording.session_id, self._position(last.id)
        sessions.update(tx, session_id, position=position)
        if run := runs.with_uid(tx, record.id):
            checkpoint_id = checkpoints.mark(tx, session_id, "turn", run.end_id)
            runs.amend(tx, run.id, checkpoint_id=checkpoint_id, is_recorded=1)
            self._runs.append((first.at, run.uid))
        if self.run:
            runs.amend(tx, self.run.id, start_id=self._ids[last.id], end_id=self._ids[last.id])
        self._inherit_files(tx, position)
        events.add(tx, session_id, "session.updated")

    def _add_to_run(self, tx: Transaction, turn: Records) -> None:
        assert self.run
        parent = turn[0].parent or 0
        stored = runs.get(tx, self.run.id)
        if stored.start_id != self._ids[parent]:  # the agent had gone back by itself
            heads.jump(tx, self.recording.session_id, self._ids[parent], position=self._position(parent))
            runs.amend(tx, stored.id, start_id=self._ids[parent])
        self._merge(tx, turn, stored.id)
        last = turn[-1].entries[-1]
        runs.amend(tx, stored.id, end_id=self._ids[last.id], model=self._model_at(last.at))
        if stored.end_id and not entries.ancestry(tx, self._ids[last.id]).holds(tx, stored.end_id):
            references.note_loose(tx, stored.end_id)

    def _stand_still(self, tx: Transaction, anchor: int, notes: Records) -> None:
        """Nothing is new, but the agent may have gone back. One that a rewind has left behind moves nothing."""
        place = AgentPosition.read(self._session(tx).position)
        if place.position and place.position.session == self.recording.native_id:
            position = self._position(notes[-1].entries[-1].id if notes else anchor)
            if self._ids[anchor] != self._session(tx).head_id:
                heads.jump(tx, self.recording.session_id, self._ids[anchor], position=position)
            elif place.lacks_after is None:
                sessions.amend(tx, self.recording.session_id, position=position)

    def _merge(self, tx: Transaction, turn: Records, run_id: int | None) -> None:
        """Store a turn's entries, and move the head behind them."""
        session = self._session(tx)
        named = {number for record in turn for number in record.references()}
        known = {number: self._stored_id(tx, number) for number in named}
        merger = TurnMerger(tx, session, known, stands_alone=False)
        for record in turn:
            merger.merge(record, run_id)
        self._ids |= merger.ids
        tip_id = merger.ids[turn[-1].entries[-1].id]
        added = entries.path(tx, tip_id, limit=merger.added) if merger.added else []
        if run_id is None and added and session.head_id and added[0].parent_id != session.head_id:
            heads.jump(tx, session.id, added[0].parent_id, position=self._position(turn[0].parent or 0))
        self._announce(tx, added)
        heads.follow(tx, session.id, tip_id)
        sessions.name_if_untitled(tx, session.id, self.conversation.header.title)

    def _stored_id(self, tx: Transaction, number: int) -> int | None:
        """A compaction may name an entry between two anchors, which is found by counting back from the later.

        A turn that Respool drove has other entries than its transcript. The end of the turn before stands in then.
        """
        numbers = sorted(self._ids)
        index = bisect_right(numbers, number)
        if number not in self._ids and 0 < index < len(numbers):
            wanted = slicing.entries_of(self.conversation.turns)[number - 1]
            path = entries.path(tx, self._ids[numbers[index]], limit=numbers[index] - number + 1)
            if path and (path[0].created_at, path[0].body.kind) == (wanted.at, wanted.body.kind):
                return path[0].id
        return self._ids[numbers[max(index - 1, 0)]]

    def _announce(self, tx: Transaction, added: list[Entry]) -> None:
        session_id = self.recording.session_id
        events.announce(tx, session_id, added)
        for entry in added:
            if isinstance(entry.body, Compaction):
                before_id = checkpoints.mark(tx, session_id, "compaction", entry.parent_id)
                checkpoints.note_compaction(tx, before_id, entry.id)

    def _inherit_files(self, tx: Transaction, position: str | None) -> None:
        """A conversation that the agent forked itself starts where its parent's files were at that point."""
        session = self._session(tx)
        start = checkpoints.first(tx, session.id)
        if session.parent_id and start.entry_id == session.head_id and not runs.latest(tx, session.id):
            shared = checkpoints.last_at(tx, session.parent_id, start.entry_id)
            is_here = sessions.get(tx, session.parent_id).workspace == session.workspace
            span_id = shared.span_id if shared and is_here else session.span_id
            checkpoints.amend_first(tx, session.id, span_id=span_id, position=position)
            sessions.amend(tx, session.id, span_id=span_id)

    async def _bill(self, before: int | None) -> None:
        """Each call goes to the run that was under way. That of a step which is left out has to wait."""

        def write(tx: Transaction) -> None:
            session_id = self.recording.session_id
            latest = runs.newest(tx, session_id, None, 2)
            starts = sorted([*self._runs, *((run.created_at, run.uid) for run in latest)])
            due = [
                (replace(call, run=_run_at(starts, call.at)), charge)
                for call, charge in billing.not_driven(tx, header, priced)
            ]
            billing.record(tx, self.settings, header, due, session_id, [session_id])
            recordings.update(tx, self.recording, source=imports.digest(header.source, header.id))

        header = self.conversation.header
        calls = [each for each in self.conversation.calls if before is None or each.at < before]
        calls = [each for each in calls if each not in self.billed]
        if calls or self.recording.source is None:
            priced = await asyncio.to_thread(
                billing.priced, self.settings, ImportBatch(header, calls=tuple(calls))
            )
            await self.db.write(write)
            self.billed.update(calls)

    def _position(self, number: int) -> str | None:
        return position_in(
            self.recording, self.conversation.file, self._marks.get(number) if number else None
        )

    def _model_at(self, moment: int) -> str:
        calls = [each for each in self.conversation.calls if each.purpose == "turn" and each.at <= moment]
        return max(calls, key=lambda call: call.at).model if calls else ""

    def _session(self, tx: Transaction) -> Session:
        return sessions.get(tx, self.recording.session_id)


def position_in(recording: Recording, file: Path | None, mark: str | None) -> str | None:
    """A stored position. OpenCode's has no file, since that is the database of all its conversations."""
    named = str(file) if file and recording.agent != "opencode" else None
    return AgentPosition(Position(recording.native_id, mark, named), None if mark else 0).stored()


def _run_at(starts: list[tuple[int, str]], moment: int) -> str | None:
    index = bisect_right(starts, moment, key=lambda start: start[0])
    return starts[index - 1][1] if index else None
