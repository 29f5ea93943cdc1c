"""How FastAPI answers errors, and how its OpenAPI document describes them."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from respool.errors import RespoolError
from respool.server.http.errors import HttpError, error_response, invalid_fields, own_fault
from respool.server.http.json_io import JsonResponse


class ErrorDetails(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorBody(BaseModel):
    error: ErrorDetails


DOCUMENTED_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request cannot be carried out, and nothing was stored."},
    "5XX": {"model": ErrorBody, "description": "The server failed."},
}


def install_handlers(app: FastAPI) -> None:
    for kind in (RespoolError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> JsonResponse:
    match error:
        case RespoolError():
            return error_response(error, request.scope)
        case RequestValidationError():
            return error_response(invalid_fields(error.errors()), request.scope)
        case HTTPException():
            return _no_such_route(request, error)
        case _:
            return error_response(own_fault(), request.scope)


def _no_such_route(request: Request, error: HTTPException) -> JsonResponse:
    message = f"{error.detail}: {request.method} {request.url.path[:200]}"
    code = error.detail.lower().replace(" ", "_")
    response = error_response(HttpError(error.status_code, code, message), request.scope)
    response.headers.update(error.headers or {})
    return response
