"""Runs, and what each was asked to do."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import orjson

from respool.errors import Conflict
from respool.history.immutable import replace
from respool.history.parts import Blob
from respool.history.runs import TRANSITIONS, Ending, HoldReason, Notice, Run, Status
from respool.history.users import digest_of
from respool.store.db.packing import pack, unpack
from respool.store.db.transaction import Transaction, marks
from respool.store.tables import blobs, events

_FIELDS = [field.name for field in fields(Run)]
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM runs"
# The fields of a run that stand before its last, `warnings`.
_FLAGS = ("is_attended", "is_recorded", "is_planning", "is_command")
# Naming the finished runs' absence lets the partial index answer, however many runs the session has had.
_QUEUED = "id IN (SELECT id FROM runs WHERE session_id = ? AND finished_at IS NULL) AND status = 'queued'"


@dataclass(frozen=True, slots=True)
class EncodedSettings:
    """A run's settings, encoded. Instructions and tools rarely change, so they are stored by hash."""

    instructions: bytes | None
    tools: bytes | None
    options: bytes

    def as_blobs(self) -> list[Blob]:
        return [Blob.of(data) for data in (self.instructions, self.tools) if data is not None]


def create(
    tx: Transaction, run: Run, settings: EncodedSettings | None = None, *, is_urgent: bool = False
) -> Run:
    """Store `run`, and return it with its id."""
    run_id = tx.insert(
        "runs",
        uid=run.uid,
        session_id=run.session_id,
        status=run.status.value,
        model=run.model,
        is_response=int(run.is_response),
        created_at=run.created_at,
        start_id=run.start_id,
        end_id=run.end_id,
        is_urgent=int(is_urgent),
        limits=run.limits,
        hold_reason=run.hold_reason,
        end_user=run.end_user,
        guest_digest=digest_of(run.end_user) if run.end_user else None,
        warnings=orjson.dumps(run.warnings) if run.warnings else None,
        lease_id=tx.lease_id,
        **_flags_of(run),
        **(_stored(tx, settings) if settings else {}),
    )
    events.add(tx, run.session_id, "run.queued" if run.status is Status.QUEUED else "run.started", run_id)
    return replace(run, id=run_id)


def restore(tx: Transaction, run: Run, settings: EncodedSettings | None) -> int:
    """Add a run that finished elsewhere."""
    columns = {name: getattr(run, name) for name in _FIELDS if name != "id"}
    columns |= {"is_response": int(run.is_response), "status": run.status.value, **_flags_of(run)}
    columns["warnings"] = orjson.dumps(run.warnings) if run.warnings else None
    return tx.insert("runs", **columns, **(_stored(tx, settings) if settings else {}))


def with_uid(tx: Transaction, uid: str | None) -> Run | None:
    """Also one of a deleted session."""
    return tx.find(_run, f"{_SELECT} WHERE uid = ?", uid)


def get(tx: Transaction, run_id: int) -> Run:
    return _run(*tx.rows(f"{_SELECT} WHERE id = ?", run_id)[0])


def find(tx: Transaction, uid: str) -> Run | None:
    return tx.find(_run, f"{_SELECT} WHERE uid = ? AND {_is_visible(tx)}", uid)


def is_continued_from(tx: Transaction, uid: str, entry_id: int) -> bool:
    """Whether the caller has a response which ends at an entry, with no edit in force behind that."""
    is_edited = "EXISTS (SELECT 1 FROM continuations WHERE entry_id = runs.end_id)"
    sql = (
        f"SELECT end_id FROM runs WHERE uid = ? AND is_response = 1 AND {_is_visible(tx)} AND NOT {is_edited}"
    )
    return bool(tx.value(sql, uid) == entry_id)


def latest(tx: Transaction, session_id: int) -> Run | None:
    return tx.find(_run, f"{_SELECT} WHERE session_id = ? ORDER BY id DESC LIMIT 1", session_id)


def newest(tx: Transaction, session_id: int, before_id: int | None, limit: int) -> list[Run]:
    sql = f"{_SELECT} WHERE session_id = ? AND id < ? ORDER BY id DESC LIMIT ?"
    return [_run(*row) for row in tx.rows(sql, session_id, before_id or 2**62, limit)]


def checkpoints_with_code(tx: Transaction, session_id: int, code: str | None) -> list[int]:
    """The checkpoints after those of a session's runs that ended for one reason."""
    sql = "SELECT checkpoint_id FROM runs WHERE session_id = ? AND code = ? AND checkpoint_id IS NOT NULL"
    return tx.column(sql, session_id, code)


def queued(tx: Transaction, session_id: int) -> list[Run]:
    """In the order in which they will start, held ones included."""
    sql = f"{_SELECT} WHERE {_QUEUED} ORDER BY is_urgent DESC, id"
    return [_run(*row) for row in tx.rows(sql, session_id)]


def next_to_start(tx: Transaction, session_id: int) -> Run | None:
    sql = f"{_SELECT} WHERE {_QUEUED} AND hold_reason IS NULL ORDER BY is_urgent DESC, id LIMIT 1"
    return tx.find(_run, sql, session_id)


def hold_queue(tx: Transaction, session_id: int, reason: HoldReason, *, only_attended: bool = False) -> None:
    """Hold the runs that are queued now. One that is held already keeps its reason."""
    which = "hold_reason IS NULL AND is_attended = 1" if only_attended else "hold_reason IS NULL"
    tx.run(f"UPDATE runs SET hold_reason = ? WHERE {_QUEUED} AND {which}", reason, session_id)
    tx.notify(session_id)


def release(tx: Transaction, run: Run) -> None:
    tx.update("runs", run.id, hold_reason=None)
    tx.notify(run.session_id)


def release_unattended(tx: Transaction, session_id: int) -> None:
    tx.run(f"UPDATE runs SET hold_reason = NULL WHERE {_QUEUED} AND is_attended = 0", session_id)
    tx.notify(session_id)


def by_id(tx: Transaction, run_ids: Iterable[int | None]) -> dict[int, Run]:
    found = (tx.row(f"{_SELECT} WHERE id = ?", run_id) for run_id in set(run_ids))
    return {row[0]: _run(*row) for row in found if row}


def uids(tx: Transaction, run_ids: Iterable[int | None]) -> dict[int, str]:
    return {run_id: run.uid for run_id, run in by_id(tx, run_ids).items()}


def unfinished(tx: Transaction) -> list[Run]:
    runs = [_run(*row) for row in tx.rows(f"{_SELECT} WHERE finished_at IS NULL")]
    return sorted(runs, key=lambda run: run.id)  # with ORDER BY, SQLite would scan every run


def get_settings(tx: Transaction, run_id: int) -> EncodedSettings:
    query = "SELECT instructions_blob_id, tools_blob_id, options FROM runs WHERE id = ?"
    *blob_ids, options = tx.rows(query, run_id)[0]
    instructions, tools = (None if blob_id is None else blobs.get(tx, blob_id) for blob_id in blob_ids)
    return EncodedSettings(instructions, tools, unpack(options) if options else b"{}")


def get_options(tx: Transaction, run_id: int) -> EncodedSettings:
    """Its settings without instructions and tools, which may be large."""
    options = tx.value("SELECT options FROM runs WHERE id = ?", run_id)
    return EncodedSettings(None, None, unpack(options) if options else b"{}")


def set_settings(tx: Transaction, run_id: int, settings: EncodedSettings) -> None:
    tx.update("runs", run_id, **_stored(tx, settings))


def start(tx: Transaction, run: Run, head_id: int | None, model: str) -> Run:
    _set_status(tx, run, Status.RUNNING, start_id=head_id, end_id=head_id, model=model, lease_id=tx.lease_id)
    events.add(tx, run.session_id, "run.started", run.id)
    return replace(run, status=Status.RUNNING, start_id=head_id, end_id=head_id, model=model)


def set_waiting(tx: Transaction, run_id: int, is_waiting: bool) -> None:
    run = get(tx, run_id)
    status = Status.WAITING if is_waiting else Status.RUNNING
    if run.status is not status:
        _set_status(tx, run, status)


def end_planning(tx: Transaction, run_id: int) -> None:
    tx.update("runs", run_id, is_planning=0)


def reach(tx: Transaction, run_id: int, end_id: int | None) -> None:
    tx.update("runs", run_id, end_id=end_id)


def amend(tx: Transaction, run_id: int, **columns: int | str | None) -> None:
    """Fill in what was not known at its start, such as what an agent's transcript tells of a recorded run."""
    tx.update("runs", run_id, **columns)


def set_warnings(tx: Transaction, run: Run) -> None:
    """Ahead of its end, for a run that another server may go on with."""
    if run.warnings:
        tx.update("runs", run.id, warnings=orjson.dumps(run.warnings))


def finish(tx: Transaction, run: Run, end_id: int | None, ending: Ending) -> Run:
    run = replace(run, end_id=end_id).ended(ending)
    warnings = orjson.dumps(run.warnings) if run.warnings else None
    why = {"code": run.code, "message": run.message, "warnings": warnings}
    where = {"end_id": end_id, "checkpoint_id": run.checkpoint_id}
    _set_status(tx, run, run.status, finished_at=run.finished_at, **where, **why)
    events.add(tx, run.session_id, "run.finished", run.id)
    return run


def ask_to_stop(tx: Transaction, run_id: int, ending: Ending) -> None:
    """For the node that carries it out."""
    tx.run("UPDATE runs SET stop_code = ? WHERE id = ? AND stop_code IS NULL", ending.code, run_id)
    tx.broadcast(look=True)


def stop_code(tx: Transaction, run_id: int) -> str | None:
    code: str | None = tx.value("SELECT stop_code FROM runs WHERE id = ?", run_id)
    return code


def set_delta_lengths(tx: Transaction, run_id: int, lengths: bytes) -> None:
    """Keep how a background response was split into deltas, so that its stream can be replayed exactly."""
    tx.update("runs", run_id, cuts=pack(lengths))


def delta_lengths(tx: Transaction, run_id: int) -> bytes | None:
    packed = tx.value("SELECT cuts FROM runs WHERE id = ?", run_id)
    return unpack(packed) if packed else None


def forget_response(tx: Transaction, run_id: int) -> None:
    """It stays as an ordinary run of its session."""
    cleared = dict.fromkeys(("instructions_blob_id", "tools_blob_id", "options", "cuts"))
    tx.update("runs", run_id, is_response=0, **cleared)


def remove(tx: Transaction, run_id: int) -> None:
    tx.run("DELETE FROM runs WHERE id = ?", run_id)


def _is_visible(tx: Transaction) -> str:
    session = "SELECT 1 FROM sessions s WHERE s.id = runs.session_id AND deleted_at IS NULL"
    return f"EXISTS ({session} AND {tx.owns('s')})"


def _flags_of(run: Run) -> dict[str, int]:
    return {name: int(getattr(run, name)) for name in _FLAGS}


def _stored(tx: Transaction, settings: EncodedSettings) -> dict[str, object]:
    encoded = (settings.instructions, settings.tools)
    instructions, tools = (None if data is None else blobs.put(tx, Blob.of(data)) for data in encoded)
    return {"instructions_blob_id": instructions, "tools_blob_id": tools, "options": pack(settings.options)}


def _set_status(tx: Transaction, run: Run, status: Status, **changes: object) -> None:
    """Change a run's status, if the state table allows that from the status that it has in the database."""
    sources = [source.value for source, targets in TRANSITIONS.items() if status in targets]
    assignments = "".join(f", {column} = ?" for column in changes)
    sql = f"UPDATE runs SET status = ?{assignments} WHERE id = ? AND status IN ({marks(len(sources))})"
    if not tx.run(sql, status.value, *changes.values(), run.id, *sources):
        raise Conflict(f"The run cannot become {status} from the state that it is in.", code="run_state")


def _run(*row: Any) -> Run:
    run_id, uid, session_id, status, model, is_response, *rest, warnings = row
    rest[-len(_FLAGS) :] = map(bool, rest[-len(_FLAGS) :])
    run = Run(run_id, uid, session_id, Status(status), model, bool(is_response), *rest)
    if not warnings:
        return run
    return replace(run, warnings=tuple(Notice(**each) for each in orjson.loads(warnings)))
