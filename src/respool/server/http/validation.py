"""Validates a body that may be large in a thread. FastAPI would do it on the event loop."""

from inspect import Parameter
from typing import Annotated, Any, TypeVar

from fastapi import Body, Depends, Request
from pydantic import BaseModel, TypeAdapter, ValidationError, WrapValidator

from respool.server.http.errors import invalid_body, missing_body
from respool.server.http.json_io import is_large
from respool.tasks import in_thread_if

M = TypeVar("M", bound=BaseModel)

# `SkipValidation` would take the model out of the OpenAPI document too.
_ONLY_DOCUMENTED = WrapValidator(lambda value, _: value)


def validated(model: Any, default: Any = Parameter.empty) -> Any:
    """For a route's `body: Annotated[Model, validated(Model)]`. With a `default`, the body may be left out."""
    adapter = TypeAdapter(model)

    async def validate_body(
        request: Request, body: Annotated[model, _ONLY_DOCUMENTED, Body()] = default
    ) -> Any:
        try:
            return await in_thread_if(is_large(request), lambda: adapter.validate_python(body))
        except ValidationError as error:
            raise invalid_body(error) from None

    return Depends(validate_body)


async def validate(model: type[M], body: object, *, is_large: bool) -> M:
    if body is None:
        raise missing_body()
    try:
        return await in_thread_if(is_large, lambda: model.model_validate(body))
    except ValidationError as error:
        raise invalid_body(error) from None
