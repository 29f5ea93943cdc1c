"""Puts imported turns into the tree. An entry that is there already, by its parent, time and content, is shared.

So is one that was erased here, by its parent, time and shape: an import never brings erased content back.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from respool.errors import InvalidRequest
from respool.history import erasure
from respool.history.checkpoints import Checkpoint
from respool.history.entries import (
    AssistantMessage,
    Body,
    Compaction,
    Entry,
    Message,
    Tombstone,
    ToolResult,
    UserMessage,
    all_blobs,
)
from respool.history.ids import new_uid
from respool.history.parts import Blob
from respool.history.runs import INTERRUPTED, Run
from respool.history.sessions import Session
from respool.sessions.core.run_settings import decode_settings
from respool.store.db.transaction import Transaction
from respool.store.gc import references
from respool.store.tables import checkpoints, continuations, entries, erasures, open_steps, runs, sessions
from respool.store.tables.holders import Holders
from respool.store.tables.runs import EncodedSettings
from respool.transcripts.records import (
    CheckpointRecord,
    EntryRecord,
    RunRecord,
    TurnRecord,
    referenced_entries,
    renumbered,
)


def with_blobs(turn: TurnRecord) -> TurnRecord:
    """Gives each blob its bytes, which must be those that its hash names. This blocks."""
    for blob in (blob for entry in turn.entries for blob in all_blobs(entry.body)):
        try:
            given = Blob.of(base64.b64decode(turn.blobs[blob.hash], validate=True))
        except (KeyError, ValueError):
            given = None
        if given != blob or given is None:
            raise _invalid(f"the blob {blob.handle} is missing or damaged")
        blob.data = given.data
    return turn


class TurnMerger:
    """Merges turns into one session. `ids` has the stored id of each entry so far, and `added` counts the new.

    A session that `stands_alone` brings the checkpoints of its whole history, so it is made no other's fork.
    """

    def __init__(
        self, tx: Transaction, session: Session, known: Mapping[int, int | None], *, stands_alone: bool
    ) -> None:
        self.ids: dict[int, int] = {}
        self.added = 0
        self._tx = tx
        self._session = session
        self._known = known
        self._stands_alone = stands_alone
        # The calls that are open behind the entry that was added last, which is mostly the next turn's parent.
        self._open_calls: dict[int | None, set[str]] = {None: set()}

    def stored_id(self, number: int | None) -> int | None:
        if number and number not in self.ids and not entries.exists(self._tx, self._known.get(number, 0)):
            raise _invalid(f"the entry {number} is named before it is given, or was deleted meanwhile")
        return (self.ids.get(number) or self._known[number]) if number else None

    def merge(self, turn: TurnRecord, into_run_id: int | None = None) -> int | None:
        """New entries go to the run that the turn describes, unless another is named. Returns the one that got any."""
        tx, tip_id = self._tx, self.stored_id(turn.parent)
        records = turn.entries
        while records and (twin := self._twin(tip_id, records[0].at, self._body_of(records[0]))):
            self.ids[records[0].id] = tip_id = twin.id
            records = records[1:]
        run_id = None
        if records:
            run_id = into_run_id or self._run_for(turn.run, tip_id)
            tip_id = self._add(records, tip_id, run_id)
            if run_id:
                runs.reach(tx, run_id, tip_id)
            else:
                references.note_loose(tx, tip_id)  # in case the import ends before anything holds it
        self._mark(turn.checkpoints)
        return run_id

    def _body_of(self, record: EntryRecord) -> Body:
        return renumbered(record.body, lambda number: self.stored_id(number) or 0)

    def _add(self, records: Sequence[EntryRecord], parent_id: int | None, run_id: int | None) -> int:
        """Returns the last one's id. Messages in a row are stored together, and an edit once those are."""
        pending = self._open_calls.get(parent_id)
        if pending is None:
            pending = open_steps.unanswered(self._tx, parent_id)
        for are_messages, some in groupby(records, lambda record: isinstance(record.body, Message)):
            if are_messages:
                messages = list(some)
                for record in messages:
                    pending = _open_behind(record.body, pending)
                timed = [(record.at, record.body) for record in messages]
                stored = entries.append_timed(self._tx, parent_id, run_id, timed)
                self.ids.update((record.id, entry.id) for record, entry in zip(messages, stored, strict=True))
                parent_id = stored[-1].id
            else:
                for record in some:
                    self.ids[record.id] = parent_id = self._add_edit(record, parent_id, run_id)
        assert parent_id
        self.added += len(records)
        self._open_calls = {parent_id: pending} if isinstance(records[-1].body, Message) else {}
        return parent_id

    def _add_edit(self, record: EntryRecord, parent_id: int | None, run_id: int | None) -> int:
        tx, body = self._tx, self._body_of(record)
        self._check_edit(body, parent_id)
        if isinstance(body, Compaction) and erasures.any_up_to(tx, body.through_id or None):
            body = erasure.voided(body)  # its author still had what was erased here
        [entry] = entries.append(tx, parent_id, run_id, [body], record.at)
        if isinstance(body, Compaction) and body.is_erased:
            erasures.mark_entry(tx, entry.id)
        if self._session.origin == "response":
            continuations.record(tx, parent_id, entry.id)
        return entry.id

    def _twin(self, parent_id: int | None, at: int, body: Body) -> Entry | None:
        tx = self._tx
        siblings = entries.children_at(tx, parent_id, at)
        for entry in siblings:
            if _essence(entry.body) == _essence(body) and (holder_id := Holders(tx).of(entry)):
                self._inherit(entry, holder_id)
                return entry
        for entry in siblings:
            is_erased_twin = _shape(entry.body) == _shape(body) and erasures.was_changed(tx, entry.id)
            holder_id = Holders(tx).of(entry) if is_erased_twin else None
            # Unrelated sessions may begin in the same second, in a format that has no finer times.
            if holder_id and (parent_id or at % 1000 or holder_id == self._session.id):
                self._inherit(entry, holder_id)
                self._share_erasure(holder_id)
                return entry
        return None

    def _share_erasure(self, holder_id: int) -> None:
        """The title that a copy of an erased history comes with may be made from what was erased."""
        tx, session_id = self._tx, self._session.id
        if not erasures.has_any(tx, session_id):
            erasures.mark_session(tx, session_id)
            sessions.amend(tx, session_id, title=sessions.get(tx, holder_id).title or erasure.ERASED)

    def _inherit(self, entry: Entry, holder_id: int) -> None:
        """A session that begins with another's entries is a fork of that one, from the last that they share."""
        tx, session_id = self._tx, self._session.id
        if holder_id < session_id and not self._stands_alone and not runs.latest(tx, session_id):
            start = checkpoints.first(tx, session_id)
            if start.entry_id == entry.parent_id:
                checkpoints.amend_first(tx, session_id, entry_id=entry.id)
                sessions.amend(tx, session_id, parent_id=holder_id)

    def _run_for(self, record: RunRecord | None, start_id: int | None) -> int | None:
        if record is None:
            return None
        same = runs.with_uid(self._tx, record.id) if record.id else None
        if same and (same.session_id, same.end_id) == (self._session.id, start_id):
            return same.id
        uid = record.id if record.id and not same else new_uid()
        run = Run(
            0,
            uid,
            self._session.id,
            record.status,
            record.model,
            bool(record.request),
            record.created_at,
            finished_at=record.finished_at,
            start_id=start_id,
            code=record.code,
            message=record.message,
            warnings=record.warnings,
            is_planning=record.planning,
            is_command=record.own_command,
        )
        if not run.status.is_final:
            run = replace(run.ended(INTERRUPTED), finished_at=record.finished_at)
        return runs.restore(self._tx, run, _settings(record))

    def _check_edit(self, edit: Body, parent_id: int | None) -> None:
        tx, path = self._tx, entries.ancestry(self._tx, parent_id)
        if not all(path.holds(tx, each) for each in referenced_entries(edit)) or edit == Tombstone(()):
            raise _invalid(f"a {edit.kind} names an entry that does not come before it")
        if isinstance(edit, Compaction):
            carried = entries.get_all(tx, [*edit.instruction_ids, *(each.entry_id for each in edit.carried)])
            if open_steps.unanswered(tx, edit.through_id or None) or not all(
                isinstance(each.body, Message) for each in carried
            ):
                raise _invalid("a compaction cuts through a step, or carries what is no message")

    def _mark(self, marks: tuple[CheckpointRecord, ...]) -> None:
        tx, session_id = self._tx, self._session.id
        start_id = checkpoints.first(tx, session_id).entry_id
        inherited = entries.ancestry(tx, start_id) if start_id else None
        for mark in marks:
            entry_id, compaction_id = self.stored_id(mark.entry), self.stored_id(mark.compaction)
            if not (inherited and inherited.holds(tx, compaction_id or entry_id)):
                label = None if mark.label and erasures.has_any(tx, session_id) else mark.label
                made = Checkpoint(
                    0, session_id, mark.reason, mark.at, entry_id, compaction_id=compaction_id, label=label
                )
                checkpoints.restore(tx, made)


def _open_behind(message: Body, pending: set[str]) -> set[str]:
    """The calls that are open behind a message. A history that no provider would take is refused."""
    if isinstance(message, ToolResult):
        if message.call_id not in pending:
            raise _invalid(f"the result of {message.call_id!r} has no open call")
        return pending - {message.call_id}
    if pending:
        raise _invalid(f"the call {min(pending)!r} has no result")
    calls = [call.call_id for call in message.calls] if isinstance(message, AssistantMessage) else []
    if len(set(calls)) < len(calls):
        raise _invalid("two calls of one step share an id")
    return set(calls)


def _essence(body: Body) -> object:
    """What OpenClaw's index says of a compaction comes and goes. An older import took some notes for prompts."""
    if isinstance(body, UserMessage):
        return replace(body, role="user")
    return (body.summary, body.through_id) if isinstance(body, Compaction) else body


def _shape(body: Body) -> object:
    """What no erasure changes."""
    if isinstance(body, AssistantMessage):
        return body.kind, [call.call_id for call in body.calls]
    return body.kind, body.call_id if isinstance(body, ToolResult) else None


def _settings(record: RunRecord) -> EncodedSettings | None:
    if record.request is None:
        return None
    instructions, tools, options = record.request
    stored = EncodedSettings(
        None if instructions is None else instructions.encode(),
        tools.encode() if tools else None,
        options.encode(),
    )
    try:
        decode_settings(stored)
    except ValueError:
        raise _invalid("a response's settings cannot be read") from None
    return stored


def _invalid(cause: str) -> InvalidRequest:
    return InvalidRequest(
        f"The session cannot be imported whole: {cause}.", param="turns", code="invalid_import"
    )
