"""How far each tool call without a result has come. A call with no row has not started."""

from collections.abc import Iterable

from pydantic import TypeAdapter

from respool.history.approvals import Answer, Approval, Stage
from respool.store.db.transaction import Transaction
from respool.store.tables import runs

_APPROVAL = TypeAdapter(Approval)

_SET_STAGE = """
INSERT INTO open_calls (run_id, call_id, stage, approval, result, plan) VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (run_id, call_id) DO UPDATE
SET stage = excluded.stage, approval = excluded.approval, result = excluded.result, plan = excluded.plan"""


def ask(tx: Transaction, run_id: int, approval: Approval) -> None:
    tx.run(_SET_STAGE, run_id, approval.call_id, Stage.ASKED.value, _APPROVAL.dump_json(approval), None, None)
    _update_status(tx, run_id)


def answer(tx: Transaction, run_id: int, call_id: str, given: Answer) -> None:
    stage = Stage.ALLOWED if given.is_allowed else Stage.DENIED
    result = None if given.result is None else given.result.encode()
    tx.run(_SET_STAGE, run_id, call_id, stage.value, None, result, given.plan)
    _update_status(tx, run_id)


def start(tx: Transaction, run_id: int, call_id: str) -> None:
    tx.run(_SET_STAGE, run_id, call_id, Stage.STARTED.value, None, None, None)


def close(tx: Transaction, run_id: int, call_ids: Iterable[str]) -> None:
    sql = "DELETE FROM open_calls WHERE run_id = ? AND call_id = ? RETURNING stage"
    if Stage.ASKED in [tx.value(sql, run_id, call_id) for call_id in call_ids]:
        _update_status(tx, run_id)


def clear(tx: Transaction, run_id: int) -> None:
    tx.run("DELETE FROM open_calls WHERE run_id = ?", run_id)


def was_asked(tx: Transaction, run_id: int, call_id: str) -> bool:
    return stages(tx, run_id).get(call_id, Stage.STARTED) is not Stage.STARTED


def stages(tx: Transaction, run_id: int) -> dict[str, Stage]:
    rows = tx.rows("SELECT call_id, stage FROM open_calls WHERE run_id = ?", run_id)
    return {call_id: Stage(stage) for call_id, stage in rows}


def pending(tx: Transaction, run_id: int) -> list[Approval]:
    sql = "SELECT approval FROM open_calls WHERE run_id = ? AND stage = 'asked' ORDER BY id"
    return [_APPROVAL.validate_json(each) for each in tx.column(sql, run_id)]


def pending_one(tx: Transaction, run_id: int, call_id: str) -> Approval | None:
    return next((each for each in pending(tx, run_id) if each.call_id == call_id), None)


def answer_to(tx: Transaction, run_id: int, call_id: str) -> Answer | None:
    """None while it is still asked. A request that was taken back counts as denied."""
    sql = "SELECT stage, result, plan FROM open_calls WHERE run_id = ? AND call_id = ?"
    stage, result, plan = tx.row(sql, run_id, call_id) or (Stage.DENIED, None, None)
    if stage == Stage.ASKED:
        return None
    return Answer(stage != Stage.DENIED, None if result is None else result.decode(), plan)


def _update_status(tx: Transaction, run_id: int) -> None:
    """A run is waiting exactly while it has a request without an answer."""
    runs.set_waiting(tx, run_id, Stage.ASKED in stages(tx, run_id).values())
