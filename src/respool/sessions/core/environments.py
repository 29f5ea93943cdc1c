"""The environment variables that local commands have brought for their sessions. They are never stored."""

import os
import threading

from respool.history.sessions import Session
from respool.processes.environment import Variables, bare_environment

MAX_SESSIONS = 1000
_MAX_RUNS = 10_000


class Environments:
    """Remembers each session's last terminal, and the terminal that each unfinished run came from.

    All of it is unfiltered: `processes.environment` says what a child gets. Sessions and runs go by their uids.
    A server that `is_shared` was started by one terminal for all, so its own environment is not for any session.
    """

    def __init__(self) -> None:
        self.is_shared = False
        self._of_sessions: dict[str, Variables] = {}
        self._of_runs: dict[str, Variables] = {}
        self._lock = threading.Lock()  # runs are queued in the database's thread

    def remember(self, session_uid: str, variables: Variables | None) -> None:
        """Have a session use `variables` from now on. The caller must have proved that it can read the data folder."""
        self._put(self._of_sessions, session_uid, variables, MAX_SESSIONS)

    def inherit(self, source_uid: str, session_uid: str) -> None:
        """Have a fork or a successor go on with its source's."""
        self.remember(session_uid, self._of_sessions.get(source_uid))

    def bind(self, run_uid: str, session_uid: str, variables: Variables | None) -> None:
        """Give a run `variables` or else, if it has none yet, its session's. Later commands do not change them."""
        known = self._of_runs.get(run_uid, self._of_sessions.get(session_uid))
        self._put(self._of_runs, run_uid, known if variables is None else variables, _MAX_RUNS)

    def restore(self, run_uid: str, variables: Variables | None) -> None:
        """Give `variables` to a run that has none, as after a restart."""
        self._put(self._of_runs, run_uid, self._of_runs.get(run_uid, variables), _MAX_RUNS)

    def release(self, run_uid: str) -> None:
        with self._lock:
            self._of_runs.pop(run_uid, None)

    def of(self, session: Session, run_uid: str | None = None) -> Variables:
        """What a run's commands start from or, without one, what the session's would start from now."""
        brought = self._brought(session, run_uid)
        return self.default if brought is None else brought

    def is_bare(self, session: Session, run_uid: str) -> bool:
        return self.is_shared and self._brought(session, run_uid) is None

    @property
    def default(self) -> Variables:
        return bare_environment() if self.is_shared else dict(os.environ)

    def _brought(self, session: Session, run_uid: str | None) -> Variables | None:
        if session.owner_id:  # a key could steer the run, and so read the operator's variables
            return None
        return self._of_runs.get(run_uid or "", self._of_sessions.get(session.uid))

    def _put(self, kept: dict[str, Variables], uid: str, variables: Variables | None, most: int) -> None:
        if variables is None:
            return
        with self._lock:
            kept.pop(uid, None)
            kept[uid] = variables
            if len(kept) > most:
                del kept[next(iter(kept))]
