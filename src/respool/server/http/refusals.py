"""How a response ends early, in any door: its client leaves, or its provider refuses it."""

from collections.abc import Mapping

from respool.errors import InvalidRequest, Unavailable
from respool.history.runs import Ending, Status
from respool.sessions.responses.respond import withdraw
from respool.sessions.responses.turn import LiveResponse
from respool.store.db.errors import StorageUnavailable

CLIENT_LEFT = Ending(Status.STOPPED, "client_disconnected", "The client disconnected.")


async def raise_if_refused(response: LiveResponse, fields: Mapping[str | None, str | None]) -> None:
    """A provider's refusal of what a request holds is its caller's error. `fields` names the field for each fault."""
    run = response.live.run
    if run.code == StorageUnavailable.CODE:
        raise Unavailable(run.message or "", code=run.code)
    if run.status is Status.FAILED and run.code in fields and not response.view().output():
        await withdraw(response)
        param = fields[run.code]
        raise response.live.refusal or InvalidRequest(run.message or "", param=param, code=run.code)
