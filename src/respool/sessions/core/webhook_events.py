"""What webhooks are told about runs: ids and statuses, and nothing that erasure would have to reach."""

from respool.config.webhooks import WebhookEvent
from respool.history.approvals import Approval
from respool.history.runs import Run, Status
from respool.safe_json import JsonObject
from respool.sessions.core.run_settings import decode_settings
from respool.store.db.transaction import Transaction
from respool.store.tables import outbox, runs, sessions

# A response that failed at once may be withdrawn in the next transaction, and its event with it.
WITHDRAWAL_SECONDS = 5.0

_OF_A_RESPONSE: dict[str, WebhookEvent] = {
    "completed": "response.completed",
    "incomplete": "response.incomplete",
    "failed": "response.failed",
    "cancelled": "response.cancelled",
}
_OF_A_RUN: dict[Status, WebhookEvent] = {
    Status.COMPLETED: "run.completed",
    Status.FAILED: "run.failed",
    Status.STOPPED: "run.stopped",
    Status.INTERRUPTED: "run.interrupted",
}


def run_ended(tx: Transaction, run: Run) -> None:
    """Call it in the transaction that ends `run`."""
    type = _OF_A_RESPONSE[run.response_status] if run.is_response else _OF_A_RUN[run.status]
    if not outbox.is_wanted(tx, type):
        return
    data = _ids(tx, run) | {"reason": run.code}
    if not run.is_response:
        outbox.add(tx, type, data | {"recorded": run.is_recorded})
        return
    _, details = decode_settings(runs.get_options(tx, run.id))
    may_be_withdrawn = type == "response.failed" and run.end_id == run.start_id and not details.background
    delay = WITHDRAWAL_SECONDS if may_be_withdrawn else 0
    outbox.add(tx, type, data | {"background": details.background}, uid=run.uid, delay=delay)


def approval_requested(tx: Transaction, run: Run, approval: Approval) -> None:
    if outbox.is_wanted(tx, "approval.requested"):
        outbox.add(
            tx, "approval.requested", _ids(tx, run) | {"call_id": approval.call_id, "kind": approval.kind}
        )


def _ids(tx: Transaction, run: Run) -> JsonObject:
    prefix = "resp" if run.is_response else "run"
    return {"id": f"{prefix}_{run.uid}", "session_id": f"ses_{sessions.get(tx, run.session_id).uid}"}
