"""Gives an imported session its spans, and its checkpoints their files. What is there already stays as it is."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from respool.history.checkpoints import Checkpoint, Span
from respool.history.sessions import Session
from respool.sessions.transfer.import_snapshots import cleaned_up
from respool.store.db.transaction import Transaction
from respool.store.gc.references import DROPPED
from respool.store.tables import checkpoints, entries, rewinds, sessions, snapshots, spans
from respool.transcripts.snapshot_records import (
    CheckpointFiles,
    FilesRecord,
    RewindRecord,
    SpanRecord,
    decoded,
)

# The workspace of a span that was in another folder than its session, on another machine.
_NO_FOLDER = ""


class PositionMerger:
    """Merges one record into a session. `snapshot_ids` and `entry_id` give the stored ids of what it names."""

    def __init__(
        self,
        tx: Transaction,
        session: Session,
        snapshot_ids: Mapping[int, int],
        entry_id: Callable[[int | None], int | None],
    ) -> None:
        self._tx, self._session, self._snapshot_ids, self._entry_id = tx, session, snapshot_ids, entry_id
        self._ancestor_ids = [each.id for each in sessions.ancestors(tx, session)]
        self._span_ids: dict[int | None, int | None] = {None: None}
        self._used_spans: set[int] = set()

    def merge(self, files: FilesRecord) -> int:
        """Returns how many checkpoints got files."""
        if not all(snapshots.get(self._tx, self._snapshot_ids.get(each, 0)) for each in files.snapshots()):
            raise cleaned_up()
        for span in files.spans:
            span_id = self._span_ids[span.id] = self._span(span)
            self._used_spans.add(span_id)
        return sum(map(self._checkpoint, files.checkpoints))

    def follow(self, files: FilesRecord) -> None:
        """Take the session's files to be where the record has them."""
        position = self._span_ids[files.span], self._snapshot_id(files.snapshot)
        sessions.amend(self._tx, self._session.id, span_id=position[0], snapshot_id=position[1])

    def _snapshot_id(self, number: int | None) -> int | None:
        return None if number is None else self._snapshot_ids[number]

    def _span(self, record: SpanRecord) -> int:
        tx, session = self._tx, self._session
        entry = entries.find(tx, self._entry_id(record.entry))
        span = Span(
            0,
            self._span_ids[record.parent],
            session.id,
            run_id=(entry.run_id if entry else None) or 0,
            workspace=session.workspace if record.here and session.workspace else _NO_FOLDER,
            before_id=self._snapshot_id(record.before) or DROPPED,
            after_id=self._snapshot_id(record.after) or DROPPED,
            opened_at=record.opened_at,
            closed_at=record.closed_at,
            outside=_stored(record.outside) if record.outside else None,
            doubtful=None if record.doubtful is None else _stored(record.doubtful),
        )
        twin = next((each for each in spans.at_same_time(tx, span) if self._is_twin(each, span)), None)
        if twin is None:
            return spans.restore(tx, span)
        if twin.before_id == DROPPED:
            twin = replace(twin, before_id=span.before_id, after_id=span.after_id)
        if twin.session_id not in self._ancestor_ids and sessions.get(tx, twin.session_id).deleted_at:
            twin = replace(twin, session_id=session.id, run_id=span.run_id)
        return spans.restore(tx, twin)

    def _is_twin(self, found: Span, span: Span) -> bool:
        """A second copy in one folder would look like another session's work at the same time."""
        is_related = found.session_id == span.session_id or found.session_id in self._ancestor_ids
        is_shared = (found.workspace, found.parent_id) == (span.workspace, span.parent_id)
        return found.id not in self._used_spans and (is_related or is_shared)

    def _checkpoint(self, record: CheckpointFiles) -> bool:
        tx = self._tx
        wanted = Checkpoint(0, self._session.id, record.reason, record.at, self._entry_id(record.entry))
        inherited = (checkpoints.same_as(tx, replace(wanted, session_id=each)) for each in self._ancestor_ids)
        if any(each and each.snapshot_id for each in inherited):
            return False
        point = self._own(wanted)
        is_new = point.snapshot_id is None
        if is_new:
            point = replace(point, span_id=self._span_ids[record.span])
            checkpoints.set_files(tx, point.id, point.span_id, self._snapshot_id(record.snapshot))
        if record.rewind:
            self._rewind(point, record.rewind, replaces=is_new)
        return is_new and record.snapshot is not None

    def _own(self, wanted: Checkpoint) -> Checkpoint:
        start = checkpoints.first(self._tx, wanted.session_id)
        if (wanted.reason, wanted.entry_id) == (start.reason, start.entry_id) and start.reason == "start":
            return start
        checkpoints.restore(self._tx, wanted)
        found = checkpoints.same_as(self._tx, wanted)
        assert found
        return found

    def _rewind(self, point: Checkpoint, record: RewindRecord, *, replaces: bool) -> None:
        if replaces or rewinds.last_leaving(self._tx, point) is None:
            ends = self._snapshot_id(record.before), self._snapshot_id(record.after)
            # Of a finished rewind's moves in git, only that there were some matters. Its snapshots have the rest.
            row = rewinds.RewindRow(self._span_ids[record.span], *ends, "[]" if record.moved_git else None)
            rewinds.begin(self._tx, point.session_id, point.id, row, moves=None)


def _stored(paths: Iterable[str]) -> str:
    return json.dumps([decoded(path) for path in paths])
