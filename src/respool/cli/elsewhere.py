"""Ends a question at this terminal once its approval is settled elsewhere: in another terminal, or in the page."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from respool.client import ApiError, Client

_POLL_SECONDS = 0.5
# It is ignored by default, so one that comes too late does no harm.
_SIGNAL = signal.SIGURG


class _Settled(KeyboardInterrupt):
    """Leaves a blocking read as Ctrl-C does, which every kind of prompt cleans up after."""


@contextmanager
def unless_settled(client: Client, session_id: str, call_id: str) -> Iterator[None]:
    """Breaks off the block when the call no longer waits, with the 409 that a late answer would get."""
    is_over, is_settled = threading.Event(), threading.Event()
    asking_thread = threading.get_ident()

    def watch() -> None:
        while not is_over.wait(_POLL_SECONDS):
            if not _is_pending(client, session_id, call_id):
                is_settled.set()
                signal.pthread_kill(asking_thread, _SIGNAL)
                return

    def interrupt(*_: object) -> None:
        if is_settled.is_set() and not is_over.is_set():
            raise _Settled

    earlier = signal.signal(_SIGNAL, interrupt)
    threading.Thread(target=watch, daemon=True).start()
    try:
        try:
            yield
        finally:
            is_over.set()
    except _Settled:
        raise ApiError("That was settled elsewhere in the meantime.", 409, "not_pending") from None
    finally:
        signal.signal(_SIGNAL, earlier)


def _is_pending(client: Client, session_id: str, call_id: str) -> bool:
    """True while the server cannot say. It may come back, and an answer tells if it has not."""
    try:
        run_id = client.get_session(session_id).active_run_id
        pending = client.get_run(run_id).pending_approvals if run_id else []
    except ApiError as error:
        return error.status != 404
    return any(each.call_id == call_id for each in pending)
