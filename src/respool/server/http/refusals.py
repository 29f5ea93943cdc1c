"""How a response ends early, in any door: its client leaves, or its provider refuses it or fails."""

from collections.abc import Mapping
from typing import get_args

from starlette.requests import HTTPConnection

from respool.config.models import ProviderErrors
from respool.errors import InvalidRequest, OverLimit, RespoolError, Unavailable
from respool.history.runs import Run, Status
from respool.models.errors import Fault, ModelError
from respool.server.http.dependencies import node_of
from respool.server.http.errors import HttpError, ProviderError
from respool.sessions.core.limits import SPENDING_LIMIT
from respool.sessions.responses.respond import withdraw
from respool.sessions.responses.turn import LiveResponse
from respool.store.db.errors import StorageUnavailable

_CHOICE_HEADER = "Respool-Provider-Errors"
_CHOICES = get_args(ProviderErrors)
_OUTAGE_STATUSES = (429, 502, 503, 504)
_OVERLOADED = 529  # Anthropic's own status

# A provider that refuses our key is a fault of this server's, not of its client's token.
_STATUSES: dict[str | None, int] = {
    Fault.OVERFLOW: 400,
    Fault.OUTPUT_CAP: 400,
    Fault.IMAGE: 400,
    Fault.SIGNATURE: 400,
    Fault.REJECTED: 400,
    Fault.UNKNOWN_MODEL: 404,
    Fault.BODY_TOO_LARGE: 413,
    Fault.QUOTA: 429,
    Fault.THROTTLED: 429,
    Fault.DENIED: 502,
    Fault.CUT_OFF: 502,
    Fault.UNAVAILABLE: 502,
}


def wants_statuses(request: HTTPConnection) -> bool:
    """Whether a provider's outage is an HTTP error on `/v1/responses`, and not a response that has `failed`."""
    wanted = request.headers.get(_CHOICE_HEADER, "").lower() or node_of(request).settings.provider_errors
    if wanted not in _CHOICES:
        message = f"`{_CHOICE_HEADER}` is `http` or `failed`."
        raise InvalidRequest(message, param=_CHOICE_HEADER, code="invalid_value")
    return wanted == "http"


async def raise_if_refused(response: LiveResponse, fields: Mapping[str | None, str | None]) -> None:
    """A provider's refusal of what a request holds is its caller's error. `fields` names the field for each fault.

    An outage is an error too, if the caller asked for that. Its client will retry, so no tool may have run here.
    """
    run, error = response.live.run, response.live.error
    if run.code == StorageUnavailable.CODE:
        raise Unavailable(run.message or "", code=run.code)
    if run.status is Status.FAILED and run.code in fields and not response.view().output():
        await withdraw(response)
        if isinstance(error, InvalidRequest):
            raise error
        raise InvalidRequest(run.message or "", param=fields[run.code], code=run.code)
    if not response.request.fails_as_error:
        return
    view = response.view()
    if view.met_outage and not view.has_run_tools:
        await withdraw(response)
        failure = failure_of(run, error)
        if failure.status not in _OUTAGE_STATUSES:
            failure.status = 503 if failure.status == _OVERLOADED else 502
        raise failure


def provider_error(error: ModelError) -> ProviderError:
    """A model call's failure, with the HTTP status that says what a client should do about it."""
    status = _STATUSES[error.fault]
    if error.fault.may_pass and status >= 500 and 500 <= (error.provider_status or 0) < 600:
        status = error.provider_status or status
    return ProviderError(status, error)


def failure_of(run: Run, error: RespoolError | None) -> RespoolError:
    """Why a run did not complete, for a door that answers with real statuses. `error` is the live run's."""
    if isinstance(error, ModelError):
        return provider_error(error)
    if run.code in _STATUSES and error is None:
        return provider_error(ModelError(Fault(run.code or ""), run.message or ""))
    if run.status is Status.INTERRUPTED or run.code == StorageUnavailable.CODE:
        return Unavailable(run.message or "", code=run.code)
    if run.code == SPENDING_LIMIT:
        return OverLimit(run.message or "", code="insufficient_quota")
    if run.status is Status.STOPPED:
        return HttpError(409, run.code or "stopped", run.message or "")
    return error or RespoolError(run.message or "", code=run.code)
