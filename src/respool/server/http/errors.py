"""Error responses: `{"error": {"message", "type", "param", "code"}}`, with Anthropic's types for its clients."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from starlette.types import Scope

from respool.errors import InvalidRequest, Overloaded, RespoolError, Unavailable
from respool.models.errors import ModelError
from respool.server.http.json_io import JsonResponse
from respool.server.http.rate_headers import rate_headers

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class HttpError(InvalidRequest):
    """An error that only HTTP has a status for."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message, code=code)
        self.status = status


class ProviderError(RespoolError):
    """A provider's failure, under the status that its client gets."""

    def __init__(self, status: int, cause: ModelError) -> None:
        super().__init__(cause.message, code=cause.code)
        self.status = status
        self.type = {429: "rate_limit_error"}.get(status, InvalidRequest.type if status < 500 else self.type)
        self.fault = cause.fault
        self.retry_after = cause.retry_after


def error_fields(error: RespoolError) -> dict[str, object]:
    return {"message": error.message, "type": error.type, "param": error.param, "code": error.code}


def invalid_body(error: ValidationError) -> InvalidRequest:
    """For a body that was not checked by its route's signature."""
    first = error.errors(include_url=False, include_context=False, include_input=False)[0]
    return invalid_fields([first | {"loc": ("body", *first["loc"])}])


def missing_body() -> InvalidRequest:
    return invalid_fields([{"type": "missing", "loc": ("body",)}])


def own_fault() -> RespoolError:
    return RespoolError("Respool hit a fault of its own. The server's log has the details.")


def anthropic_error(error: RespoolError) -> dict[str, object]:
    usual = "api_error" if error.status >= 500 else "invalid_request_error"
    kind = _ANTHROPIC_TYPES.get(error.status, usual)
    details = {"details": error.details} if error.details else {}
    return {"type": "error", "error": error_fields(error) | {"type": kind} | details}


def speaks_anthropic(scope: Scope) -> bool:
    has_version = any(name == b"anthropic-version" for name, _ in scope["headers"])
    return has_version or scope["path"].startswith("/v1/messages")


def error_response(error: RespoolError, scope: Scope) -> JsonResponse:
    headers = _about_retrying(error) | rate_headers(scope)
    if error.status == 408:
        headers = {"Connection": "close"}
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if speaks_anthropic(scope):
        return JsonResponse(anthropic_error(error), error.status, headers)
    # Details stand where a success has them, and again inside `error`, which is all that the SDKs pass on.
    return JsonResponse({"error": error_fields(error) | error.details} | error.details, error.status, headers)


def _about_retrying(error: RespoolError) -> dict[str, str]:
    if isinstance(error, Overloaded):
        return {"Retry-After": str(math.ceil(error.retry_after))}
    if isinstance(error, Unavailable):
        return {"Retry-After": "5"}
    if isinstance(error, ProviderError) and error.fault.may_pass:
        return {"Retry-After": str(math.ceil(error.retry_after or 1))}
    # The SDKs retry a 409 or a 500 unless told not to, and a retry would only repeat these.
    headers = {"x-should-retry": "false"}
    if isinstance(error, ProviderError) and error.fault.is_outage:  # until somebody pays, or mends the key
        headers["Retry-After"] = "60"
    return headers


def invalid_fields(problems: Sequence[Any]) -> InvalidRequest:
    """Names the first of pydantic's errors."""
    problem = problems[0]
    param = _field_path(problem["loc"][1:])
    if problem["type"] == "missing":
        message = f"`{param or 'body'}` is required."
        return InvalidRequest(message, param=param, code="missing_required_parameter")
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    code = "invalid_type" if problem["type"].endswith("_type") else "invalid_value"
    return InvalidRequest(f"Invalid `{param or 'body'}`: {reason}.", param=param, code=code)


def _field_path(location: Sequence[str | int]) -> str | None:
    """`input[0].content`, without the names of union members, which are marked with a leading `@`."""
    steps = (step for step in location if not str(step).startswith("@"))
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in steps)
    return path.removeprefix(".") or None
