"""Background responses that have not ended: their requests, and how far each has come."""

from dataclasses import dataclass

from respool.history.parts import Blob
from respool.history.usage import Charge
from respool.store.db.packing import LARGE_BYTES, pack, unpack
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs

_CHARGES = """(
    SELECT COUNT(*) FROM runs JOIN ledger ON ledger.session_id = runs.session_id AND ledger.run_id = runs.id
    WHERE runs.id = resumable.run_id)"""


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a response had come. `cut_call` is a model call that began and is not in the ledger."""

    caller_id: int
    cut_call: Charge | None
    call_id: str | None
    tool_calls: int
    resumes: int
    crashes: int


def create(tx: Transaction, run_id: int, request: Blob) -> None:
    sql = "INSERT INTO resumable (run_id, caller_id, request, request_blob_id) VALUES (?, ?, ?, ?)"
    tx.run(sql, run_id, tx.caller.owner_id or 0, *_stored(tx, request))


def set_request(tx: Transaction, run_id: int, request: Blob) -> None:
    sql = "UPDATE resumable SET request = ?, request_blob_id = ? WHERE run_id = ?"
    tx.run(sql, *_stored(tx, request), run_id)


def request_of(tx: Transaction, run_id: int) -> bytes:
    [(packed, blob_id)] = tx.rows("SELECT request, request_blob_id FROM resumable WHERE run_id = ?", run_id)
    return blobs.get(tx, blob_id) if blob_id else unpack(packed)


def progress_of(tx: Transaction, run_id: int) -> Progress | None:
    columns = f"caller_id, model, purpose, charges = {_CHARGES}, call_id, tool_calls, resumes, crashes"
    row = tx.row(f"SELECT {columns} FROM resumable WHERE run_id = ?", run_id)
    if row is None:
        return None
    caller_id, model, purpose, is_unbilled, *rest = row
    return Progress(caller_id, Charge(model, purpose=purpose) if model and is_unbilled else None, *rest)


def begin_model_call(tx: Transaction, run_id: int, call: Charge) -> None:
    """Every earlier call must be in the ledger. This one counts as under way until the next row is."""
    sql = f"UPDATE resumable SET model = ?, purpose = ?, charges = {_CHARGES} WHERE run_id = ?"
    tx.run(sql, call.model, call.purpose, run_id)


def end_model_call(tx: Transaction, run_id: int) -> None:
    tx.run("UPDATE resumable SET model = NULL WHERE run_id = ?", run_id)


def begin_tool_call(tx: Transaction, run_id: int, call_id: str) -> None:
    tx.run("UPDATE resumable SET call_id = ?, tool_calls = tool_calls + 1 WHERE run_id = ?", call_id, run_id)


def hand_over(tx: Transaction, run_id: int) -> None:
    """Another node may take it from now on, without waiting for this one's lease to end."""
    tx.run("UPDATE resumable SET model = NULL, is_handed_over = 1 WHERE run_id = ?", run_id)
    tx.update("runs", run_id, lease_id=None)
    tx.broadcast(look=True)


def count_resume(tx: Transaction, run_id: int) -> None:
    counts = "resumes = resumes + 1, crashes = crashes + 1 - is_handed_over, is_handed_over = 0"
    tx.run(f"UPDATE resumable SET {counts} WHERE run_id = ?", run_id)


def remove(tx: Transaction, run_id: int) -> None:
    tx.run("DELETE FROM resumable WHERE run_id = ?", run_id)


def _stored(tx: Transaction, request: Blob) -> tuple[bytes, int | None]:
    """A small request stays in its row, and so goes with that, without a sweep."""
    return (b"", blobs.put(tx, request)) if request.size > LARGE_BYTES else (pack(request.read()), None)
