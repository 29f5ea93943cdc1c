"""Where the latest responses ended, so that the next turn of a chain can start without a read."""

from respool.history import overlap
from respool.history.keys import Caller
from respool.history.runs import Status
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.start import Start
from respool.sessions.responses.turn import LiveResponse

MAX_RESPONSES = 4096


class RecentResponses:
    """The session and the last entry of each response that has completed here, until it is continued.

    This is only a guess, since the response may have been deleted or compacted. The admission checks it.
    """

    def __init__(self) -> None:
        self._ends: dict[tuple[int | None, str | None], tuple[int, int]] = {}

    def note(self, caller: Caller, response: LiveResponse) -> None:
        """Call it once a stored response has settled. One with an opening is left out: an erasure may change that."""
        run = response.live.run
        if run.status is Status.COMPLETED and run.end_id and response.opening.setup.opening is None:
            self._ends[caller.owner_id, run.uid] = run.session_id, run.end_id
            if len(self._ends) > MAX_RESPONSES:
                del self._ends[next(iter(self._ends))]

    def take(self, caller: Caller, request: ResponseRequest) -> Start | None:
        """Each guess is given once, so a second attempt reads the store."""
        has_admission = request.store and request.conversation_uid is None
        if not has_admission or request.parent_uid is None or overlap.may_overlap(request.messages):
            return None
        end = self._ends.pop((caller.owner_id, request.parent_uid), None)
        if end is None:
            return None
        session_id, tip_id = end
        return Start(request.messages, tip_id, session_id, is_guess=True)
